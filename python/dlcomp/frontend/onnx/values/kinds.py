"""What an ONNX name can stand for. The IR has only tensors, so the rest are bundles of them."""

from dataclasses import dataclass

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.values.sequences import TensorSequence


@dataclass(frozen=True)
class OptionalValue:
    present: Size
    content: Tensor | TensorSequence | None
    """Arbitrary when not present. None if it never is."""


Value = Tensor | TensorSequence | OptionalValue


def describe(value: Value) -> str:
    if isinstance(value, OptionalValue):
        return "an optional"
    return str(value.type) if isinstance(value, Tensor) else f"a sequence of {value.dtype}"


def content_of(value: Value) -> Tensor | TensorSequence:
    """What an optional holds, which it must; any other value as it is."""
    if not isinstance(value, OptionalValue):
        return value
    if value.content is None:
        raise DlcompError("the optional is empty")
    build.check(value.present, "the optional is empty")
    return value.content
