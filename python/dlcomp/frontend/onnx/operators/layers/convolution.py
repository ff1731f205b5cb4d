"""Convolution and its transpose, and the attributes that they share with pooling."""

from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import convolution
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.nn.windows import Geometry, Padding
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, importer

_AUTO_PAD: dict[str, Padding] = {"VALID": (), "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


@dataclass(frozen=True, kw_only=True)
class WindowAttributes(AttributeGroup):
    auto_pad: Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"] = "NOTSET"
    dilations: Ints = ()
    pads: Ints = ()
    strides: Ints = ()

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.strides, self.dilations, _AUTO_PAD.get(self.auto_pad, self.pads))


@dataclass(frozen=True, kw_only=True)
class ConvAttributes(WindowAttributes):
    group: int = 1
    kernel_shape: Ints = ()


@importer("Conv")
@in_working_type
def conv(x: Tensor, w: Tensor, b: Tensor | None = None, *, window: ConvAttributes) -> Tensor:
    w = _checked_weights(w, window.kernel_shape)
    return convolution.conv(x, w, b, window.geometry, window.group)


@importer("ConvTranspose")
@in_working_type
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    window: ConvAttributes,
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Tensor:
    w = _checked_weights(w, window.kernel_shape)
    return convolution.conv_transpose(
        x, w, b, window.geometry, window.group, output_padding, output_shape
    )


def _checked_weights(w: Tensor, kernel_shape: Ints) -> Tensor:
    if not kernel_shape:
        return w
    require(len(kernel_shape) == w.rank - 2, f"kernel_shape does not fit the weights, {w.type}")
    for stated, actual in zip(kernel_shape, w.shape[2:]):
        build.check_equal(stated, actual, "the sizes in kernel_shape and of the weights")
    return build.reshape(w, (*w.shape[:2], *kernel_shape))
