"""Array functions and shape checks that take more than one call of `build`."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from dlcomp.dialects.core import DType, Operand, Sizes, Tensor, dtypes, format_shape, producer
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import Broadcast, Gather
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require

_BY_MULTIPLYING = (-1, 1, 2, 3, 4)
_BY_ROOTS = (-0.75, 0.5, 0.75)


def expect_shape(x: Tensor, what: str, *shape: Size | None) -> Tensor:
    """`x`, checked to have `shape` and from then on known to. None stands for any size."""
    if x.rank != len(shape):
        raise DlcompError(f"{what} must have rank {len(shape)}, not shape {format_shape(x.shape)}")
    wanted = [given if size is None else size for size, given in zip(shape, x.shape)]
    for axis, (size, given) in enumerate(zip(wanted, x.shape)):
        message = f"axis {axis} of {what} must have size {{}}, but has {{}}"
        build.check(sizes.equal(size, given), message, size, given)
    return build.reshape(x, wanted)


def shape_of(x: Tensor, what: str, rank: int) -> Sizes:
    return expect_shape(x, what, *[None] * rank).shape


def check_within(values: Tensor, what: str, lowest: Size, highest: Size) -> Tensor:
    """`values` as int64, checked to lie from `lowest` to `highest`."""
    values = build.cast(values, INT64)
    message = f"{{}} is out of range: {what} must be from {{}} to {{}}"
    build.check_range(values, lowest, highest, message, lowest, highest)
    return values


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


def exact_quotient(size: Size, parts: Size, what: str) -> Size:
    divides = sizes.less_equal(1, parts) * sizes.equal(size, sizes.floordiv(size, parts) * parts)
    build.check(divides, what + " ({}) cannot be divided into {} equal parts", size, parts)
    return sizes.floordiv(size, parts)


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    """In the given order, none negative."""
    indices = [build.axis_index(axis, rank) for axis in axes]
    require(len(set(indices)) == len(indices), f"an axis is named twice in {indices}")
    return indices


def arange(count: Size, dtype: DType = INT64) -> Tensor:
    return build.cast(build.iota([count]), dtype)


def flatten(x: Tensor) -> Tensor:
    return build.reshape(x, [sizes.product(x.shape)])


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """`vector`, shaped to broadcast along one axis of a tensor of `rank`."""
    return build.reshape(vector, [*vector.shape, *[1] * (rank - build.axis_index(axis, rank) - 1)])


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    perm = list(range(x.rank))
    perm.insert(build.axis_index(destination, x.rank), perm.pop(build.axis_index(source, x.rank)))
    return build.transpose(x, perm)


def entry(x: Tensor, axis: int, index: Size) -> Tensor:
    """`x` at an index that the caller knows to exist, without that axis."""
    axis = build.axis_index(axis, x.rank)
    return build.reshape(build.narrow(x, axis, index, 1), x.shape[:axis] + x.shape[axis + 1 :])


def split(x: Tensor, axis: int, lengths: Sequence[Size]) -> list[Tensor]:
    build.check_equal(x.shape[axis], sum(lengths), "the size of an axis and the sum of its parts")
    return [build.narrow(x, axis, sum(lengths[:i]), length) for i, length in enumerate(lengths)]


def stack(pieces: Sequence[Tensor], axis: int) -> Tensor:
    return build.concat([build.unsqueeze(piece, [axis]) for piece in pieces], axis)


def pad_end(x: Tensor, axis: int, size: Size, value: Operand = 0) -> Tensor:
    """`x`, padded or truncated to `size` along `axis`."""
    high: list[Size] = [0] * x.rank
    high[axis] = size - x.shape[axis]
    return build.pad(x, [0] * x.rank, high, value)


def repeat_each(x: Tensor, axis: int, times: Size) -> Tensor:
    """Each element `times` times in a row along `axis`, which is not negative."""
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = build.broadcast(build.unsqueeze(x, [axis + 1]), [*before, size, times, *after])
    return build.reshape(copies, [*before, size * times, *after])


def take(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """As `build.gather`, but an index outside the axis is clamped to it."""
    return Gather(x, indices, build.axis_index(axis, x.rank)).build()


def take_each(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As `take`, but each place of the axes before `axis` has its own indices, which lie inside."""
    outer, size = x.shape[:axis], x.shape[axis]
    places = build.reshape(arange(sizes.product(outer)), [*outer, *[1] * (indices.rank - axis)])
    rows = build.reshape(x, [sizes.product(outer) * size, *x.shape[axis + 1 :]])
    return take(rows, places * size + indices)


def put(rows: Tensor, index: Tensor, row: Tensor) -> Tensor:
    """`rows` with `row` at the scalar `index` of its first axis."""
    return build.scatter(rows, flatten(index), build.unsqueeze(row, [0]))


def index_of_slices(indices: Tensor, axis: int, shape: Sizes) -> Tensor | None:
    """The vector that `indices` repeat, if each then picks a whole slice of a tensor of `shape`.

    Graph networks scatter their messages so.
    """
    repeat = producer(indices, Broadcast)
    if repeat is None or with_size(indices.shape, axis) != with_size(shape, axis):
        return None
    is_vector = repeat.source_shape == with_size((1,) * indices.rank, axis, indices.shape[axis])
    return flatten(repeat.input) if is_vector else None


def true_positions(flags: Tensor) -> Tensor:
    """The row-major positions at which `flags` holds, ascending."""
    flags = flatten(flags)
    ones, total = build.cast(flags, INT64), flags.shape[0]
    count = sizes.maximum(build.item(build.reduce(ones, "sum", None)), 0)
    places = build.select(flags, build.cumulative(ones, "sum", 0) - 1, -1)
    return build.scatter(build.full([count], 0, INT64), places, arange(total))


def unravel(positions: Tensor, shape: Sizes) -> list[Tensor]:
    """The index along each axis of `shape`, for row-major positions."""
    strides = sizes.row_major_strides(shape)
    return [build.rem(positions / stride, size) for size, stride in zip(shape, strides)]


def clamp(x: Tensor, lowest: Operand, highest: Operand) -> Tensor:
    return build.minimum(build.maximum(x, lowest), highest)


def is_nan(x: Tensor) -> Tensor:
    return build.invert(build.equal(x, x))


def magnitude(x: Tensor) -> Tensor:
    """`|x|`, for a smooth formula that treats the two signs apart: at 0 it has the slope of `x`."""
    return build.select(build.less(x, 0), -x, x)


def ceil(x: Tensor) -> Tensor:
    return -build.floor(-x)


def raised(x: Tensor, exponent: float) -> Tensor:
    """`x` to a constant power, without `pow` where a few multiplications or roots give the same."""
    if exponent in _BY_MULTIPLYING:
        power = reduce(build.mul, [x] * int(abs(exponent)))
    elif exponent in _BY_ROOTS:
        # `pow` ignores the sign of a zero and of an infinity, and `sqrt` does not.
        root = build.absolute(build.sqrt(build.select(build.equal(x, -math.inf), math.inf, x)))
        power = root if exponent == 0.5 else root * build.sqrt(root)
    else:
        return build.power(x, exponent)
    return power if exponent > 0 else 1 / power


def all_of(*conditions: Tensor) -> Tensor:
    return reduce(build.bitwise_and, conditions)


def in_range(x: Tensor, start: Operand, stop: Operand) -> Tensor:
    return all_of(build.less_equal(start, x), build.less(x, stop))


def total(terms: Sequence[Tensor | None]) -> Tensor:
    """The sum of those that are present."""
    return reduce(build.add, [term for term in terms if term is not None])


def with_size(shape: Sequence[Size], axis: int, *replacement: Size) -> Sizes:
    """`shape` with any number of sizes in the place of `axis`, which is not negative."""
    return (*shape[:axis], *replacement, *shape[axis + 1 :])


def merge_from(x: Tensor, axis: int) -> Tensor:
    """`x` with the axes from `axis` on as one."""
    return build.reshape(x, [*x.shape[:axis], sizes.product(x.shape[axis:])])


def lead(x: Tensor, rank: int) -> Tensor:
    """`x`, shaped to broadcast along the first axes of a tensor of `rank`."""
    return build.reshape(x, [*x.shape, *[1] * (rank - x.rank)])


def indices_along(shape: Sequence[Size], axis: int) -> Tensor:
    """Each place's own index along `axis`, shaped to broadcast to `shape`."""
    return along(arange(shape[axis]), axis, len(shape))


def ravel(indices: Sequence[Tensor], shape: Sequence[Size]) -> Tensor:
    """The inverse of `unravel`."""
    position = indices[0]
    for index, size in zip(indices[1:], shape[1:], strict=True):
        position = position * size + index
    return position


def counted_back(index: Size, size: Size) -> Size:
    """A negative index counts from the end."""
    return sizes.select(sizes.less_equal(0, index), index, index + size)


def is_float(x: Tensor) -> bool:
    return dtypes.kind(x.dtype) == "float"
