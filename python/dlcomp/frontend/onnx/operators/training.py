"""The gradient and the optimisers of the training domain."""

from collections.abc import Callable, Sequence
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.registry import Node, Strings, importer
from dlcomp.passes.autodiff.backward import gradients

TRAINING = "ai.onnx.preview.training"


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
