"""Random ONNX graphs, on which native code must agree with the interpreter and ONNX Runtime.

On hostile inputs it must agree with the graph as written, in float64.
"""
