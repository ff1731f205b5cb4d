"""Losses, and the gradient and the optimisers of the training domain."""

from collections.abc import Callable, Sequence
from typing import Literal

from dlcomp.dialects import build
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.dialects.dtypes import BOOL, INT64
from dlcomp.dialects.tensor import Tensor
from dlcomp.errors import DlcompError
from dlcomp.frontend import arrays
from dlcomp.frontend.arrays import expect_shape
from dlcomp.frontend.onnx.operators.activations import log_softmax
from dlcomp.frontend.onnx.registry import Node, Strings, importer
from dlcomp.frontend.precision import in_working_type, widen
from dlcomp.passes.autodiff.backward import gradients

TRAINING = "ai.onnx.preview.training"
Reduction = Literal["none", "sum", "mean"]


@importer("NegativeLogLikelihoodLoss", since=12)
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


@importer("SoftmaxCrossEntropyLoss", since=12)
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


@importer("Gradient", domain=TRAINING)
def gradient(
    *inputs: Tensor, xs: Strings, y: str, zs: Strings = (), node: Node
) -> list[Tensor | None]:
    """The graph is evaluated anew from `inputs`, which stand for `xs` and then `zs`."""
    if len(inputs) != len(xs + zs) or len(set(xs + zs)) < len(inputs):
        raise DlcompError(f"it has {len(inputs)} inputs, for the names {', '.join(xs + zs)}")
    sources = {
        name: Watch(x).build() for n, (name, x) in enumerate(zip(xs, inputs)) if node.wants(n)
    }
    if not isinstance(result := node.evaluate(y, dict(zip(xs + zs, inputs)) | sources), Tensor):
        raise DlcompError(f"'{y}' must be a tensor")
    found = dict(zip(sources, gradients(result, [*sources.values()])))
    return [found.get(name) for name in xs]


@importer("Adagrad", domain=TRAINING)
def adagrad(
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    def update(r: Tensor, t: Tensor, x: Tensor, g: Tensor, h: Tensor) -> list[Tensor]:
        g += norm_coefficient * x
        h += g * g
        return [x - r / (1 + t * decay_factor) * g / (build.sqrt(h) + epsilon), h]

    return _update_each(update, rate, steps, tensors, roles=3)


@importer("Momentum", domain=TRAINING)
def momentum(
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> list[Tensor]:
    def update(r: Tensor, t: Tensor, x: Tensor, g: Tensor, v: Tensor) -> list[Tensor]:
        g += norm_coefficient * x
        v = alpha * v + build.select(build.less(0, t), beta * g, g)
        return [x - r * (v if mode == "standard" else g + alpha * v), v]

    return _update_each(update, rate, steps, tensors, roles=3)


@importer("Adam", domain=TRAINING)
def adam(
    rate: Tensor,
    steps: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    def update(r: Tensor, t: Tensor, x: Tensor, g: Tensor, v: Tensor, h: Tensor) -> list[Tensor]:
        g += norm_coefficient * x
        v, h = alpha * v + (1 - alpha) * g, beta * h + (1 - beta) * g * g
        correction = build.sqrt(1 - build.power(beta, t)) / (1 - build.power(alpha, t))
        r = build.select(build.less(0, t), r * correction, r)
        return [(1 - norm_coefficient_post) * (x - r * v / (build.sqrt(h) + epsilon)), v, h]

    return _update_each(update, rate, steps, tensors, roles=4)


def _update_each(
    update: Callable[..., list[Tensor]],
    rate: Tensor,
    steps: Tensor,
    tensors: Sequence[Tensor],
    roles: int,
) -> list[Tensor]:
    """`tensors` are all the parameters, then all their gradients, and so on; so are the results."""
    count, surplus = divmod(len(tensors), roles)
    if surplus:
        raise DlcompError(f"it needs {roles} inputs for each parameter, but has {len(tensors)}")
    results = [
        update(
            *(build.cast(build.reshape(s, ()), x.dtype) for s in (rate, steps)), *tensors[i::count]
        )
        for i, x in enumerate(tensors[:count])
    ]
    return [result for role in zip(*results) for result in role]
