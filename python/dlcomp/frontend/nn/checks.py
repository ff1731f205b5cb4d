"""Checks on what comes from data."""

from collections.abc import Iterable

from dlcomp.dialects.core.tensor import Sizes, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size


def check_never(mask: Tensor, message: str) -> None:
    """Requires every element of `mask` to be false."""
    build.check(sizes.equal(build.item(build.reduce(mask, "max", None)), 0), message)


def checked_shape(shape: Iterable[Size]) -> Sizes:
    """A shape whose sizes may be any numbers: none is negative, and their product cannot wrap."""
    shape = build.check_shape(shape)
    if any(symbol.low < 0 for size in shape for symbol in sizes.symbols(size)):
        room: Size = sizes.LARGEST_SIZE
        for size in shape:
            build.check(sizes.less_equal(size, room), "a size of {} makes too large a result", size)
            room = room // sizes.maximum(size, 1)
    return tuple(sizes.maximum(size, 0) for size in shape)
