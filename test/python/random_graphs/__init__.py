"""Random ONNX graphs, on which native code must agree with the interpreter and ONNX Runtime."""
