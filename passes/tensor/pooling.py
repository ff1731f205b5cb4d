"""Pools along one axis after another, where that is less work than the whole window at once."""

import math
from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Tensor, dtypes, producer
from dlcomp.dialects.dlgraph.movement import Pad
from dlcomp.dialects.dlgraph.reductions import Window, neutral
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.passes.infra.matching import is_splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_PASS_TAPS = 6
"""Storing a result and reading it again takes as long as so many taps."""
_SHUFFLED_TAPS = 4
"""A tap along the lanes is shuffled or masked, and takes as long as so many plain ones."""

separating = Patterns("dltensor", needs=Liberty.ROUNDING)


@register_pass("separate-pooling")
def separate_pooling(root: ir.Operation) -> None:
    """Splits a window over several axes into a window along the first and one over the rest."""
    separating.apply(root)


@separating.pattern
def along_first_axis(op: Window) -> Tensor | None:
    first = next((axis for axis, taps in enumerate(op.window) if taps > 1), None)
    if first is None or (others := math.prod(op.window[first + 1 :])) == 1:
        return None
    if op.kind not in ("max", "min") and dtypes.working_type(op.input.dtype) != op.input.dtype:
        return None  # The partial result would be rounded.
    tap = _SHUFFLED_TAPS if op.window[-1] > 1 else 1
    early = (op.window[first] + _PASS_TAPS) * math.prod(op.strides[first + 1 :])
    if early + others * tap >= op.window[first] * others * tap:
        return None

    def part(x: Tensor, is_first: bool) -> Tensor:
        window, strides, dilations = (
            tuple(n if (axis <= first) == is_first else 1 for axis, n in enumerate(entries))
            for entries in (op.window, op.strides, op.dilations)
        )
        return into_new(replace(op, input=x, window=window, strides=strides, dilations=dilations))

    pad = producer(op.input, Pad)
    if not pad or any(pad.interior) or not _is_neutral(pad.value, op.kind):
        return part(part(op.input, True), False)

    def padded(x: Tensor, is_first: bool) -> Tensor:
        low, high = (
            tuple(n if (axis <= first) == is_first else 0 for axis, n in enumerate(amounts))
            for amounts in (pad.low, pad.high)
        )
        return x if {*low, *high} == {0} else into_new(replace(pad, input=x, low=low, high=high))

    return part(padded(part(padded(pad.input, True), True), False), False)


def _is_neutral(value: Tensor, kind: str) -> bool:
    return is_splat(value, neutral(kind, value.dtype))
