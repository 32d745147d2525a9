"""A fitted classifier: prediction, the file format and the ONNX form."""
