"""Loads and runs compiled models. Imports neither MLIR nor onnx."""
