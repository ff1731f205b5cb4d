"""Operators that read or change a tensor's shape, and keep every element."""

from collections import Counter
from typing import Literal

from dlcomp.dialects.core import Sizes, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import AxisOf, Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import slicing
from dlcomp.frontend.nn.arrays import checked_shape
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.values.kinds import Value
from dlcomp.frontend.onnx.values.static import size_list, static_ints, static_size

BlockOrder = Literal["DCR", "CRD"]


@importer("Identity")
def identity(x: Value) -> Value:
    return x


@importer("Shape")
def shape_of(data: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return build.from_sizes(data.shape[start:end])


@importer("Size")
def size_of(data: Tensor) -> Tensor:
    return build.scalar(sizes.product(data.shape), dtypes.INT64)


@importer("Reshape", since=5)
def reshape(data: Tensor, shape: Tensor, *, allowzero: bool = False) -> Tensor:
    asked = size_list(shape, "the shape")
    if not allowzero:
        asked = _copy_zeros(asked, data)
    free = [0 if _is_meant(size) else sizes.equal(size, -1) for size in asked]
    build.check(sizes.less_equal(sum(free), 1), "only one size of the shape may be -1")
    given = [sizes.select(is_free, 1, size) for is_free, size in zip(free, asked)]
    stated = tuple(x if _is_meant(x) else safe for x, safe in zip(given, checked_shape(given)))
    rest = _free_size(data.shape, stated)
    return build.reshape(data, (sizes.select(f, rest, size) for f, size in zip(free, stated)))


def _is_meant(size: Size) -> bool:
    """Whether it is computed as a size. It could be -1 only if an input were too small."""
    if not isinstance(size, sizes.Expr) or sizes.at_most(0, size):
        return not isinstance(size, int)
    is_arithmetic = all(
        not isinstance(x, sizes.Apply) or x.function == "floordiv" for x in sizes.atoms(size)
    )
    from_shapes = all(isinstance(symbol.origin, AxisOf) for symbol in size.symbols)
    far = sizes.substitute(size, dict.fromkeys(size.symbols, 1 << 20))
    return is_arithmetic and from_shapes and sizes.at_most(1, far)


def _free_size(old: Sizes, stated: Sizes) -> Size:
    """What -1 stands for. Empty axes are left out of it, so that an empty batch keeps its shape."""
    shared = Counter(old) & Counter(stated)
    above, below = ([*(Counter(shape) - shared).elements()] for shape in (old, stated))
    count, divisor = sizes.product(above), sizes.product(below)
    quotient = sizes.floordiv(count, divisor)
    if sizes.at_most(1, divisor) or (count != 0 and quotient * divisor == count):
        return quotient
    filled = (sizes.product(sizes.maximum(size, 1) for size in shape) for shape in (above, below))
    return sizes.select(sizes.equal(divisor, 0), sizes.floordiv(*filled), quotient)


def _copy_zeros(asked: list[Size], data: Tensor) -> list[Size]:
    """A 0 stands for the size that the same axis of `data` has."""
    copied = [sizes.select(sizes.equal(new, 0), old, new) for new, old in zip(asked, data.shape)]
    copied += asked[data.rank :]
    require(0 not in asked[data.rank :], f"a 0 in the shape copies an axis that {data.type} lacks")
    count = sizes.product(data.shape)
    if isinstance(count, int):
        return copied
    # A size taken from another tensor is meant as it is, and hiding it in a `select` would lose
    # which sizes are equal. So it stays, unless copying gives a different and valid result.
    meant = [new if _is_meant(new) else exact for new, exact in zip(asked, copied)]
    agree = sizes.product(map(sizes.equal, meant, copied))
    total = sizes.product(copied)
    is_valid = sizes.maximum(sizes.equal(total, count), sizes.less_equal(total, -1))
    message = "a computed size of 0 would copy a size of the input; set allowzero to keep it"
    build.check(sizes.maximum(agree, 1 - is_valid), message)
    return meant


@importer("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"there is no axis {axis} in {x.type}")
    return build.reshape(x, [sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:])])


@importer("Squeeze", since=1)
def squeeze(data: Tensor, *, axes: Ints | None = None) -> Tensor:
    if axes is None:
        what = "which sizes are 1"
        axes = tuple(i for i, n in enumerate(data.shape) if static_size(sizes.equal(n, 1), what))
    return slicing.squeeze(data, axes)


@importer("Squeeze", since=13)
def squeeze_by_input(data: Tensor, axes: Tensor | None = None) -> Tensor:
    return squeeze(data, axes=None if axes is None else static_ints(axes, "the axes"))


@importer("Unsqueeze", since=1)
def unsqueeze(data: Tensor, *, axes: Ints) -> Tensor:
    return build.unsqueeze(data, axes)


@importer("Unsqueeze", since=13)
def unsqueeze_by_input(data: Tensor, axes: Tensor) -> Tensor:
    return build.unsqueeze(data, static_ints(axes, "the axes"))


@importer("Transpose")
def transpose(data: Tensor, *, perm: Ints = ()) -> Tensor:
    return build.transpose(data, perm or reversed(range(data.rank)))


@importer("Expand", since=8)
def expand(x: Tensor, shape: Tensor) -> Tensor:
    asked = checked_shape(size_list(shape, "the shape"))
    result = build.broadcast_shapes(x.shape, asked)
    for size, final in zip(reversed(asked), reversed(result)):
        fits = sizes.maximum(sizes.equal(size, 1), sizes.equal(size, final))
        build.check(fits, "cannot expand an axis of size {} to size {}", final, size)
    return build.broadcast(x, result)


@importer("Tile", since=6)
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    build.check_equal(sizes.product(repeats.shape), x.rank, "the number of repeats and the rank")
    return slicing.tile(x, build.to_sizes(build.reshape(repeats, [x.rank])))


@importer("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    require(x.rank == 4 and blocksize >= 1, f"{x.type} has no blocks of size {blocksize}")
    batch, channels, height, width = x.shape
    depth, block = channels // blocksize**2, (blocksize, blocksize)
    if mode == "DCR":
        x = build.transpose(
            build.reshape(x, [batch, *block, depth, height, width]), [0, 3, 4, 1, 5, 2]
        )
    else:
        x = build.transpose(
            build.reshape(x, [batch, depth, *block, height, width]), [0, 1, 4, 2, 5, 3]
        )
    return build.reshape(x, [batch, depth, height * blocksize, width * blocksize])


@importer("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    require(x.rank == 4 and blocksize >= 1, f"{x.type} has no blocks of size {blocksize}")
    batch, depth, rows, columns = *x.shape[:2], x.shape[2] // blocksize, x.shape[3] // blocksize
    x = build.reshape(x, [batch, depth, rows, blocksize, columns, blocksize])
    x = build.transpose(x, [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return build.reshape(x, [batch, depth * blocksize**2, rows, columns])
