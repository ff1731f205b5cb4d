"""Operators that cut, join and pad tensors."""

from collections.abc import Sequence
from itertools import pairwise

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import slicing
from dlcomp.frontend.nn.arrays import checked_shape, distinct_axes
from dlcomp.frontend.nn.slicing import PadMode
from dlcomp.frontend.onnx.registry import Ints, Node, importer
from dlcomp.frontend.onnx.values.static import size_list, static_ints


@importer("Concat", since=4)
def concat(*inputs: Tensor, axis: int) -> Tensor:
    # Exporters start a growing tensor from an empty vector, whatever rank it will have.
    pieces = [piece for piece in inputs if piece.shape != (0,)]
    return build.concat(pieces, axis) if pieces else build.concat(inputs, axis)


@importer("Split", since=2)
def split_by_attribute(x: Tensor, *, axis: int = 0, split: Ints = (), node: Node) -> list[Tensor]:
    size, count = x.shape[build.axis_index(axis, x.rank)], node.output_count
    require(len(split) in (0, count), f"it has {count} outputs, but {len(split)} lengths")
    return cut(x, axis, split or [size // count] * count)


@importer("Split", since=13)
def split(
    x: Tensor,
    lengths: Tensor | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    node: Node,
) -> list[Tensor]:
    count = node.output_count
    if lengths is not None and lengths.shape != (0,):
        build.check_equal(sizes.product(lengths.shape), count, "the numbers of lengths and outputs")
        return cut(x, axis, build.to_sizes(build.reshape(lengths, [count])))
    if num_outputs is None:
        return split_by_attribute(x, axis=axis, node=node)
    require(num_outputs == count, f"it has {count} outputs, but num_outputs is {num_outputs}")
    size = x.shape[build.axis_index(axis, x.rank)]
    ends = [sizes.minimum(sizes.ceildiv(size, count) * n, size) for n in range(count)] + [size]
    return cut(x, axis, [end - start for start, end in pairwise(ends)])


def cut(x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    size = x.shape[build.axis_index(axis, x.rank)]
    lengths = [checked_shape([length])[0] for length in lengths]
    *starts, end = build.offsets(lengths)
    build.check_equal(end, size, "the sum of the lengths and the size of the axis")
    return [build.narrow(x, axis, start, length) for start, length in zip(starts, lengths)]


@importer("Slice", since=1)
def slice_by_attributes(data: Tensor, *, starts: Ints, ends: Ints, axes: Ints = ()) -> Tensor:
    return _slice(data, axes or tuple(range(len(starts))), starts, ends, [1] * len(starts))


@importer("Slice", since=10)
def slice_by_inputs(
    data: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    if axes is None:
        named = tuple(range(len(size_list(starts, "the starts"))))
    else:
        named = static_ints(axes, "the axes")
    strides = [1] * len(named) if steps is None else _entries(steps, len(named))
    return _slice(data, named, _entries(starts, len(named)), _entries(ends, len(named)), strides)


def _entries(values: Tensor, count: int) -> list[Size]:
    given = sizes.product(values.shape)
    build.check(sizes.equal(given, count), f"a list must have {count} entries, but has {{}}", given)
    return build.to_sizes(build.reshape(values, [count]))


def _slice(
    x: Tensor, axes: Ints, starts: Sequence[Size], ends: Sequence[Size], steps: Sequence[Size]
) -> Tensor:
    require(len(axes) == len(starts) == len(ends), "starts, ends and axes must be equally long")
    for axis, start, end, step in zip(distinct_axes(axes, x.rank), starts, ends, steps):
        x = slicing.strided_slice(x, axis, start, end, step, clamp_start=True)
    return x


@importer("Pad", since=2)
def pad_by_attributes(
    data: Tensor, *, pads: Ints, mode: PadMode = "constant", value: float = 0.0
) -> Tensor:
    require(len(pads) == 2 * data.rank, f"pads must have {2 * data.rank} entries, not {len(pads)}")
    return slicing.pad(data, pads[: data.rank], pads[data.rank :], mode, value)


@importer("Pad", since=11)
def pad(
    data: Tensor,
    pads: Tensor,
    constant_value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: PadMode = "constant",
) -> Tensor:
    stated = range(data.rank) if axes is None else static_ints(axes, "the axes")
    named = distinct_axes(stated, data.rank)
    amounts = _entries(pads, 2 * len(named))
    before, after = dict(zip(named, amounts)), dict(zip(named, amounts[len(named) :]))
    low, high = ([side.get(axis, 0) for axis in range(data.rank)] for side in (before, after))
    if constant_value is None or constant_value.shape == (0,):
        return slicing.pad(data, low, high, mode, 0)
    return slicing.pad(data, low, high, mode, constant_value)


importer("Trilu", since=14)(slicing.trilu)
