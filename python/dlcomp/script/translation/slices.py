"""Slices of a script's arrays, which are views as in NumPy, and assignments to all of one."""

from collections.abc import Callable
from typing import Any

from dlcomp.dialects.core import Sizes
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import counted_back
from dlcomp.script.translation import indices
from dlcomp.script.translation.kernel import Array, Kernel, Span


def span_of(size: Size, start: Size | None, stop: Size | None, step: int) -> Span:
    """By Python's rules: a negative bound counts from the end, and both are clamped."""
    require(step != 0, "the step of a slice must not be 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Size | None, otherwise: Size) -> Size:
        if bound is None:
            return otherwise
        return sizes.minimum(sizes.maximum(counted_back(bound, size), low), high)

    first, last = map(clamped, (start, stop), (low, high) if step > 0 else (high, low))
    distance = last - first if step > 0 else first - last
    return Span(first, sizes.ceildiv(sizes.maximum(distance, 0), abs(step)), step)


def copy_of(kernel: Kernel, source: Array, name: str) -> Array:
    """If its shape is not known beforehand, it is a slice of the most that it can be."""
    wholes = (y for x, y in zip(source.axes, source.buffer.whole_shape) if isinstance(x, Span))
    room = tuple(x if kernel.is_given(x) else y for x, y in zip(source.shape, wholes))
    copy = kernel.allocate(name, room, source.buffer.dtype)
    copy = copy if room == source.shape else copy.part([Span(0, x) for x in source.shape])
    assign(kernel, copy, source)
    return copy


def assign(
    kernel: Kernel, to: Array, value: Any, combine: Callable[..., Any] | None = None
) -> None:
    """`value` is a number, or an array that broadcasts to `to`."""
    if isinstance(value, Array):
        require(len(value.shape) <= len(to.shape), "the value has more axes than its place")
        value = copy_of(kernel, value, "moved") if value.buffer is to.buffer else value
        for given, size in zip(value.shape[::-1], to.shape[::-1]):
            fits = indices.index(
                sizes.maximum(sizes.equal(given, size), sizes.equal(given, 1)), True
            )
            kernel.require(fits, "cannot assign {} elements to {}", given, size)

    def element(at: Sizes) -> Any:
        if not isinstance(value, Array):
            return kernel.number(value)
        axes = zip(
            at[len(at) - len(value.shape) :], value.shape, to.shape[::-1][: len(value.shape)][::-1]
        )
        return kernel.load(
            value, tuple(x if y == z else sizes.minimum(x, y - 1) for x, y, z in axes)
        )

    with kernel.nest(["each"] * len(to.shape), to.shape) as at:
        kernel.store(to, at, element(at), combine)
