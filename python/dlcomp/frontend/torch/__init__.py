"""PyTorch's programs, by way of its own ONNX exporter. Imports neither MLIR nor onnx."""
