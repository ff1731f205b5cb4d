"""The geometry of a window that slides over [batch, channels, ...], as attributes describe it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.core.tensor import Operand, Sizes, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size
from dlcomp.errors import require

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


def per_axis(name: str, values: Ints, count: int, default: int) -> Ints:
    """An attribute with `count` entries, none below the default."""
    require(len(values) in (0, count), f"{name} must have {count} entries, but is {list(values)}")
    require(min(values, default=default) >= default, f"{name} cannot be {list(values)}")
    return values or (default,) * count


def split_padding(total: Size, auto_pad: AutoPad) -> tuple[Size, Size]:
    """The parts before and after. SAME_UPPER puts an odd one after."""
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


@dataclass(frozen=True)
class Sliding:
    """Each field has one entry for each spatial axis."""

    space: Sizes
    kernel: Sizes
    strides: Ints
    dilations: Ints
    low: Sizes
    high: Sizes

    @classmethod
    def over(
        cls,
        x: Tensor,
        kernel: Sequence[Size],
        strides: Ints = (),
        dilations: Ints = (),
        pads: Ints = (),
        auto_pad: AutoPad = "NOTSET",
    ) -> Self:
        rank = len(kernel)
        require(x.rank == rank + 2, f"a kernel with {rank} axes does not fit {x.type}")
        require(not any(sizes.at_most(width, 0) for width in kernel), "the kernel is empty")
        strides = per_axis("strides", strides, rank, default=1)
        dilations = per_axis("dilations", dilations, rank, default=1)
        pads = per_axis("pads", () if auto_pad == "VALID" else pads, 2 * rank, default=0)
        sliding = cls(x.shape[2:], tuple(kernel), strides, dilations, pads[:rank], pads[rank:])
        if not auto_pad.startswith("SAME"):
            return sliding
        counts = [sizes.ceildiv(size, step) for size, step in zip(sliding.space, strides)]
        parts = [split_padding(total, auto_pad) for total in sliding._padding_for(counts)]
        return replace(sliding, low=tuple(a for a, _ in parts), high=tuple(b for _, b in parts))

    @property
    def spans(self) -> Sizes:
        return tuple((width - 1) * gap + 1 for width, gap in zip(self.kernel, self.dilations))

    def overhang(self) -> Sizes:
        """The further padding at the end that `ceil_mode` needs for a last, partial window."""
        counts = []
        axes = zip(self.space, self.spans, self.strides, self.low, self.high)
        for size, span, step, low, high in axes:
            last = sizes.ceildiv(low + size + high - span, step)
            counts.append(last + sizes.less_equal(last * step + 1, low + size))
        totals = zip(self._padding_for(counts), self.low, self.high)
        return tuple(sizes.maximum(total - low - high, 0) for total, low, high in totals)

    def _padding_for(self, counts: Sequence[Size]) -> list[Size]:
        axes = zip(counts, self.strides, self.spans, self.space)
        return [sizes.maximum((n - 1) * step + span - size, 0) for n, step, span, size in axes]

    def extended(self, overhang: Sizes) -> Self:
        return replace(self, high=tuple(high + more for high, more in zip(self.high, overhang)))

    def pad(self, x: Tensor, value: Operand = 0) -> Tensor:
        """Pads the last axes of `x`."""
        none = (0,) * (x.rank - len(self.low))
        return build.pad(x, none + self.low, none + self.high, value)
