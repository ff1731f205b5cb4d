"""Says which ops the accelerator takes: matmuls and convolutions of 8-bit integers.

The CPU brings their operands into the machine's layout, and does all the rest of the model.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from mlir import ir

from dlcomp.extend import Patterns, Tensor, build, dlgraph, element_range, producer, register_pass
from dlcomp_accelerator.machine import BLOCK
from dlcomp_accelerator.ops import BlockedConv

PASS = "partition-for-accelerator"
_ROWS = 64
"""A dynamic count of rows is cut into images of so many."""

patterns = Patterns("dlgraph")


@register_pass(PASS)
def partition(root: ir.Operation) -> None:
    """Replaces each matmul and convolution of bytes by accelerator.blocked_conv."""
    patterns.apply(root)


def _in_bytes(x: Tensor) -> list[tuple[Tensor, int]]:
    """Tensors of bytes with factors, whose sum is `x`. A byte less its zero point takes two."""
    if widened := producer(x, dlgraph.narrow_operands.Widen):
        if widened.input.dtype.itemsize == 1:
            return [(widened.input, 1)]
        x = build.cast(widened.input, x.dtype)  # A CPU without VNNI asks for bytes as int16.
    low, high = element_range(x)
    if not (isinstance(low, int) and isinstance(high, int)) or low < -256 or high > 255:
        return []
    if low >= 0 or (low >= -128 and high <= 127):
        return [(build.cast(x, np.dtype(np.uint8 if low >= 0 else np.int8)), 1)]
    halves, odd = build.shift_right(x, 1), build.bitwise_and(x, 1)
    return [(build.cast(halves, np.dtype(np.int8)), 2), (build.cast(odd, np.dtype(np.int8)), 1)]


def _by_bytes(operands: Sequence[Tensor], multiply: Callable[..., Tensor]) -> Tensor | None:
    if operands[0].dtype != np.int32:
        return None
    left, right = map(_in_bytes, operands)
    products = [multiply(a, b) * (m * n) for a, m in left for b, n in right]
    return reduce(build.add, products) if products else None


def _are_fixed(*sizes: object) -> bool:
    """An instruction stream is for one size."""
    return all(isinstance(size, int) and size > 0 for size in sizes)


def _in_blocks(x: Tensor, axis: int, block: int = BLOCK) -> Tensor:
    count, more = (x.shape[axis] + block - 1) // block, [0] * x.rank
    more[axis] = count * block - x.shape[axis]
    shape = [*x.shape[:axis], count, block, *x.shape[axis + 1 :]]
    return build.reshape(build.pad(x, [0] * x.rank, more), shape)


def _convolve(x: Tensor, w: Tensor, strides: Sequence[int], dilations: Sequence[int]) -> Tensor:
    """[n, g, c, ...] and [g, f, c, ...] give [n, g, f, ...]."""
    if x.rank < 5:
        x, w = (build.unsqueeze(each, [3]) for each in (x, w))
        y = _convolve(x, w, (1, *strides), (1, *dilations))
        return build.reshape(y, [*y.shape[:3], *y.shape[4:]])
    if x.rank > 5:
        taps = range(w.shape[3])
        return reduce(build.add, (_one_tap(x, w, tap, strides, dilations) for tap in taps))
    images = _in_blocks(build.transpose(x, [0, 1, 3, 4, 2]), 4)
    filters = build.transpose(_in_blocks(_in_blocks(w, 2), 1), [0, 1, 5, 6, 3, 2, 4])
    y = BlockedConv(images, filters, tuple(strides), tuple(dilations)).build()
    features = build.reshape(y, [*y.shape[:4], y.shape[4] * BLOCK])
    return build.transpose(build.narrow(features, 4, 0, w.shape[1]), [0, 1, 4, 2, 3])


def _one_tap(x: Tensor, w: Tensor, tap: int, strides: Sequence[int], gaps: Sequence[int]) -> Tensor:
    """Along the first axis of space, whose positions become images."""
    count = (x.shape[3] - (w.shape[3] - 1) * gaps[0] - 1) // strides[0] + 1
    planes = build.narrow(x, 3, tap * gaps[0], count, strides[0])
    planes = build.transpose(planes, [0, 3, 1, 2, *range(4, x.rank)])
    images = build.reshape(planes, [x.shape[0] * count, *planes.shape[2:]])
    filters = build.reshape(build.narrow(w, 3, tap, 1), [*w.shape[:3], *w.shape[4:]])
    y = _convolve(images, filters, strides[1:], gaps[1:])
    y = build.reshape(y, [x.shape[0], count, *y.shape[1:]])
    return build.transpose(y, [0, 2, 3, 1, *range(4, y.rank)])


@patterns.pattern
def convolution(op: dlgraph.reductions.Conv) -> Tensor | None:
    def multiply(x: Tensor, w: Tensor) -> Tensor:
        x = build.reshape(x, [x.shape[0], op.groups, w.shape[1], *x.shape[2:]])
        w = build.reshape(w, [op.groups, w.shape[0] // op.groups, *w.shape[1:]])
        return build.reshape(_convolve(x, w, op.strides, op.dilations), op.result.shape)

    is_fixed = _are_fixed(*op.input.shape[1:], *op.weights.shape, *op.result.shape[1:])
    return _by_bytes(op.inputs, multiply) if is_fixed else None


@patterns.pattern
def matmul(op: dlgraph.reductions.Contract) -> Tensor | None:
    """It is a convolution with one tap, whose positions are the rows."""
    (left, right, result), axes, extents = op.labels(), op.axes(), op.extents()

    def merged(x: Tensor, labels: str, *groups: list[str]) -> Tensor:
        ordered = build.transpose(x, [labels.index(label) for group in groups for label in group])
        return build.reshape(ordered, map(op.count, groups))

    def multiply(a: Tensor, b: Tensor) -> Tensor:
        rows = op.count(axes.rows)
        x = merged(a, left, axes.rows, axes.batch, axes.summed)
        x = build.transpose(_in_blocks(x, 0, rows if _are_fixed(rows) else _ROWS), [0, 2, 3, 1])
        w = merged(b, right, axes.batch, axes.columns, axes.summed, [])
        y = build.transpose(_convolve(x, w, [1], [1]), [0, 3, 1, 2])
        y = build.narrow(build.reshape(y, [math.prod(y.shape[:2]), *y.shape[2:]]), 0, 0, rows)
        order = axes.rows + axes.batch + axes.columns
        return build.transpose(build.reshape(y, map(extents.get, order)), map(order.index, result))

    is_plain = sorted(left) == sorted(axes.batch + axes.rows + axes.summed)
    is_plain &= sorted(right) == sorted(axes.batch + axes.columns + axes.summed)
    is_fixed = _are_fixed(op.count(axes.summed), op.count(axes.columns))
    return _by_bytes(op.inputs, multiply) if is_plain and is_fixed else None
