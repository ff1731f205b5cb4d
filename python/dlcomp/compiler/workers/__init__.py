"""The processes that compile, and their progress. Imports neither MLIR nor onnx."""
