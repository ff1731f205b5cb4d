"""The compile cache. Imports neither MLIR nor onnx."""
