"""Steps that rearrange elements."""

from random_graphs.draft import I64, ONE, per_run, require, volume


def permuted(draft, x, perm):
    return draft.op("Transpose", x, shape=[x.shape[i] for i in perm], rounds=False, perm=perm)


def transpose(draft, x):
    require(x.rank > 1)
    return permuted(draft, x, draft.random.sample(range(x.rank), x.rank))


def reshaped(draft, x, shape):
    """Dynamic sizes are read from `x` as exporters do, and one of them may be left to infer."""
    shape = [per_run(int, size) for size in shape]
    entries, may_infer = [], min(volume(shape)) > 0
    for size in shape:
        if size.is_fixed:
            entries.append(draft.ints([size[0]]))
        elif size in x.shape:
            sizes = draft.op("Shape", x, shape=[x.rank], dtype=I64)
            entries.append(draft.op("Gather", sizes, [x.shape.index(size)], shape=[1]))
        else:
            require(may_infer)
            may_infer = False
            entries.append(draft.ints([-1]))
    if all(size.is_fixed for size in shape):
        target = draft.ints([size[0] for size in shape])
    else:
        target = draft.op("Concat", *entries, shape=[len(shape)], axis=0)
    allowzero = int(min(volume(shape)) == 0)
    return draft.op("Reshape", x, target, shape=shape, rounds=False, allowzero=allowzero)


def reshape(draft, x):
    at = draft.axis(x)
    if draft.chance(0.5):
        end = draft.random.randint(at + 1, x.rank)
        return reshaped(draft, x, [*x.shape[:at], volume(x.shape[at:end]), *x.shape[end:]])
    factor = draft.pick(*(f for f in range(1, 17) if all(n % f == 0 for n in x.shape[at])))
    parts = draft.random.sample([factor, per_run(lambda n: n // factor, x.shape[at])], 2)
    return reshaped(draft, x, [*x.shape[:at], *parts, *x.shape[at + 1 :]])


def expand(draft, x):
    at, count = draft.random.randint(0, x.rank), draft.pick(1, 2, 3)
    shape = [*x.shape[:at], ONE, *x.shape[at:]]
    x = draft.op("Unsqueeze", x, draft.ints([at]), shape=shape, rounds=False)
    target = draft.ints([count] + [1] * (x.rank - at - 1))
    return draft.op("Expand", x, target, shape=x.resized(at, count), rounds=False)


def expand_by_input(draft, x):
    """As constant queries are repeated for each image of a batch."""
    at, count = draft.random.randint(0, x.rank), draft.extent(1, 2, 3, 7, 20)
    shape = [*x.shape[:at], ONE, *x.shape[at:]]
    x = draft.op("Unsqueeze", x, draft.ints([at]), shape=shape, rounds=False)
    counted = draft.input([count, *[1] * (x.rank - at - 1)], x.dtype)
    target = draft.op("Shape", counted, shape=[counted.rank], dtype=I64)
    return draft.op("Expand", x, target, shape=x.resized(at, count), rounds=False)


def tile(draft, x):
    at = draft.axis(x)
    repeats = draft.ints([1 + (axis == at) for axis in range(x.rank)])
    shape = x.resized(at, per_run(lambda n: 2 * n, x.shape[at]))
    return draft.op("Tile", x, repeats, shape=shape, rounds=False)


def take_slice(draft, x):
    at, step = draft.axis(x), draft.pick(1, 1, 1, 2, 3, -1, -2)
    start = draft.pick(0, 0, 1, 2, -2, x.shape[at][0] // 2) if step > 0 else draft.pick(-1, 1000)
    end = draft.pick(1000, 1000, -1, 3, 16) if step > 0 else draft.pick(-1000, 0)
    count = per_run(lambda n: len(range(n)[start:end:step]), x.shape[at])
    require(min(count) > 0 or draft.chance(0.2))
    limits = (draft.ints([entry]) for entry in (start, end, at, step))
    return draft.op("Slice", x, *limits, shape=x.resized(at, count), rounds=False)


def pad(draft, x):
    require(x.rank > 0 and min(volume(x.shape)) > 0)
    mode, axes = draft.pick(*["constant"] * 4, "edge", "reflect"), {draft.axis(x), x.rank - 1}
    amounts = [0, 1, 1, 2] + [-1] * (mode == "constant")
    pads = [draft.pick(*amounts) * (axis in axes) for axis in 2 * [*range(x.rank)]]
    shape = []
    for size, low, high in zip(x.shape, pads, pads[x.rank :]):
        require(min(size) > (max(low, high) if mode == "reflect" else -min(low, 0) - min(high, 0)))
        shape.append(per_run(lambda n, added: n + added, size, low + high))
    value = draft.pick(None, 0, 2) if mode == "constant" else None
    return draft.op("Pad", x, draft.ints(pads), value, shape=shape, rounds=False, mode=mode)


def concat(draft, x):
    at, pieces = draft.axis(x), [x]
    frame = x.dtype, x.rank, x.resized(at, 0)
    fitting = [y for y in draft.values if (y.dtype, y.rank, y.resized(at, 0)) == frame]
    for _ in range(draft.pick(1, 1, 2)):
        if draft.chance(0.6):
            pieces.append(draft.pick(x, *fitting))
        else:
            pieces.append(draft.input(x.resized(at, draft.extent(0, 1, 3, 16, 32)), x.dtype))
    draft.random.shuffle(pieces)
    total = per_run(lambda *sizes: sum(sizes), *(piece.shape[at] for piece in pieces))
    return draft.op("Concat", *pieces, shape=x.resized(at, total), rounds=False, axis=at)


def split(draft, x):
    at = draft.axis(x)
    require((size := x.shape[at].fixed) > 1)
    first = draft.pick(1, size // 2, size // 2)
    parts = [draft.like(x, shape=x.resized(at, count)) for count in (first, size - first)]
    draft.node("Split", [x, draft.ints([first, size - first])], parts, axis=at)
    draft.values.append(parts[0])
    return parts[1]


def gather(draft, x):
    at = draft.axis(x)
    require(min(x.shape[at]) > 0)
    shape = draft.pick((), (1,), (3,), (2, 2), (17,))
    if draft.chance(0.5):
        indices = draft.ints(draft.numbers.integers(-min(x.shape[at]), min(x.shape[at]), shape))
    else:
        indices = draft.input(
            shape, I64, [draft.numbers.integers(-n, n, shape) for n in x.shape[at]]
        )
    result = (*x.shape[:at], *shape, *x.shape[at + 1 :])
    return draft.op("Gather", x, indices, shape=result, rounds=False, axis=at)


def scatter(draft, x):
    """`x` stays in the pool of values, so it must not be updated in place."""
    require(x.rank > 0 and min(x.shape[0]) > 0)
    rows = draft.random.sample(range(min(x.shape[0])), min(2, *x.shape[0]))
    updates = draft.weights(x.resized(0, len(rows)), x.dtype)
    return draft.op("ScatterND", x, draft.ints([[row] for row in rows]), updates, rounds=False)


def upsample(draft, x):
    require(x.rank == 4 and x.dtype == "float32" and min(volume(x.shape)) > 0)
    shape = (*x.shape[:2], *(per_run(lambda n: 2 * n, size) for size in x.shape[2:]))
    return draft.op("Resize", x, None, [1, 1, 2, 2], shape=shape, rounds=False, mode="nearest")


STEPS = {
    transpose: 6,
    reshape: 5,
    expand: 1,
    expand_by_input: 1,
    tile: 1,
    take_slice: 3,
    pad: 3,
    concat: 3,
    split: 1,
    gather: 2,
    scatter: 1,
    upsample: 1,
}
