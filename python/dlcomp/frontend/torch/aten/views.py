"""Views, and the operators that only move elements."""

from collections.abc import Sequence
from typing import Any

from dlcomp.dialects.core import Operand, Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays, slicing
from dlcomp.frontend.nn.arrays import flatten, indices_along, take
from dlcomp.frontend.torch.aten.registry import Call, as_tensor, aten, with_an_axis
from dlcomp.frontend.torch.strides import Layout, example
from dlcomp.passes.autodiff.backward import pull_back
from dlcomp.passes.autodiff.reductions import unfolded


@aten("alias", "detach", "clone", "lift_fresh", "lift_fresh_copy", "_lazy_clone")
def same(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x


@aten("view", "_unsafe_view", "squeeze", "squeeze.dim", "squeeze.dims", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return build.reshape(x, call.shape)


@aten("view.dtype")
def reinterpret(call: Call, x: Tensor, _: Any) -> Tensor:
    require(x.dtype.itemsize == call.dtype.itemsize, "the two types differ in size")
    return build.bitcast(x, call.dtype)


@aten("expand")
def expand(call: Call, x: Tensor, *_: Any) -> Tensor:
    return build.broadcast(x, call.shape)


@aten("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return build.transpose(x, order)


@aten("slice.Tensor")
def slice_(
    call: Call, x: Tensor, axis: int, start: Size | None, stop: Size | None, step: Size
) -> Tensor:
    axis, start = build.axis_index(axis, x.rank), 0 if start is None else start
    return slicing.strided_slice(x, axis, start, x.shape[axis] if stop is None else stop, step)


def _checked_index(index: Size, size: Size) -> Size:
    is_inside = sizes.less_equal(-size, index) * sizes.less_equal(index + 1, size)
    build.check(is_inside, "index {} is out of range for an axis of size {}", index, size)
    return arrays.counted_back(index, size)


@aten("select.int")
def select(call: Call, x: Tensor, axis: int, index: Size) -> Tensor:
    return arrays.entry(x, axis, _checked_index(index, x.shape[axis]))


@aten("split_with_sizes")
def split(call: Call, x: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    return arrays.split(x, axis, lengths)


@aten("unfold")
def unfold(call: Call, x: Tensor, axis: int, width: int, step: int) -> Tensor:
    x = with_an_axis(x)
    axis = build.axis_index(axis, x.rank)
    count = (x.shape[axis] - width) // step + 1
    return arrays.move_axis(unfolded(x, axis, count, width, step, 1), axis + 1, -1)


def _planes_last(rank: int, first: int, second: int) -> list[int]:
    pair = [build.axis_index(axis, rank) for axis in (first, second)]
    return [*(axis for axis in range(rank) if axis not in pair), *pair]


@aten("diagonal")
def diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x = build.transpose(x, _planes_last(x.rank, first, second))
    width = x.shape[-1]
    places = arrays.arange(call.shape[-1]) * (width + 1) + max(offset, 0) + max(-offset, 0) * width
    return take(arrays.merge_from(x, x.rank - 2), places, -1)


def _memory(call: Call, x: Tensor) -> tuple[Tensor, Layout]:
    """The elements of the first argument, as they lie in its storage."""
    layout = Layout.of(call.argument(0))
    require(layout.is_dense, "it reads the storage of a tensor that has gaps or repeats")
    return flatten(build.transpose(x, layout.order)), layout


def _strided_places(call: Call, shape: Sequence[Size], strides: Sequence[Size], at: int) -> Tensor:
    """Counted from the first argument's own start. Argument `at` is the offset in the storage."""
    own, offset = call.argument(0), call.argument(at)
    start = 0 if offset is None else example(offset) - example(own.storage_offset())
    require(offset is None or isinstance(offset, int), "the offset into the storage is dynamic")
    reach = zip(call.argument(at - 2), call.argument(at - 1))
    last = start + sum((example(size) - 1) * example(stride) for size, stride in reach)
    is_inside = 0 in shape or (start >= 0 and last < example(own.numel()))
    require(is_inside, "it reaches outside the tensor")
    steps = [indices_along(shape, axis) * stride for axis, stride in enumerate(strides)]
    return build.broadcast(arrays.total([build.from_sizes([start]), *steps]), shape or [1])


@aten("as_strided")
def as_strided(
    call: Call, x: Tensor, shape: Sequence[Size], strides: Sequence[Size], _: Size | None
) -> Tensor:
    return take(_memory(call, x)[0], _strided_places(call, shape, strides, 3))


@aten("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Tensor, new: Tensor, shape: Sequence[Size], strides: Sequence[Size], _: Any
) -> Tensor:
    memory, layout = _memory(call, x)
    places = flatten(_strided_places(call, shape, strides, 4))
    memory = build.scatter(memory, places, flatten(build.cast(new, x.dtype)))
    stored = build.reshape(memory, [x.shape[axis] for axis in layout.order])
    return build.transpose(stored, layout.inverse)


@aten("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, new: Tensor, axis: int, start: Size | None, _: Size | None, step: Size
) -> Tensor:
    axis, new = build.axis_index(axis, x.rank), build.cast(new, x.dtype)
    size, count = x.shape[axis], new.shape[axis]
    start = arrays.counted_back(0 if start is None else start, size)
    start = sizes.minimum(sizes.maximum(start, 0), size)
    if step == 1:
        after = build.narrow(x, axis, start + count, sizes.maximum(size - start - count, 0))
        return build.concat([build.narrow(x, axis, 0, start), new, after], axis)
    past = arrays.arange(size) - start
    is_hit = arrays.all_of(
        arrays.in_range(past, 0, count * step), build.equal(build.rem(past, step), 0)
    )
    return build.select(arrays.along(is_hit, axis, x.rank), take(new, past / step, axis), x)


@aten("select_scatter")
def select_scatter(call: Call, x: Tensor, new: Tensor, axis: int, index: Size) -> Tensor:
    is_hit = build.equal(indices_along(x.shape, axis), _checked_index(index, x.shape[axis]))
    return build.select(is_hit, build.unsqueeze(build.cast(new, x.dtype), [axis]), x)


@aten("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Tensor, new: Tensor, offset: int, first: int, second: int
) -> Tensor:
    order = _planes_last(x.rank, first, second)
    x = build.transpose(x, order)
    rows, columns = (indices_along(x.shape, axis) for axis in (-2, -1))
    spread = take(build.cast(new, x.dtype), build.minimum(rows, columns), -1)
    result = build.select(build.equal(columns - rows, offset), spread, x)
    return build.transpose(result, map(order.index, range(x.rank)))


@aten("flip")
def flip(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes if x.rank and 0 not in x.shape else ():
        x = build.flip(x, axis)
    return x


@aten("cat")
def concat(call: Call, pieces: Sequence[Tensor], axis: int) -> Tensor:
    """An empty vector may stand among pieces of any rank."""
    kept = [build.cast(x, call.dtype) for x in pieces if x.shape != (0,)]
    return build.concat(kept, axis) if kept else pieces[0]


@aten("repeat")
def repeat(call: Call, x: Tensor, counts: Sequence[Size]) -> Tensor:
    return slicing.tile(build.unsqueeze(x, range(len(counts) - x.rank)), counts)


def _padding(x: Tensor, amounts: Sequence[Size]) -> tuple[list[Size], list[Size]]:
    """PyTorch lists a pair for each of the last axes, from the very last."""
    none: list[Size] = [0] * (x.rank - len(amounts) // 2)
    return [*none, *amounts[-2::-2]], [*none, *amounts[::-2]]


@aten("constant_pad_nd")
def pad(call: Call, x: Tensor, amounts: Sequence[Size], value: Operand) -> Tensor:
    return build.pad(x, *_padding(x, amounts), as_tensor(value, x.dtype))


@aten(*(f"replication_pad{rank}d_backward" for rank in (1, 2, 3)))
def edge_pad_backward(call: Call, g: Tensor, x: Tensor, amounts: Sequence[Size]) -> Tensor:
    x, g = call.widened(x), call.widened(g)
    return pull_back(lambda x: slicing.pad(x, *_padding(x, amounts), "edge", 0), x, g)


@aten("prims.broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Tensor, shape: Sequence[Size], kept: Sequence[int]) -> Tensor:
    added = [axis for axis in range(len(shape)) if axis not in kept]
    return build.broadcast(build.unsqueeze(x, added), shape)
