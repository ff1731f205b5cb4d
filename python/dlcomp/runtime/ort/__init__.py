"""Stands in for ONNX Runtime's Python interface."""
