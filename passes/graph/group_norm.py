"""Writes group and instance normalisation in the axes of the convolution before them.

Importers flatten each group to one row. But a convolution's result lies in blocks of channels, in
which the elements of such a row are far apart.
"""

from mlir import ir

from dlcomp.dialects.core import Sizes, Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import LayerNorm
from dlcomp.dialects.dlgraph.elementwise import Add, Mul
from dlcomp.dialects.dlgraph.movement import Reshape
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import elementwise_cone, unbroadcast
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_LOOKBACK = 24

by_channel = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("normalise-by-channel")
def normalise_by_channel(root: ir.Operation) -> None:
    """Takes the statistics of a convolution's groups channel by channel, in its own layout."""
    by_channel.apply(root)


def _follows_convolution(x: Tensor) -> bool:
    return any(isinstance(op, Conv) for op in elementwise_cone(x, _LOOKBACK))


def _ungrouped(rows: Tensor) -> Tensor | None:
    """The [batch, channels, ...] that `rows` is the [batch, groups, elements] of."""
    flattening = producer(rows, Reshape)
    x = flattening.input if flattening else rows
    if rows.rank != 3 or x.rank < 3 or x.shape[0] != rows.shape[0] or x.dtype != FLOAT32:
        return None
    channels, groups = x.shape[1], rows.shape[1]
    if not (isinstance(channels, int) and isinstance(groups, int) and channels and groups):
        return None
    return x if channels % groups == 0 and _follows_convolution(x) else None


def _for_each_channel(values: Tensor, like: Sizes) -> Tensor:
    """From [batch, groups, 1], to broadcast against `like`."""
    batch, groups, _ = values.shape
    repeated = build.broadcast(values, [batch, groups, like[1] // groups])
    return build.reshape(repeated, [batch, like[1], *[1] * (len(like) - 2)])


def group_statistics(x: Tensor, grouped: Sizes, epsilon: float) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation of each row, if `x` were reshaped to `grouped`."""
    batch, groups, count = grouped

    def means(terms: Tensor) -> Tensor:
        # In steps, so that threads can share the first.
        lines = build.reduce(terms, "sum", [-1])
        totals = build.reduce(lines, "sum", range(2, lines.rank))
        by_group = build.reshape(totals, [batch, groups, sizes.floordiv(x.shape[1], groups)])
        return build.reduce(by_group, "sum", [2], keepdims=True) / count

    mean = build.cast(means(build.cast(x, FLOAT64)), x.dtype)  # As `exact_mean`.
    centred = x - _for_each_channel(mean, x.shape)
    return mean, 1 / build.sqrt(means(centred * centred) + epsilon)


@by_channel.pattern
def normalise_in_place(op: LayerNorm) -> Tensor | None:
    if op.axis != 2 or (x := _ungrouped(op.input)) is None:
        return None
    mean, factor = (
        _for_each_channel(each, x.shape) for each in group_statistics(x, op.input.shape, op.epsilon)
    )
    return build.reshape((x - mean) * factor, op.input.shape)


@by_channel.pattern
def apply_by_channel(op: Add | Mul) -> Tensor | None:
    """A group's own scale or bias."""
    if not producer(op.lhs, Reshape) or (x := _ungrouped(op.lhs)) is None:
        return None
    small = unbroadcast(op.rhs)
    if small.shape != (1, op.lhs.shape[1], 1):
        return None
    other = build.broadcast(_for_each_channel(small, x.shape), x.shape)
    return build.reshape(type(op)(x, other).build(), op.lhs.shape)
