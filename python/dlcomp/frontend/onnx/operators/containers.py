"""Sequences and optionals."""

from onnx import TypeProto

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.onnx.operators.tensors.slicing import cut
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.onnx.values.kinds import OptionalValue, Value, content_of
from dlcomp.frontend.onnx.values.sequences import PackedSequence, TensorList, TensorSequence

_LONGEST_LIST = 256
"""A longer sequence is packed even if its length is static, to keep the IR small."""


@importer("SequenceEmpty", since=11)
def sequence_empty(*, dtype: DType = dtypes.FLOAT32) -> TensorSequence:
    return TensorList(dtype)


@importer("SequenceConstruct", since=11)
def sequence_construct(*inputs: Tensor) -> TensorSequence:
    return TensorList(inputs[0].dtype, inputs)


@importer("SequenceLength", since=11)
def sequence_length(sequence: TensorSequence) -> Tensor:
    return build.scalar(sequence.length, dtypes.INT64)


def _checked(position: Size, length: Size, highest: Size) -> Size:
    is_inside = sizes.less_equal(-length, position) * sizes.less_equal(position, highest)
    build.check(is_inside, "position {} is outside a sequence of length {}", position, length)
    return arrays.counted_back(position, length)


@importer("SequenceAt", since=11)
def sequence_at(sequence: TensorSequence, position: Tensor) -> Tensor:
    return sequence.at(_checked(build.item(position), sequence.length, sequence.length - 1))


@importer("SequenceInsert", since=11)
def sequence_insert(
    sequence: TensorSequence, tensor: Tensor, position: Tensor | None = None
) -> TensorSequence:
    require(tensor.dtype == sequence.dtype, f"{tensor.type} is not of {sequence.dtype}")
    length = sequence.length
    index = length if position is None else _checked(build.item(position), length, length)
    return sequence.splice(index, index, tensor)


@importer("SequenceErase", since=11)
def sequence_erase(sequence: TensorSequence, position: Tensor | None = None) -> TensorSequence:
    length = sequence.length
    index = _checked(-1 if position is None else build.item(position), length, length - 1)
    return sequence.splice(index, index + 1)


@importer("ConcatFromSequence", since=11)
def concat_from_sequence(sequence: TensorSequence, *, axis: int, new_axis: bool = False) -> Tensor:
    build.check(sizes.less_equal(1, sequence.length), "the sequence is empty")
    return sequence.concat(axis, new_axis=new_axis)


@importer("SplitToSequence", since=11)
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: bool = True
) -> TensorSequence:
    axis = build.axis_index(axis, x.rank)
    size = x.shape[axis]
    if split is None:
        pieces = arrays.move_axis(build.unsqueeze(x, [axis + 1]) if keepdims else x, axis, 0)
        if isinstance(size, int) and size <= _LONGEST_LIST:
            return TensorList(x.dtype, tuple(arrays.entry(pieces, 0, i) for i in range(size)))
        return PackedSequence.unstack(pieces)
    lengths = build.cast(split, dtypes.INT64)
    if split.rank == 0:
        chunk = build.item(split)
        build.check(sizes.less_equal(1, chunk), "cannot split into pieces of length {}", chunk)
        starts = arrays.arange((size - 1) // chunk + 1) * chunk
        lengths = build.minimum(build.sub(size, starts), chunk)
    (count,) = arrays.shape_of(lengths, "split", rank=1)
    if isinstance(count, int) and count <= _LONGEST_LIST:
        return TensorList(x.dtype, tuple(cut(x, axis, build.to_sizes(lengths))))
    arrays.check_within(lengths, "the lengths", 0, size)
    total = build.item(build.reduce(lengths, "sum", None))
    build.check_equal(total, size, "the sum of the lengths and the size of the axis")
    return PackedSequence.split(x, axis, lengths)


@importer("Optional", since=15)
def optional(
    content: Tensor | TensorSequence | None = None, *, type: TypeProto | None = None
) -> OptionalValue:
    return OptionalValue(int(content is not None), content)


@importer("OptionalHasElement", since=15)
def optional_has_element(value: Value | None = None) -> Tensor:
    present = value.present if isinstance(value, OptionalValue) else int(value is not None)
    return build.scalar(present, dtypes.BOOL)


importer("OptionalGetElement", since=15)(content_of)
