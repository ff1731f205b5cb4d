"""The geometry of a window that slides over [batch, channels, ...]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from dlcomp.dialects.core import Ints, Operand, Sizes, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.reductions import window_positions
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import checked_shape

Padding = Ints | Literal["same", "same_lower"]
"""The amounts before each axis and then after each, or as much as keeps `ceil(size / stride)`
positions. "same" puts an odd element after, and "same_lower" before."""


class Geometry(NamedTuple):
    """How a window moves. An empty tuple stands for the default along every axis."""

    strides: Ints = ()
    dilations: Ints = ()
    padding: Padding = ()


def per_axis(name: str, values: Ints, count: int, default: int) -> Ints:
    """A parameter with `count` entries, none below the default."""
    require(len(values) in (0, count), f"{name} must have {count} entries, but is {list(values)}")
    require(min(values, default=default) >= default, f"{name} cannot be {list(values)}")
    return values or (default,) * count


def split_padding(total: Size, padding: Padding) -> tuple[Size, Size]:
    """The parts before and after."""
    half = total // 2
    return (half, total - half) if padding == "same" else (total - half, half)


@dataclass(frozen=True)
class Sliding:
    """A window on a given input. Each field has one entry for each spatial axis."""

    space: Sizes
    kernel: Sizes
    strides: Ints
    dilations: Ints
    low: Sizes
    high: Sizes

    @classmethod
    def over(cls, x: Tensor, kernel: Sequence[Size], geometry: Geometry) -> Self:
        rank = len(kernel)
        require(x.rank == rank + 2, f"a kernel with {rank} axes does not fit {x.type}")
        require(not any(sizes.at_most(width, 0) for width in kernel), "the kernel is empty")
        strides = per_axis("strides", geometry.strides, rank, default=1)
        dilations = per_axis("dilations", geometry.dilations, rank, default=1)
        padding = geometry.padding
        pads = per_axis("pads", () if isinstance(padding, str) else padding, 2 * rank, default=0)
        sliding = cls(x.shape[2:], tuple(kernel), strides, dilations, pads[:rank], pads[rank:])
        if not isinstance(padding, str):
            return sliding
        counts = [sizes.ceildiv(size, step) for size, step in zip(sliding.space, strides)]
        parts = [split_padding(total, padding) for total in sliding._padding_for(counts)]
        return replace(sliding, low=tuple(a for a, _ in parts), high=tuple(b for _, b in parts))

    @property
    def spans(self) -> Sizes:
        return tuple((width - 1) * gap + 1 for width, gap in zip(self.kernel, self.dilations))

    def with_ceil_mode(self) -> Self:
        """With the further padding at the end that a last, partial window needs."""
        counts = []
        axes = zip(self.space, self.spans, self.strides, self.low, self.high)
        for size, span, step, low, high in axes:
            last = sizes.ceildiv(low + size + high - span, step)
            counts.append(last + sizes.less_equal(last * step + 1, low + size))
        totals = zip(self._padding_for(counts), self.low, self.high)
        more = [sizes.maximum(total - low - high, 0) for total, low, high in totals]
        return replace(self, high=tuple(a + b for a, b in zip(self.high, more)))

    def _padding_for(self, counts: Sequence[Size]) -> list[Size]:
        axes = zip(counts, self.strides, self.spans, self.space)
        return [sizes.maximum((n - 1) * step + span - size, 0) for n, step, span, size in axes]

    def pad(self, x: Tensor, value: Operand = 0) -> Tensor:
        """Pads the last axes of `x`."""
        none = (0,) * (x.rank - len(self.low))
        return build.pad(x, none + self.low, none + self.high, value)


def window_places(sliding: Sliding) -> list[Tensor]:
    """For each axis, the index in the unpadded image of each of [*kernel, *positions]."""
    padded = tuple(map(sum, zip(sliding.low, sliding.space, sliding.high)))
    counts = window_positions(padded, sliding.kernel, sliding.strides, sliding.dilations)
    counts = checked_shape(counts)
    shape, rank = (*sliding.kernel, *counts), len(counts)
    return [
        build.iota(shape, rank + axis) * step + build.iota(shape, axis) * gap - low
        for axis, (step, gap, low) in enumerate(
            zip(sliding.strides, sliding.dilations, sliding.low)
        )
    ]
