"""Recipes for operators that move elements about."""

import math

import numpy as np

from variations.draw import recipe
from variations.pointwise import named

_FAR = (2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 99, -99)


def replaced(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@recipe("Shape Flatten Transpose")
def reshaping(d):
    x = d.wild(d.shape())
    start, end = (d.maybe(d.randint(-6, 6)) for _ in range(2))
    axis = d.randint(-x.ndim * (d.opset >= 11), x.ndim)
    perm = d.maybe(d.sample(range(x.ndim), x.ndim) or None)
    return named(d, x, start=start, end=end, axis=axis, perm=perm)


@recipe("Reshape")
def reshape(d):
    shape = d.shape()
    factors, cut = d.sample(shape, len(shape)), d.randint(0, len(shape))
    asked = d.choice([factors, [math.prod(factors[:cut]), *factors[cut:]]])
    asked = [0 if old == new and d.chance() else new for new, old in zip(asked, [*shape, None])]
    if asked and d.chance():
        asked[d.randrange(len(asked))] = -1
    return named(d, d.wild(shape), asked, allowzero=int(0 in shape))


@recipe("Squeeze")
def squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return named(d, d.wild(shape), axes=d.maybe(axes))


@recipe("Unsqueeze")
def unsqueeze(d):
    rank = d.randint(1, 5)
    axes = d.axes(rank)
    return named(d, d.wild([d.size() for _ in range(rank - len(axes))]), axes=axes)


@recipe("Expand")
def expand(d):
    shape = d.shape()
    return named(d, d.wild(d.narrowed(shape)), d.narrowed(shape))


@recipe("Tile")
def tile(d):
    x = d.wild(d.shape(0, 3))
    return named(d, x, d.ints(x.ndim, 0, 3))


@recipe("DepthToSpace SpaceToDepth")
def blocks(d):
    block, shape = d.randint(1, 3), d.shape(4)
    factors = [1, block**2, 1, 1] if d.operator == "DepthToSpace" else [1, 1, block, block]
    x = d.wild(np.multiply(shape, factors))
    return named(d, x, blocksize=block, mode=d.maybe("DCR", "CRD"))


@recipe("Concat")
def concat(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    pieces = [d.wild(replaced(shape, axis, d.size())) for _ in range(d.randint(1, 4))]
    return named(d, pieces, axis=axis)


@recipe("Split")
def split(d):
    shape, count = d.shape(1), d.randint(1, 4)
    axis, lengths = d.axis(len(shape)), d.ints(count, 0, 4)
    if d.chance():
        x = d.wild(replaced(shape, axis, sum(lengths)))
        return named(d, x, axis=axis, split=lengths, outputs=count)
    size = count * d.size() + (d.randrange(count) if d.opset >= 18 else 0)
    x = d.wild(replaced(shape, axis, size))
    return named(d, x, axis=axis, num_outputs=count, outputs=count)


@recipe("Slice")
def slicing(d):
    x = d.wild(d.shape(1))
    axes = d.axes(x.ndim)
    starts, ends = (
        [d.choice(_FAR) if d.chance(0.3) else d.randint(-6, 6) for _ in axes] for _ in range(2)
    )
    steps = d.maybe([d.choice([1, 2, 3, -1, -1, -2, 99, -99]) for _ in axes])
    return named(d, x, starts=starts, ends=ends, axes=d.maybe(axes), steps=steps)


@recipe("Pad")
def pad(d):
    x = d.wild(d.shape(1))
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    mode = d.maybe("reflect", "edge", "wrap" if d.opset >= 19 else "constant")
    lengths = [x.shape[axis] for axis in axes or range(x.ndim)] * 2
    pads = [d.randint(-(n // 3), max(n - 1, 0) if mode == "reflect" else 4) for n in lengths]
    value = d.maybe(d.tensor([]))
    return named(d, x, pads=pads, mode=mode, axes=axes, value=value, constant_value=value)


@recipe("CenterCropPad")
def centre(d):
    x = d.wild(d.shape(1, least=1))
    axes = d.maybe(d.axes(x.ndim))
    return named(d, x, d.ints(len(axes or x.shape), 1, 7), axes=axes)


@recipe("Trilu")
def triangle(d):
    return named(d, d.wild(d.shape(2)), d.maybe(np.int64(d.randint(-6, 6))), upper=d.flag())


@recipe("EyeLike")
def eye(d):
    return named(d, d.tensor(d.shape(2, 2)), k=d.maybe(d.randint(-6, 6)), dtype=d.maybe(1, 7))


@recipe("ConstantOfShape")
def constant_of_shape(d):
    return named(d, d.shape(), value=d.maybe(d.wild([1], d.choice(["?", "f2", "f8", "u1", "i8"]))))


@recipe("Range")
def arange(d):
    start, limit, delta = (d.tensor([]) for _ in range(3))
    return named(d, start, limit * 5, delta if abs(delta) > 0.1 else delta + 1)


@recipe("OneHot")
def one_hot(d):
    depth, shape = d.size(1), d.shape(1, 3)
    indices = d.indices(shape, depth + 2).astype(d.choice(["i8", "i8", "i4", "f4"]))
    values = d.tensor([2], d.choice(["f4", "i8", "i4"]))
    return named(d, indices, np.array(depth, indices.dtype), values, axis=d.axis(len(shape) + 1))


@recipe("Gather")
def gather(d):
    x = d.wild(d.shape(1))
    axis = d.axis(x.ndim)
    shape = d.shape(0, 2) if x.shape[axis] else [0]
    return named(d, x, d.indices(shape, x.shape[axis], d.choice(["i4", "i8"])), axis=axis)


@recipe("GatherElements")
def gather_elements(d):
    x = d.wild(d.shape(1, least=1))
    axis = d.axis(x.ndim)
    shape = replaced([d.choice([n, d.randint(1, n)]) for n in x.shape], axis, d.size())
    return named(d, x, d.indices(shape, x.shape[axis], d.choice(["i4", "i8"])), axis=axis)


def reduction(d):
    return d.maybe("add", "mul", *["max", "min"] * (d.opset >= 18))


@recipe("Scatter ScatterElements")
def scatter_elements(d):
    x = d.tensor(d.shape(1, least=1))
    axis = d.axis(x.ndim)
    shape = [d.choice([n, d.randint(0, n)]) for n in x.shape]
    inputs = x, d.indices(shape, x.shape[axis]), d.tensor(shape)
    return named(d, *inputs, axis=axis, reduction=reduction(d))


@recipe("GatherND")
def gather_nd(d):
    x = d.wild(d.shape(1, least=1))
    batch = d.randrange(x.ndim) if d.opset >= 12 else 0
    outer, depth = [*x.shape[:batch], *d.shape(0, 2)], d.randint(batch + 1, x.ndim)
    indices = np.stack([d.indices(outer, size) for size in x.shape[batch:depth]], -1)
    return named(d, x, indices, batch_dims=batch)


@recipe("ScatterND")
def scatter_nd(d):
    x = d.tensor(d.shape(1, least=1))
    depth = d.randint(1, x.ndim)
    places = list(np.ndindex(x.shape[:depth]))
    indices = np.array(d.sample(places, min(d.size(), len(places))), np.int64).reshape(-1, depth)
    updates = d.tensor([len(indices), *x.shape[depth:]])
    return named(d, x, indices, updates, reduction=reduction(d))


@recipe("Compress")
def compress(d):
    x = d.wild(d.shape(1))
    axis = d.maybe(d.axis(x.ndim))
    length = d.randint(0, x.size if axis is None else x.shape[axis])
    return named(d, x, d.tensor([length], "?"), axis=axis)


@recipe("ReverseSequence")
def reverse_sequence(d):
    x, time = d.wild(d.shape(2)), d.randrange(2)
    lengths = d.ints(x.shape[1 - time], 0, x.shape[time])
    return named(d, x, lengths, time_axis=time, batch_axis=1 - time)
