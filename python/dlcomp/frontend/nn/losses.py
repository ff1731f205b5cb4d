"""Classification losses. The classes are along axis 1."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.activations import log_softmax
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.nn.precision import in_working_type, widen

Reduction = Literal["none", "sum", "mean"]


@in_working_type
def negative_log_likelihood_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    batch, classes, *space = x.shape
    target = build.cast(expect_shape(target, "the labels", batch, *space), INT64)
    ignored = (
        build.scalar(False, BOOL) if ignore_index is None else build.equal(target, ignore_index)
    )
    labels = arrays.check_within(build.select(ignored, 0, target), "the labels", 0, classes - 1)
    weight = build.full([classes], 1, x.dtype) if weight is None else weight
    weights = build.select(
        ignored, 0, arrays.take(expect_shape(weight, "the weights", classes), labels)
    )
    chosen = arrays.take_each(arrays.move_axis(x, 1, -1), labels, labels.rank)
    losses = build.select(ignored, 0, -chosen * weights)
    if reduction == "none":
        return losses
    total = build.reduce(losses, "sum", None)
    return total if reduction == "sum" else total / build.reduce(weights, "sum", None)


def softmax_cross_entropy_loss(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> tuple[Tensor, Tensor]:
    log_prob = log_softmax(widen(scores), axis=1)
    loss = negative_log_likelihood_loss(
        log_prob, labels, weights, ignore_index=ignore_index, reduction=reduction
    )
    return build.cast(loss, scores.dtype), build.cast(log_prob, scores.dtype)
