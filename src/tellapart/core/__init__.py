"""Errors, threads, progress, the device, the cache, and running and building ONNX graphs."""
