"""Builds `dlgraph` as one writes NumPy: with broadcasting, negative axes and plain numbers.

Whatever the sizes must satisfy is checked here: now if they are known, else at run time.
"""

import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import producer
from dlcomp.dialects.core.dtypes import Array, DType
from dlcomp.dialects.core.tensor import (
    ARITHMETIC,
    Operand,
    Sizes,
    Tensor,
    current_context,
    format_shape,
)
from dlcomp.dialects.dlgraph import elementwise as pointwise
from dlcomp.dialects.dlgraph import host, movement, reductions, sequential
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.ranges import element_range
from dlcomp.dialects.symbolic.shape_analysis import DEEPEST_SHAPE, is_too_long
from dlcomp.dialects.symbolic.size_ir import SizeWriter
from dlcomp.dialects.symbolic.sizes import Apply, Expr, Size, Symbol
from dlcomp.errors import DlcompError

LARGEST_INLINE_CONSTANT = 64
MOST_PIECES = 64
"""More are joined in groups. Each reader of a concatenation looks at all of its pieces, and
bufferization is quadratic in the writes to one tensor."""


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype)
    # The bindings cannot read back an attribute of a type that NumPy lacks.
    if 0 < array.size <= LARGEST_INLINE_CONSTANT and array.dtype.isbuiltin == 1:
        return host.Constant(array).build()
    return host.Weight(current_context().weights.add(array), array.dtype, array.shape).build()


def known(tensor: Tensor) -> Array | None:
    """The value of a constant, or of a small tensor that is computed from constants."""
    if literal := producer(tensor, host.Literal):
        return np.asarray(literal.evaluate())
    contents = current_context().analysis.contents(tensor.value)
    return None if contents is None or contents.dtype == object else contents


def check(condition: Size, message: str, *values: Size) -> None:
    """Requires that `condition` is not 0. Each `{}` in `message` shows one of `values`."""
    op = host.Check((condition,), message, values)
    if condition == 0:
        raise DlcompError(op.filled_message())
    if isinstance(condition, Expr):
        op.create()


def check_equal(left: Size, right: Size, what: str = "sizes") -> None:
    check(sizes.equal(left, right), what + " must be equal, but are {} and {}", left, right)


def check_shape(shape: Iterable[Size]) -> Sizes:
    shape = tuple(shape)
    for size in shape:
        check(sizes.less_equal(0, size), "a size of the result would be {}", size)
    return shape


def shortened(size: Size) -> Size:
    """`size`, computed here once and for all if it is too long for each op to write out."""
    return current_context().analysis.size(SizeWriter().write(size)) if is_too_long(size) else size


def with_short_sizes(x: Tensor) -> Tensor:
    """Ends the growth of sizes along a chain of ops that each infer theirs from the last."""
    if not any(is_too_long(size, DEEPEST_SHAPE) for size in x.shape):
        return x
    return movement.Reshape(x, tuple(map(shortened, x.shape))).build()


def offsets(lengths: Iterable[Size]) -> list[Size]:
    """Where each of some pieces in a row begins, and then where the last ends."""
    found: list[Size] = [0]
    for length in lengths:
        found.append(shortened(found[-1] + length))
    return found


def item(tensor: Tensor) -> Size:
    """The one element of an integer or boolean tensor, as a size."""
    return to_sizes(reshape(tensor, ()))[0]


def to_sizes(tensor: Tensor) -> list[Size]:
    """The elements of an integer or boolean tensor of static shape, as sizes."""
    analysis = current_context().analysis
    if (contents := analysis.contents(tensor.value)) is not None:
        return [x if isinstance(x, Expr) else int(x) for x in contents.flat]
    if not isinstance(count := sizes.product(tensor.shape), int):
        raise DlcompError(f"the length of a list of sizes must be static, not {count}")
    flat = reshape(tensor, [count]) if tensor.rank else tensor

    def entry(number: int) -> Size:
        if (size := _known_entry(flat, (number,) * flat.rank)) is not None:
            return size
        scalar = reshape(narrow(flat, 0, number, 1), ()) if flat.rank else flat
        return analysis.size(host.Item(scalar).create().result)

    return [*map(entry, range(count))]


def _known_entry(tensor: Tensor, index: Sizes) -> Size | None:
    """A list may be joined from known sizes and others, as the amounts of a pad often are."""
    while all(isinstance(n, int) for n in index):
        if (contents := current_context().analysis.contents(tensor.value)) is not None:
            size = contents[movement.static(index)]
            return size if isinstance(size, Expr) else int(size)
        if view := producer(tensor, movement.View):
            tensor, index = view.input, view.source_index(index)
            continue
        if (joined := producer(tensor, movement.Concat)) is None:
            break
        axis, at = joined.dim, index[joined.dim]
        for tensor in joined.pieces:
            if not sizes.at_most(tensor.shape[axis], at):
                break
            at -= tensor.shape[axis]
        if not sizes.at_most(at + 1, tensor.shape[axis]):
            break
        index = (*index[:axis], at, *index[axis + 1 :])
    return None


def from_sizes(values: Iterable[Size]) -> Tensor:
    op = host.FromSizes(tuple(values))
    return op.build() if op.parts().sizes else constant(op.evaluate())


def scalar(value: Size | float, dtype: DType) -> Tensor:
    if isinstance(value, Expr):
        return cast(reshape(from_sizes([value]), ()), dtype)
    return constant(value, dtype)


def full(shape: Iterable[Size], value: Size | float, dtype: DType) -> Tensor:
    return broadcast(scalar(value, dtype), shape)


def iota(shape: Iterable[Size], axis: int = 0) -> Tensor:
    return movement.Iota(check_shape(shape), axis).build()


def axis_index(axis: int, rank: int) -> int:
    if axis not in range(-rank, rank):
        raise DlcompError(f"there is no axis {axis} in a tensor of rank {rank}")
    return int(axis) % rank


def _covers(size: Size, other: Size) -> bool:
    """Whether `size` already is the broadcast of `other` with something."""
    if not sizes.symbols(other) <= sizes.symbols(size):
        return False
    match sizes.as_atom(size):
        case Apply(function="select", arguments=(test, a, b)) if test == sizes.equal(b, 1):
            return other in (a, b) or _covers(a, other) or _covers(b, other)
    return False


def _is_one_whenever(size: Size, other: Size) -> bool:
    symbol = sizes.as_atom(other)
    return isinstance(symbol, Symbol) and sizes.substitute(size, {symbol: 1}) == 1


def _equals_if_valid(size: Size, other: Size) -> bool:
    """Whether they are equal, given that `size` is not negative. A convolution's may seem to be."""
    shift = sizes.terms(size).get((), 0)
    if (atom := sizes.as_atom(size - shift)) is None or sizes.at_most(0, size):
        return False
    valid = Symbol("valid").expr
    return sizes.substitute(other, {atom: valid - shift}) == valid


def _broadcast_size(left: Size, right: Size) -> Size:
    for stays, stretches in ((left, right), (right, left)):
        if (
            stretches in (1, stays)
            or _covers(stays, stretches)
            or _equals_if_valid(stays, stretches)
        ):
            return stays
    for stays, stretches in ((left, right), (right, left)):
        if isinstance(stays, int) or _is_one_whenever(stretches, stays):
            return stays
    if sizes.equal(right, 1) == 0 != sizes.equal(left, 1):
        return right
    return sizes.select(sizes.equal(left, 1), right, left)


def broadcast_shapes(*shapes: Sequence[Size]) -> Sizes:
    """The common shape. That each one fits it is checked by `broadcast`."""
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if len({n for n in (size, result[axis]) if isinstance(n, int) and n != 1}) > 1:
                listed = " and ".join(map(format_shape, shapes))
                raise DlcompError(f"shapes {listed} do not broadcast")
            result[axis] = shortened(_broadcast_size(result[axis], size))
    return tuple(result)


def broadcast(x: Tensor, shape: Iterable[Size]) -> Tensor:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    for old, new in zip(reversed(x.shape), reversed(shape), strict=False):
        fits = sizes.maximum(sizes.equal(old, 1), sizes.equal(old, new))
        check(fits, "cannot broadcast an axis of size {} to size {}", old, new)
    return movement.Broadcast(x, check_shape(shape)).build()


def reshape(x: Tensor, shape: Iterable[Size]) -> Tensor:
    shape = tuple(shape)
    if shape == x.shape:
        return x
    op = movement.Reshape(x, check_shape(shape))
    op.infer()
    counts = sizes.product(x.shape), sizes.product(shape)
    check(sizes.equal(*counts), "cannot reshape {} elements to a shape that has {}", *counts)
    return op.build()


def unsqueeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    """`axes` count in the result."""
    axes, shape = list(axes), list(x.shape)
    for axis in _distinct_axes(axes, x.rank + len(axes)):
        shape.insert(axis, 1)
    return reshape(x, shape)


def _distinct_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    indices = sorted(axis_index(axis, rank) for axis in axes)
    if len(set(indices)) < len(indices):
        raise DlcompError(f"an axis is named twice in {indices}")
    return tuple(indices)


def transpose(x: Tensor, perm: Iterable[int]) -> Tensor:
    perm = tuple(axis_index(axis, x.rank) for axis in perm)
    return x if perm == tuple(range(x.rank)) else movement.Transpose(x, perm).build()


def narrow(x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    """`count` elements along `axis`. The caller has checked or clamped them to lie inside."""
    axis = axis_index(axis, x.rank)
    if (start, count, step) == (0, x.shape[axis], 1):
        return x

    def with_entry(others: Sequence[Size], entry: Size) -> Sizes:
        return (*others[:axis], entry, *others[axis + 1 :])

    starts, steps = with_entry([0] * x.rank, start), with_entry([1] * x.rank, step)
    return movement.Slice(x, starts, steps, with_entry(x.shape, count)).build()


def flip(x: Tensor, axis: int) -> Tensor:
    return narrow(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def pad(
    x: Tensor,
    low: Sequence[Size],
    high: Sequence[Size],
    value: Operand = 0,
    interior: Sequence[int] | None = None,
) -> Tensor:
    gaps = tuple(interior or [0] * x.rank)
    if all(amount == 0 for amount in (*low, *high, *gaps)):
        return x
    filler = reshape(value, ()) if isinstance(value, Tensor) else scalar(value, x.dtype)
    op = movement.Pad(x, filler, tuple(low), tuple(high), gaps)
    check_shape(op.infer().shape)
    return op.build()


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    op = movement.Concat(tuple(pieces), axis_index(axis, pieces[0].rank))
    shape = op.infer().shape
    for piece in pieces:
        for other in range(len(shape)):
            if other != op.dim:
                check_equal(shape[other], piece.shape[other], f"the sizes of axis {other}")
    return with_short_sizes(join(pieces, op.dim))


def join(pieces: Sequence[Tensor], axis: int) -> Tensor:
    """As `concat`, for pieces that are known to fit."""
    if len(pieces) > MOST_PIECES:
        firsts = range(0, len(pieces), MOST_PIECES)
        return join([join(pieces[first : first + MOST_PIECES], axis) for first in firsts], axis)
    return movement.Concat(tuple(pieces), axis).build() if len(pieces) > 1 else pieces[0]


def check_range(x: Tensor, low: Size, high: Size, message: str, *values: Size) -> None:
    """Requires integers to be from `low` to `high`. The first `{}` shows one that is not."""
    least, greatest = element_range(x)
    if not sizes.at_most(low, least):
        least = _extreme(x, "min")
        check(sizes.less_equal(low, least), message, least, *values)
    if not sizes.at_most(greatest, high):
        greatest = _extreme(x, "max")
        check(sizes.less_equal(greatest, high), message, greatest, *values)


def _extreme(x: Tensor, kind: str) -> Size:
    if (values := known(x)) is not None and values.size:
        return int(values.min() if kind == "min" else values.max())
    return item(reduce(x, kind, None))


def checked_indices(indices: Tensor, size: Size) -> Tensor:
    """`indices` as int64, checked against an axis of `size`, with negative ones counted back."""
    indices = cast(indices, dtypes.INT64)
    check_range(indices, -size, size - 1, "index {} is out of range for an axis of size {}", size)
    if sizes.at_most(0, element_range(indices)[0]):
        return indices
    return select(less(indices, 0), indices + size, indices)


def gather(data: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis = axis_index(axis, data.rank)
    op = movement.Gather(data, checked_indices(indices, size := data.shape[axis]), axis)
    index = current_context().analysis.contents(indices.value)
    if isinstance(size, int) or index is None or index.size != 1:
        return op.build()
    # No pass could tell that the check keeps it inside, and they do more with a slice.
    (at,) = to_sizes(indices)
    part = narrow(data, axis, sizes.select(sizes.less_equal(0, at), at, at + size), 1)
    return reshape(part, op.infer().shape)


def reduce(x: Tensor, kind: str, axes: Iterable[int] | None, *, keepdims: bool = False) -> Tensor:
    indices = _distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    if not indices:
        return x
    result = reductions.Reduce(x, kind, indices).build()
    return unsqueeze(result, indices) if keepdims else result


def mean(x: Tensor, axes: Iterable[int] | None, *, keepdims: bool = False) -> Tensor:
    indices = _distinct_axes(range(x.rank) if axes is None else axes, x.rank)
    total = reduce(cast(x, dtypes.working_type(x.dtype)), "sum", indices)
    result = cast(total / sizes.product(x.shape[axis] for axis in indices), x.dtype)
    return unsqueeze(result, indices) if keepdims else result


def exact_mean(x: Tensor, axes: Iterable[int] | None, *, keepdims: bool = False) -> Tensor:
    """Summed in float64, for a norm: it would magnify what is left of equal values less this."""
    return cast(mean(cast(x, np.dtype(np.float64)), axes, keepdims=keepdims), x.dtype)


def log_sum_exp(shifted: Tensor, axes: Sequence[int]) -> Tensor:
    """Over `axes`, along which the greatest value is 0.

    Its term of 1 is kept out of the sum, where it would absorb the small ones.
    """
    wide = cast(shifted, dtypes.working_type(shifted.dtype))
    is_peak = equal(wide, 0)
    peaks = reduce(cast(is_peak, wide.dtype), "sum", axes)
    others = reduce(select(is_peak, 0, exp(wide)), "sum", axes)
    return cast(log1p(others + (peaks - 1)), shifted.dtype)


def window(
    x: Tensor, kind: str, shape: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """Slides over the last `len(shape)` axes."""
    ones = (1,) * (x.rank - len(shape))
    op = reductions.Window(x, kind, (*ones, *shape), (*ones, *strides), (*ones, *dilations))
    check_shape(op.infer().shape)
    return op.build()


def conv(
    x: Tensor, weights: Tensor, strides: Sequence[int], dilations: Sequence[int], groups: int = 1
) -> Tensor:
    op = reductions.Conv(x, weights, tuple(strides), tuple(dilations), groups)
    check_shape(op.infer().shape)
    check_equal(x.shape[1], weights.shape[1] * groups, "the channels of the input and the weights")
    features = weights.shape[0]
    check(sizes.equal(features % groups, 0), "{} features do not divide into the groups", features)
    return op.build()


def contract(equation: str, lhs: Tensor, rhs: Tensor) -> Tensor:
    op = reductions.Contract(lhs, rhs, equation)
    op.infer()
    left, right, _ = op.labels()
    extents = op.extents()
    for label, size in zip(left + right, lhs.shape + rhs.shape, strict=True):
        check_equal(extents[label], size, "the sizes of two paired axes")
    return op.build()


def matmul(lhs: Tensor, rhs: Tensor) -> Tensor:
    if min(lhs.rank, rhs.rank) == 0:
        raise DlcompError("cannot multiply a scalar as a matrix")
    rows, columns = "m" * (lhs.rank > 1), "n" * (rhs.rank > 1)
    batch_shape = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    batch = string.ascii_uppercase[: len(batch_shape)]

    def aligned(x: Tensor) -> tuple[Tensor, str]:
        # An axis that an operand lacks, or has at size 1, needs no broadcast: it is left out.
        own = x.shape[:-2]
        axes = enumerate(own, len(batch) - len(own))
        kept = [axis for axis, size in axes if size != 1 or batch_shape[axis] == 1]
        x = reshape(x, [own[axis - len(batch)] for axis in kept] + [*x.shape[-2:]])
        x = broadcast(x, [batch_shape[axis] for axis in kept] + [*x.shape[len(kept) :]])
        return x, "".join(batch[axis] for axis in kept)

    (lhs, left), (rhs, right) = aligned(lhs), aligned(rhs)
    return contract(f"{left}{rows}k,{right}k{columns}->{batch}{rows}{columns}", lhs, rhs)


def cumulative(x: Tensor, kind: str, axis: int) -> Tensor:
    return sequential.Cumulative(x, kind, axis_index(axis, x.rank)).build()


def argsort(x: Tensor, count: Size | None = None, *, descending: bool = False) -> Tensor:
    """Along the last axis. With `count`, only so many of the first indices."""
    size = x.shape[axis_index(-1, x.rank)]
    count = size if count is None else count
    fits = sizes.less_equal(0, count) * sizes.less_equal(count, size)
    check(fits, "cannot take {} elements from an axis of size {}", count, size)
    return sequential.Argsort(x, (count,), int(descending)).build()


def scatter(data: Tensor, indices: Tensor, updates: Tensor, kind: str = "replace") -> Tensor:
    """Indices outside `data` are skipped: pass them through `checked_indices` to refuse them."""
    op = sequential.Scatter(data, cast(indices, dtypes.INT64), updates, kind)
    op.infer()
    for needed, given in zip(indices.shape + data.shape[1:], updates.shape, strict=True):
        check_equal(needed, given, "the sizes of the updates and of their places")
    return op.build()


def draw(*, repeatable: bool) -> Size:
    return current_context().analysis.size(host.Draw(int(repeatable)).create().result)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else pointwise.Bitcast(x, np.dtype(dtype)).build()


def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else pointwise.Cast(x, np.dtype(dtype)).build()


def _as_tensors(operands: Sequence[Operand]) -> list[Tensor]:
    dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
    return [x if isinstance(x, Tensor) else scalar(x, dtype) for x in operands]


def _broadcast_together(tensors: Sequence[Tensor]) -> list[Tensor]:
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [broadcast(tensor, shape) for tensor in tensors]


def elementwise(cls: Callable[..., pointwise.Elementwise]) -> Callable[..., Tensor]:
    """The builder of an elementwise op."""
    return lambda *operands: cls(*_broadcast_together(_as_tensors(operands))).build()


def select(condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    """At least one of `then` and `otherwise` must be a tensor."""
    operands = _broadcast_together([condition, *_as_tensors([then, otherwise])])
    return pointwise.Select(*operands).build()


def invert(x: Tensor) -> Tensor:
    return bitwise_xor(x, constant(~np.zeros((), x.dtype)))


add = elementwise(pointwise.Add)
sub = elementwise(pointwise.Sub)
mul = elementwise(pointwise.Mul)
div = elementwise(pointwise.Div)
rem = elementwise(pointwise.Rem)
power = elementwise(pointwise.Pow)
maximum = elementwise(pointwise.Max)
minimum = elementwise(pointwise.Min)
bitwise_and = elementwise(pointwise.And)
bitwise_or = elementwise(pointwise.Or)
bitwise_xor = elementwise(pointwise.Xor)
shift_left = elementwise(pointwise.ShiftLeft)
shift_right = elementwise(pointwise.ShiftRight)
equal = elementwise(pointwise.Equal)
less = elementwise(pointwise.Less)
less_equal = elementwise(pointwise.LessEqual)
neg = elementwise(pointwise.Neg)
absolute = elementwise(pointwise.Abs)
exp = elementwise(pointwise.Exp)
log = elementwise(pointwise.Log)
expm1 = elementwise(pointwise.Expm1)
log1p = elementwise(pointwise.Log1p)
atan2 = elementwise(pointwise.Atan2)
sqrt = elementwise(pointwise.Sqrt)
erf = elementwise(pointwise.Erf)
tanh = elementwise(pointwise.Tanh)
sin = elementwise(pointwise.Sin)
cos = elementwise(pointwise.Cos)
floor = elementwise(pointwise.Floor)
round_even = elementwise(pointwise.Round)

ARITHMETIC.update(add=add, sub=sub, mul=mul, div=div, neg=neg)
