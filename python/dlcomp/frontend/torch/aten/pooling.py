"""Pooling over the last two or three axes, and its gradients. There may be no batch axis."""

from collections.abc import Callable, Sequence
from typing import Any

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import arrays, pooling
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.windows import Geometry, Sliding
from dlcomp.frontend.torch.aten.registry import Results, aten, each_axis
from dlcomp.passes.autodiff.backward import pull_back

PerAxis = Sequence[Size]


def _batched(x: Tensor, rank: int) -> Tensor:
    return build.unsqueeze(x, range(rank + 2 - x.rank))


def _sliding(x: Tensor, kernel: PerAxis, *others: PerAxis) -> Sliding:
    """The `others` are the strides, which default to the kernel, the padding and the dilations."""
    listed = kernel, others[0] or kernel, *others[1:]
    window, strides, padding, dilations = (each_axis(each, x.rank - 2) for each in listed)
    return Sliding.over(x, window, Geometry(strides, dilations, padding * 2))


def _max_pool(rank: int, x: Tensor, *form: Any) -> Results:
    """Of equal maxima the first counts."""
    *geometry, ceil_mode = form
    sliding = _sliding(x := _batched(x, rank), *geometry)
    sliding = sliding.with_ceil_mode() if ceil_mode else sliding
    maxima = pooling.max_pool(x, sliding)
    return [maxima, lambda: pooling.max_pool_indices(x, maxima, sliding)]


def _unpooled(rank: int, g: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """Adds each gradient at the place of its maximum, which the last argument has."""
    outer, plane = x.shape[:-rank], sizes.product(x.shape[-rank:])
    starts = build.reshape(arrays.arange(sizes.product(outer)), [*outer, *[1] * rank]) * plane
    g, places = widen(arrays.flatten(g)), arrays.flatten(rest[-1] + starts)
    zeros = build.full([sizes.product(x.shape)], 0, g.dtype)
    return build.reshape(build.scatter(zeros, places, g, "sum"), x.shape)


def _average_pool(rank: int, x: Tensor, *form: Any) -> Tensor:
    *geometry, ceil_mode, count_include_pad, divisor = form
    stated = _sliding(x := _batched(x, rank), *geometry, [1])
    if divisor is None:
        return pooling.average_pool(
            x, stated, ceil_mode=ceil_mode, count_include_pad=count_include_pad
        )
    sliding = stated.with_ceil_mode() if ceil_mode else stated
    return pooling.sum_pool(widen(x), sliding) / int(divisor)


def _adaptive_windows(size: Size, count: Size) -> tuple[Tensor, Tensor]:
    """For each of `count` windows, a row of places, and which of these lie in it."""
    is_tiling = size % count == 0
    numbers = build.iota([count, 1])
    starts, ends = numbers * size / count, ((numbers + 1) * size + (count - 1)) / count
    places = starts + arrays.arange(size // count if is_tiling else sizes.ceildiv(size, count) + 1)
    return places, build.less(places, ends)


def _adaptive_average(rank: int, x: Tensor, counts: PerAxis) -> Tensor:
    x = widen(x)
    for axis, count in reversed([*enumerate(counts, x.rank - rank)]):
        if (size := x.shape[axis]) % count == 0:
            tiles = build.reshape(x, arrays.with_size(x.shape, axis, count, size // count))
            x = build.mean(tiles, [axis + 1])
            continue
        places, inside = _adaptive_windows(size, count)
        inside = arrays.lead(inside, x.rank + 1 - axis)
        totals = build.reduce(
            build.select(inside, arrays.take(x, places, axis), 0), "sum", [axis + 1]
        )
        x = totals / build.reduce(build.cast(inside, x.dtype), "sum", [1])
    return x


def _adaptive_max(rank: int, x: Tensor, counts: PerAxis) -> Results:
    space = x.shape[-rank:]
    places = build.reshape(arrays.arange(sizes.product(space)), space)
    for axis, count in reversed([*enumerate(counts)]):
        visited, inside = _adaptive_windows(space[axis], count)
        visited = build.select(inside, visited, build.narrow(visited, 1, 0, 1))
        x = arrays.take(x, visited, x.rank - places.rank + axis)
        places = arrays.take(places, visited, axis)
    taps = range(x.rank - 2 * rank + 1, x.rank, 2)
    maxima = build.reduce(x, "max", taps)
    return [maxima, lambda: pooling.first_place(x, maxima, places, taps, sizes.product(space))]


def _gradient(pool: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def importer(rank: int, g: Tensor, x: Tensor, *form: Any) -> Tensor:
        form = form or (g.shape[-rank:],)  # An adaptive pool's counts.
        zeros = build.full(x.shape, 0, dtypes.working_type(x.dtype))
        return pull_back(lambda x: pool(rank, x, *form), zeros, widen(g))

    return importer


def _register(importers: dict[str, Callable[..., Any]]) -> None:
    for name, importer in importers.items():
        for rank in (2, 3):
            aten(name.format(rank))(lambda _, *xs, f=importer, rank=rank: f(rank, *xs))


_register(
    {
        "max_pool{}d_with_indices": _max_pool,
        "max_pool{}d_with_indices_backward": _unpooled,
        "avg_pool{}d": _average_pool,
        "avg_pool{}d_backward": _gradient(_average_pool),
        "_adaptive_avg_pool{}d": _adaptive_average,
        "_adaptive_avg_pool{}d_backward": _gradient(_adaptive_average),
        "adaptive_max_pool{}d": _adaptive_max,
        "adaptive_max_pool{}d_backward": _unpooled,
    }
)
