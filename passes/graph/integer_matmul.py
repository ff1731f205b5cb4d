"""Computes matmuls of quantized tensors on their 8-bit values, which dot instructions take.

With `x = (a - p) * s` and `w = (b - q) * t`, where the scales and zero points do not vary along the
sum: `sum(x * w) = (sum(a * b) - p * sum(b - q) - q * sum(a)) * s * t`.
"""

from collections.abc import Sequence

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import INT8, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.graph.quantized_values import (
    Quantized,
    as_quantized,
    constant_value,
    kind_of_weights,
)
from dlcomp.passes.infra.matching import elementwise_cone
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.microkernels import LANE_BYTES

_LONGEST_EXACT_SUM = 2**31 // 255**2
_SHORTEST_SIDE = 32
_QUANTIZER_VALUES = 16

integers = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("use-integer-products")
def use_integer_matmuls(root: ir.Operation, *, target: str = "host") -> None:
    """Multiplies quantized tensors without dequantizing them."""
    if (found := find_target(target)).microkernel_for(INT8):
        integers.apply(root, found)


def _is_zero(x: Tensor) -> bool:
    return (value := constant_value(x)) is not None and not value.any()


def _repays_packing(op: Contract | Conv, data: Quantized) -> bool:
    """For two activations. Probabilities stay floats, so that attention remains one kernel."""
    if not isinstance(op, Contract):
        return False
    sides = (op.count(labels) for labels in (op.axes().rows, op.axes().columns, op.summed()))
    if any(sizes.at_most(side, _SHORTEST_SIDE - 1) for side in sides):
        return False
    return not any(isinstance(x, Softmax) for x in elementwise_cone(data.values, _QUANTIZER_VALUES))


def _operands(
    op: Contract | Conv, terms: Size, target: Target
) -> tuple[Quantized, Quantized] | None:
    """The data and the weights, in the types that the instruction takes."""
    is_exact = op.result.dtype == INT32 or sizes.at_most(terms, _LONGEST_EXACT_SUM)
    if not is_exact or sizes.at_most(terms, LANE_BYTES - 1):
        return None
    data, weights = map(as_quantized, op.inputs)
    if data is None or weights is None:
        return None
    if constant_value(weights.values) is None and not _repays_packing(op, data):
        return None
    weights = weights.coded_as(INT8)
    dot = target.microkernel_for(kind_of_weights(weights.values))
    return (data.coded_as(np.dtype(dot.data)), weights) if dot else None


def _as_dot_operand(values: Tensor, axis: int) -> Tensor:
    high: list[Size] = [0] * values.rank
    high[axis] = -values.shape[axis] % LANE_BYTES
    return Widen(build.pad(values, [0] * values.rank, high)).build()


def _finished(sums: Tensor, scales: Sequence[Tensor | None], dtype: DType) -> Tensor:
    factors = [scale for scale in scales if scale]
    result = build.cast(sums, dtype)
    if len(factors) == 2:
        factors = [factors[0] * factors[1]]
    return result * factors[0] if factors else result


@integers.pattern
def integer_contraction(op: Contract, target: Target) -> Tensor | None:
    (left, right, result), summed = op.labels(), op.summed()
    if len(summed) != 1 or any(len(set(x)) < len(x) or summed[0] not in x for x in (left, right)):
        return None
    across, down = left.index(summed[0]), right.index(summed[0])
    if (operands := _operands(op, op.rhs.shape[down], target)) is None:
        return None
    a, b = operands
    if not (a.is_uniform([across]) and b.is_uniform([down])):
        return None

    def placed(x: Tensor, labels: str) -> Tensor:
        """`x`, whose summed axis has size 1, with the axes of the result."""
        kept = [label for label in result if label in labels]
        ordered = build.transpose(x, map(labels.index, [*kept, *summed]))
        return build.reshape(
            ordered, [x.shape[labels.index(c)] if c in kept else 1 for c in result]
        )

    sums = build.contract(
        op.equation, _as_dot_operand(a.values, across), _as_dot_operand(b.values, down)
    )
    if not _is_zero(a.zero):
        columns = build.reduce(build.cast(b.values, INT32) - b.zero, "sum", [down], keepdims=True)
        sums -= placed(a.zero, left) * placed(columns, right)
    if not _is_zero(b.zero):
        rows = build.reduce(build.cast(a.values, INT32), "sum", [across], keepdims=True)
        sums -= placed(rows, left) * placed(b.zero, right)
    scales = a.scale and placed(a.scale, left), b.scale and placed(b.scale, right)
    return _finished(sums, scales, op.result.dtype)


def _has_whole_lanes(op: Conv) -> bool:
    """The channels of a group cannot be padded, and a few features would leave a vector empty."""
    features, depth = op.weights.shape[:2]
    is_wide = sizes.at_most(LANE_BYTES * op.groups, features)
    return op.groups == 1 or (is_wide and depth % LANE_BYTES == 0)


@integers.pattern
def integer_convolution(op: Conv, target: Target) -> Tensor | None:
    if op.input.rank < 3 or op.weights.shape[0] == 1 or not _has_whole_lanes(op):
        return None
    if (operands := _operands(op, sizes.product(op.weights.shape[1:]), target)) is None:
        return None
    (a, b), summed = operands, range(1, op.input.rank)
    if not (a.is_uniform(summed) and b.is_uniform(summed)):
        return None
    if op.groups > 1 and not _is_zero(b.zero):
        return None  # Each group would need the sums of its own windows.

    def by_feature(x: Tensor) -> Tensor:
        return build.reshape(x, [1, x.shape[0], *x.shape[2:]])

    data, weights = (_as_dot_operand(x.values, 1) for x in operands)
    sums = build.conv(data, weights, op.strides, op.dilations, op.groups)
    if not _is_zero(a.zero):
        filters = build.reduce(build.cast(b.values, INT32) - b.zero, "sum", summed, keepdims=True)
        sums -= a.zero * by_feature(filters)
    if not _is_zero(b.zero):
        pixels = build.reduce(build.cast(a.values, INT32), "sum", [1], keepdims=True)
        taps = [sizes.bounds(size)[0] for size in op.weights.shape[2:]]
        sums -= build.window(pixels, "sum", taps, op.strides, op.dilations) * by_feature(b.zero)
    return _finished(sums, (a.scale, b.scale and by_feature(b.scale)), op.result.dtype)
