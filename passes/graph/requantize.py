"""Shortens the way from an integer matmul to the quantized input of the next one.

That epilogue would otherwise take longer than a short sum does.
"""

import math

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer, walk
from dlcomp.dialects.core.dtypes import FLOAT32, extremes, kind
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import (
    INTEGERS,
    Add,
    Cast,
    Div,
    Exp,
    Max,
    Min,
    Mul,
    Neg,
    Round,
    Select,
)
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.passes.graph.quantized_values import (
    EXTREME_SCALE,
    as_quantized,
    constant_value,
    saturated,
)
from dlcomp.passes.infra.matching import (
    either_way,
    elementwise_cone,
    is_splat,
    sole_producer,
    unbroadcast,
)
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_EPILOGUE_VALUES = 40
_DEPTH = 20

requantizing = Patterns("dlgraph")


@register_pass("simplify-requantization")
def simplify_requantization(root: ir.Operation) -> None:
    """Merges the scales after an integer matmul, and drops quantization undone at once."""
    requantizing.apply(root)


def _follows_integer_matmul(x: Tensor) -> bool:
    ops = elementwise_cone(x, _EPILOGUE_VALUES)
    return any(isinstance(op, Contract | Conv) and producer(op.inputs[0], Widen) for op in ops)


@requantizing.inexact(Liberty.GUARDED)
def multiply_by_reciprocal_scale(op: Round) -> Tensor | None:
    """The sum has been rounded in another order anyway, and a division takes several cycles."""
    division = producer(op.input, Div)
    if division is None or op.input.dtype != FLOAT32 or not _follows_integer_matmul(division.lhs):
        return None
    scale = constant_value(unbroadcast(division.rhs))
    if scale is None or not np.all((scale > 1 / EXTREME_SCALE) & (scale < EXTREME_SCALE)):
        return None
    factor = build.constant(1 / scale)
    # Terms of unknown size may cancel as written, and overflow once each is scaled.
    is_bounded = _magnitude(division.lhs) / scale.min() < EXTREME_SCALE
    return build.round_even(_times(division.lhs, factor) if is_bounded else division.lhs * factor)


def _times(x: Tensor, factor: Tensor) -> Tensor:
    """Moves a positive `factor` into the constants that `x` is made with."""
    op = sole_producer(x, Op)
    if isinstance(op, Add) or (isinstance(op, Max) and is_splat(op.rhs, 0)):
        return op.mapped(lambda operand: _times(operand, factor)).build()
    if (op := producer(x, Mul)) and constant_value(small := unbroadcast(op.rhs)) is not None:
        return op.lhs * (small * factor)
    return build.broadcast(unbroadcast(x) * factor, x.shape)


@requantizing.pattern
def skip_quantization(op: Cast) -> Tensor | None:
    """To quantize a finite value and dequantize it at once is to round and clamp it."""
    if op.dtype != FLOAT32 or (source := as_quantized(op.result)) is None:
        return None
    rounding, shift = saturated(source.values) or (None, None)
    if not (rounding and shift and walk.is_used_once(source.values.value)):
        return None
    zero, offset = constant_value(source.zero), constant_value(unbroadcast(shift))
    if zero is None or offset is None or not np.array_equal(zero, offset):
        return None
    if not _magnitude(whole := rounding.result) < EXTREME_SCALE:
        return None
    lowest, highest = (build.constant(x - zero, FLOAT32) for x in extremes(source.values.dtype))
    # With no NaN to pass on, each bound takes one instruction where `max` takes three.
    raised = build.select(build.less(lowest, whole), whole, lowest)
    return build.select(build.less(raised, highest), raised, highest)


def _magnitude(x: Tensor, depth: int = _DEPTH) -> float:
    """No element is further from 0. Infinite or NaN if there may be a NaN."""
    op = producer(x, Op) if depth else None
    if isinstance(op, Cast) and kind(op.input.dtype) in INTEGERS:
        return float(256**op.input.dtype.itemsize)
    if isinstance(op, Div) and (divisor := producer(op.rhs, Add)):  # A sigmoid.
        for one, other in either_way(divisor):
            if is_splat(one, 1) and (power := producer(other, Exp)):
                is_number = _magnitude(power.input, depth - 1) < math.inf
                return _magnitude(op.lhs, depth - 1) if is_number else math.inf
    if isinstance(op, Select):
        return sum(_magnitude(operand, depth - 1) for operand in op.inputs[1:])
    if isinstance(op, Add | Max | Min | Mul | Neg | Round):
        parts = [_magnitude(operand, depth - 1) for operand in op.inputs]
        return math.prod(parts) if isinstance(op, Mul) else sum(parts) + 1
    value = constant_value(unbroadcast(x))
    return math.inf if value is None else float(np.abs(value).max(initial=0))
