"""What an ONNX name can stand for."""

from dlcomp.dialects.tensor import Tensor

Value = Tensor


def describe(value: Value) -> str:
    return str(value.type)
