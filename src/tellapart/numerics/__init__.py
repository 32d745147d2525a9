"""Compiled kernels and linear algebra that several methods share."""
