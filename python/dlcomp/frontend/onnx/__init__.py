"""The ONNX frontend. Operators and opsets end here: each becomes a few `dlgraph` ops."""

from dlcomp.frontend.onnx.model import import_onnx

__all__ = ["import_onnx"]
