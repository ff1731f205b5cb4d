"""Plumbing that knows nothing of compilers. Imports neither MLIR nor onnx."""
