"""Operators that make a tensor from numbers alone."""

from collections.abc import Sequence
from typing import Any

from dlcomp.dialects.core import Operand, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays, random
from dlcomp.frontend.torch.aten.registry import Call, as_tensor, aten
from dlcomp.frontend.torch.tensors import to_array

UNINITIALISED = "empty.memory_format", "empty_strided", "empty_permuted"

_WINDOWS = "bartlett", "blackman", "hamming", "hann", "kaiser"
_OF_WINDOWS = "", ".periodic", ".periodic_alpha", ".periodic_alpha_beta", ".beta"


@aten(*UNINITIALISED, "_efficientzerotensor")
def empty(call: Call, shape: Sequence[Size], *_: Any) -> Tensor:
    return build.full(shape, 0, call.dtype)


@aten("full")
def full(call: Call, shape: Sequence[Size], value: Operand, *_: Any) -> Tensor:
    return build.broadcast(as_tensor(value, call.dtype), shape)


@aten("full_like", "fill.Scalar", "fill.Tensor", "copy")
def filled(call: Call, x: Tensor, value: Operand, *_: Any) -> Tensor:
    return build.broadcast(as_tensor(value, call.dtype), x.shape)


@aten("scalar_tensor")
def scalar(call: Call, value: Operand, *_: Any) -> Tensor:
    return as_tensor(value, call.dtype)


@aten("arange.start_step")
def arange(call: Call, start: Operand, stop: Operand, step: Operand, *_: Any) -> Tensor:
    wide = dtypes.FLOAT64 if dtypes.kind(call.dtype) == "float" else dtypes.INT64
    return arrays.arange(call.shape[0], wide) * as_tensor(step, wide) + as_tensor(start, wide)


@aten("prims.iota")
def iota(call: Call, count: Size, start: Size, step: Size, *_: Any) -> Tensor:
    return arrays.arange(count) * step + start


@aten(*(f"{shape}_window{overload}" for shape in _WINDOWS for overload in _OF_WINDOWS))
def window(call: Call, *_: Any) -> Tensor:
    """Tracing fixes its length, so PyTorch can work it out now."""
    node = call.node
    require(not node.all_input_nodes, "an argument is dynamic")
    return build.constant(to_array(node.target(*node.args, **node.kwargs)))


@aten("rand", "rand_like")
def uniform(call: Call, *_: Any) -> Tensor:
    return random.uniform(call.shape, call.dtype, None)


@aten("randn", "randn_like")
def normal(call: Call, *_: Any) -> Tensor:
    return random.normal(call.shape, call.dtype, None)


@aten("bernoulli", "bernoulli.p")
def bernoulli(call: Call, x: Tensor, chance: float | None, *_: Any) -> Tensor:
    chances = as_tensor(x if chance is None else chance, dtypes.FLOAT32)
    return build.less(random.uniform(x.shape, dtypes.FLOAT32, None), chances)
