"""Convolution, its transpose, and their gradients."""

from collections.abc import Sequence
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.frontend.nn.convolution import conv, conv_transpose
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.windows import Geometry
from dlcomp.frontend.torch.aten.registry import Call, Results, aten, each_axis
from dlcomp.passes.autodiff.backward import pull_back

PerAxis = Sequence[Size]


def _convolved(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    strides: PerAxis,
    padding: PerAxis,
    dilations: PerAxis,
    is_transposed: bool,
    output_padding: PerAxis,
    groups: int,
) -> Tensor:
    rank = w.rank - 2
    geometry = Geometry(each_axis(strides, rank), each_axis(dilations, rank))
    if is_transposed:
        geometry = geometry._replace(padding=each_axis(padding, rank) * 2)
        return conv_transpose(x, w, bias, geometry, groups, each_axis(output_padding, rank))
    amounts = [0, 0, *[*padding] * (rank // len(padding))]  # They may be dynamic.
    return conv(build.pad(widen(x), amounts, amounts), w, bias, geometry, groups)


aten("convolution")(lambda call, *arguments: _convolved(*arguments))


def _adjoint(g: Tensor, w: Tensor, space: PerAxis, *form: Any) -> Tensor:
    """The plain convolution that a transposed one is the gradient of."""
    strides, padding, dilations, _, extra, groups = form
    y = _convolved(g, w, None, strides, padding, dilations, False, extra, groups)
    for axis, size in enumerate(space, 2):
        y = build.narrow(y, axis, 0, size)
    return y


@aten("convolution_backward")
def convolution_backward(
    call: Call, g: Tensor, x: Tensor, w: Tensor, _: PerAxis | None, *rest: Any
) -> Results:
    g, x, w = widen(g), widen(x), widen(w)
    form, is_transposed = rest[:-1], rest[3]  # The last argument tells which gradients are wanted.
    gradients: Results = [
        lambda: pull_back(lambda x: _convolved(x, w, None, *form), x, g),
        lambda: pull_back(lambda w: _convolved(x, w, None, *form), w, g),
    ]
    if is_transposed:
        gradients = [
            lambda: _adjoint(g, w, x.shape[2:], *form),
            lambda: pull_back(lambda w: _adjoint(g, w, x.shape[2:], *form), w, x),
        ]
    return [*gradients, lambda: build.reduce(g, "sum", [0, *range(2, g.rank)])]
