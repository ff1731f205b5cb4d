"""How an op's VJP (vector-Jacobian product) is declared, and which ops have none."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, get_args, get_type_hints

from dlcomp.dialects.core import Op, OpT, Tensor
from dlcomp.dialects.dlgraph import (
    attention,
    blocks,
    build,
    elementwise,
    gemm,
    host,
    marks,
    movement,
    narrow_operands,
    paged_cache,
    sequential,
)
from dlcomp.dialects.dlgraph.offload import Offload
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.dltensor.memory import ToSpace

Update = Callable[[Tensor], Tensor]
"""Adds a sparse gradient to a total in place. In a loop, a dense one would cost a pass a turn."""
Contribution = tuple[Tensor, Tensor | Update]
"""A tensor, and what to add to its gradient."""
Cotangents = Iterator[Contribution]


class Backward(Protocol):
    """What a VJP may ask."""

    def wants(self, tensor: Tensor) -> bool: ...

    def producer(self, tensor: Tensor, cls: type[OpT]) -> OpT | None:
        """Only among the ops that are being differentiated."""


Vjp = Callable[[Any, Tensor, Backward], Iterable[Contribution]]
VjpT = TypeVar("VjpT", bound=Vjp)
VJPS: dict[type[Op], Vjp] = {}


def gradient_rule(function: VjpT) -> VjpT:
    """Registers `function(op, gradient, backward)` for the op classes that `op` is annotated with.

    `gradient` is the cotangent of the op's result. The VJP yields each operand with its own.
    """
    annotation = get_type_hints(function)[next(iter(inspect.signature(function).parameters))]
    VJPS.update(dict.fromkeys(get_args(annotation) or [annotation], function))
    return function


@dataclass(frozen=True)
class Reason:
    text: str
    is_flat: bool
    """Whether the gradient is 0 wherever there is one, so that other paths may still give it."""


def _because(text: str, *ops: type[Op], is_flat: bool = True) -> dict[type[Op], Reason]:
    return dict.fromkeys(ops, Reason(text, is_flat))


_E = elementwise
WITHOUT_VJP = {
    **_because("it is a step function", _E.Floor, _E.Round, _E.Saturate),
    **_because("it gives a bool", _E.Equal, _E.Less, _E.LessEqual),
    **_because("it gives integers", sequential.Argsort, host.Item),
    **_because("it works on integers", _E.And, _E.Or, _E.Xor, _E.ShiftLeft, _E.ShiftRight),
    **_because("it reads no tensor", host.Constant, host.Weight, host.FromSizes, movement.Iota),
    **_because("it has an effect, not a value", host.Draw, host.Check, Report, Offload),
    **_because("it is for buffers; differentiate before lowering", ToSpace, is_flat=False),
    **_because("that is its purpose", marks.StopGradient),
    **_because("it reads a number's bits", _E.Bitcast, _E.Lookup, is_flat=False),
    **_because("its operands are packed constants", narrow_operands.Decode, is_flat=False),
    **_because(
        "its weights are packed",
        blocks.BlockMatmul,
        blocks.PanelMatmul,
        blocks.BlockGather,
        is_flat=False,
    ),
    **_because(
        "it is for decoding", paged_cache.AppendToCache, paged_cache.PagedAttention, is_flat=False
    ),
    **_because("it is a library's; differentiate before `use-blas`", gemm.Gemm, is_flat=False),
    **_because("it is PyTorch's last derivative", attention.AttentionGradient, is_flat=False),
}


def ones_where(flags: Tensor, like: Tensor) -> Tensor:
    """Not a cast, which a second derivative would refuse as a step."""
    return build.select(flags, build.scalar(1, like.dtype), 0)


def zeros_like(tensor: Tensor) -> Tensor:
    return build.full(tensor.shape, 0, tensor.dtype)
