"""Recognises contractions, convolutions and poolings by how their operands are indexed.

sum over k of a[m, k] * b[k, n]                   =>  contract
sum over c, r of x[n, 2 * p + r, c] * w[r, c, f]  =>  conv
max over r of x[n, 2 * p + r, c]                  =>  window
"""

import string
from collections.abc import Sequence

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import Reshape
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.mlir.indexing import Index, Indexed, Loops, plain

Slide = tuple[int, int, int, int]
"""The loop over a window's positions and its stride, and that over its taps and its dilation."""


def sum_of_products(a: Indexed, b: Indexed, loops: Loops, kept: Sequence[int]) -> Indexed:
    for x, weights in ((a, b), (b, a)):
        if x.windows and not weights.windows and (found := _conv(x, weights, loops, kept)):
            return found
    summed = {*loops.order} - {*kept}
    is_contraction = summed <= {*a.loops} & {*b.loops} and len(loops.order) <= 26
    if not is_contraction or a == b:
        return reduced(loops.apply(build.mul, [a, b]), "sum", loops, kept)
    result = [loop for loop in kept if loop in a.loops + b.loops]
    labels = ["".join(string.ascii_lowercase[x] for x in y) for y in (a.loops, b.loops, result)]
    return Indexed(_contract(labels, *(loops.expanded(x).tensor for x in (a, b))), plain(result))


def _contract(labels: list[str], lhs: Tensor, rhs: Tensor) -> Tensor:
    """`batch_matmul` and TOSA have exactly one batch axis, so producers reshape to that.

    Undoing it lets the weights of a batch of 1 be packed as any, and attention be recognised.
    """
    equation = "{},{}->{}".format
    if not all(labels) or len({x[0] for x in labels}) > 1:
        return build.contract(equation(*labels), lhs, rhs)
    left, right = map(_batch_apart, (lhs, rhs))
    batch = left.shape[: left.rank - lhs.rank + 1]
    if len(batch) > 1 and right.shape == (*batch, *rhs.shape[1:]):
        apart = (string.ascii_uppercase[: len(batch)] + x[1:] for x in labels)
        total = build.contract(equation(*apart), left, right)
        return build.reshape(total, [lhs.shape[0], *total.shape[len(batch) :]])
    if rhs.shape[0] == 1:
        rhs, labels = build.reshape(rhs, rhs.shape[1:]), [labels[0], labels[1][1:], labels[2]]
    return build.contract(equation(*labels), lhs, rhs)


def _batch_apart(x: Tensor) -> Tensor:
    """What `x` was before its leading axes were merged."""
    merge = producer(x, Reshape)
    if merge is None or (count := merge.input.rank - x.rank + 1) < 2:
        return x
    return merge.input if merge.input.shape[count:] == x.shape[1:] else x


def reduced(x: Indexed, kind: str, loops: Loops, kept: Sequence[int]) -> Indexed:
    done = set[int]()
    if x.windows and (slides := _slides(x, loops, kept)):
        positions, strides, taps, dilations = zip(*slides)
        others = [index for index in x.axes if len(index) == 1]
        images = x.merged(*([index] for index in (*others, *x.windows)))
        pooled = build.window(images, kind, [loops.extents[n] for n in taps], strides, dilations)
        x, done = _cropped(Indexed(pooled, (*others, *plain(positions))), loops), {*taps}
    own = [*dict.fromkeys([*x.loops, *(n for n in loops.order if n not in {*kept, *done})])]
    axes = [axis for axis, loop in enumerate(own) if loop not in kept]
    total = build.reduce(loops.filled(x, own), kind, axes)
    return Indexed(total, plain(loop for loop in own if loop in kept))


def _slides(x: Indexed, loops: Loops, kept: Sequence[int]) -> list[Slide] | None:
    found = []
    for index in x.windows:
        position, tap = sorted(index, key=lambda term: term[0] not in kept)
        width = loops.extents[tap[0]]
        if position[0] not in kept or tap[0] in kept or not isinstance(width, int) or width == 0:
            return None
        found.append((*position, *tap))
    return found


def _cropped(x: Indexed, loops: Loops) -> Indexed:
    """The window may fit in more places than the op asks for."""
    tensor, shape = x.tensor, [loops.extents[loop] for loop in x.loops]
    for axis, size in enumerate(shape):
        tensor = build.narrow(tensor, axis, 0, size)
    return Indexed(tensor, x.axes)


def _conv(x: Indexed, weights: Indexed, loops: Loops, kept: Sequence[int]) -> Indexed | None:
    if (slides := _slides(x, loops, kept)) is None:
        return None
    positions, strides, taps, dilations = zip(*slides)

    def axes(in_x: bool, in_weights: bool, is_kept: bool) -> tuple[Index, ...]:
        others = (loop for loop in loops.order if loop not in positions + taps)
        wanted = in_x, in_weights, is_kept
        return plain(n for n in others if (n in x.loops, n in weights.loops, n in kept) == wanted)

    batch, groups = axes(True, False, True), axes(True, True, True)
    channels, features = axes(True, True, False), axes(False, True, True)
    count = sizes.product(loops.extents[loop] for ((loop, _),) in groups)
    named = [*batch, *groups, *channels, *features, *plain(positions + taps)]
    if (
        {*named} != {*plain(loops.order)}
        or {*weights.axes} != {*groups, *channels, *features, *plain(taps)}
        or not isinstance(count, int)
        or count == 0
    ):
        return None
    images = x.merged(batch, groups + channels, *([index] for index in x.windows))
    filters = weights.merged(groups + features, channels, *([index] for index in plain(taps)))
    result = build.conv(images, filters, strides, dilations, count)
    leading = batch + groups + features
    shape = [*(loops.extents[loop] for ((loop, _),) in leading), *result.shape[2:]]
    return _cropped(Indexed(build.reshape(result, shape), leading + plain(positions)), loops)
