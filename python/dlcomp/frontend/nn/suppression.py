"""Non-maximum suppression of boxes."""

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size
from dlcomp.frontend.nn import arrays


def greedy_suppression(
    low: Tensor, high: Tensor, scores: Tensor, candidates: Tensor, most: Size, most_overlap: Tensor
) -> Tensor:
    """The row-major positions in `scores` of the boxes that stay: by class, and the best first.

    The corners are [batch, boxes, 2], and `scores` and `candidates` [batch, classes, boxes].
    """
    count = scores.shape[2]

    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = build.maximum(high - low, 0)
        return arrays.entry(sides, -1, 0) * arrays.entry(sides, -1, 1)

    def pick_best(turn: Tensor, alive: Tensor, turns: Tensor) -> list[Tensor]:
        """For all classes at once."""
        top = build.reduce(build.select(alive, scores, -np.inf), "max", [2], keepdims=True)
        is_top, index = arrays.all_of(alive, build.equal(scores, top)), arrays.arange(count)
        best = build.reduce(build.select(is_top, index, count), "min", [2], keepdims=True)
        own = [
            arrays.take_each(corner, build.minimum(best, count - 1), 1) for corner in (low, high)
        ]
        other = [build.unsqueeze(corner, [1]) for corner in (low, high)]
        shared = area(build.maximum(own[0], other[0]), build.minimum(own[1], other[1]))
        share = shared / (area(*own) + area(*other) - shared)
        overlaps = build.less(most_overlap, build.cast(share, most_overlap.dtype))
        is_best = build.equal(index, best)
        dropped = build.bitwise_or(overlaps, is_best)
        return [arrays.all_of(alive, build.invert(dropped)), build.select(is_best, turn, turns)]

    initial = [candidates, build.full(scores.shape, -1, INT64)]
    _, turns = control.iterate(
        most, pick_best, initial, lambda alive, _: build.reduce(alive, "max", None)
    )
    picked = arrays.true_positions(build.less_equal(0, turns))
    order = build.argsort(picked / count * count + arrays.take(arrays.flatten(turns), picked))
    return arrays.take(picked, order)
