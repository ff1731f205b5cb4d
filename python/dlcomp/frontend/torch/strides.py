"""How a traced tensor lies in memory. Looking must not add a guard on a dynamic size."""

from dataclasses import dataclass
from typing import Any, Self

import torch

_UNSEEN_SIZE = 64
"""Stands in for a size that depends on data."""


def example(size: Any) -> int:
    """The value that a size had when the graph was traced."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    expr = size.node.expr
    return int(expr.xreplace(dict.fromkeys(expr.free_symbols, _UNSEEN_SIZE)))


def is_constant(size: Any, value: int) -> bool:
    return bool((size if isinstance(size, int) else size.node.expr) == value)


@dataclass(frozen=True)
class Layout:
    order: tuple[int, ...]
    """The axes, from the outermost in memory. Those that take no steps stay in their places."""
    repeated: tuple[int, ...]
    """The axes with a stride of 0."""
    is_dense: bool
    """Whether the elements fill a block, each once."""

    @classmethod
    def of(cls, traced: torch.Tensor) -> Self:
        shape, strides = [*map(example, traced.shape)], [*map(example, traced.stride())]
        if any(is_constant(size, 0) for size in traced.shape):
            return cls(tuple(range(traced.ndim)), (), True)
        long = [axis for axis, size in enumerate(traced.shape) if not is_constant(size, 1)]
        repeated = [axis for axis in long if is_constant(traced.stride(axis), 0)]
        stepping = [axis for axis in long if axis not in repeated]
        by_stride = sorted(stepping, key=lambda axis: -strides[axis])
        moved = dict(zip(stepping, by_stride))
        is_dense, block = not repeated, 1
        for axis in reversed(by_stride):
            is_dense, block = is_dense and strides[axis] == block, block * shape[axis]
        order = tuple(moved.get(axis, axis) for axis in range(traced.ndim))
        return cls(order, tuple(repeated), is_dense)

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(map(self.order.index, range(len(self.order))))

    @property
    def is_row_major(self) -> bool:
        return self.order == tuple(range(len(self.order)))
