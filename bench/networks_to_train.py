"""Three networks, each with its loss in `dlcomp.ops` and in PyTorch, on the same parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlcomp import ops

Parameters = dict[str, Any]
HEADS = 4


@dataclass(frozen=True)
class Network:
    shapes: dict[str, tuple[int, ...]]
    input: tuple[int, ...]
    classes: int | None
    """Without classes, the target is like the input."""
    loss: Callable[..., Any]
    loss_in_torch: Callable[..., Any]

    def start(self) -> tuple[Parameters, tuple[Any, Any]]:
        """Seeded parameters, and a batch."""
        random = np.random.default_rng(0)

        def normal(*shape: int, scale: float = 1) -> Any:
            return (random.normal(size=shape) * scale).astype(np.float32)

        def drawn(name: str, shape: tuple[int, ...]) -> Any:
            inputs = shape[0] if len(shape) < 3 else math.prod(shape[1:])
            return normal(*shape, scale=inputs**-0.5) + name.startswith("scale")

        parameters = {name: drawn(name, shape) for name, shape in self.shapes.items()}
        labels = random.integers(0, self.classes or 1, self.input[0])
        return parameters, (normal(*self.input), labels if self.classes else normal(*self.input))


def mlp(p: Parameters, x: Any, labels: Any) -> Any:
    x = ops.relu(ops.relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])
    return ops.cross_entropy(x @ p["w3"] + p["b3"], labels)


def mlp_in_torch(p: Parameters, x: Any, labels: Any) -> Any:
    import torch

    x = p["b2"].addmm(p["b1"].addmm(x, p["w1"]).relu(), p["w2"]).relu()
    return torch.nn.functional.cross_entropy(p["b3"].addmm(x, p["w3"]), labels)


def cnn(p: Parameters, x: Any, labels: Any) -> Any:
    """That of examples/train_digits.py."""
    x = ops.relu(ops.conv(x, p["w1"], p["b1"], padding=1))
    x = ops.max_pool(ops.relu(ops.conv(x, p["w2"], p["b2"], padding=1)), 2)
    return ops.cross_entropy(x.reshape(x.shape[0], -1) @ p["w3"] + p["b3"], labels)


def cnn_in_torch(p: Parameters, x: Any, labels: Any) -> Any:
    from torch.nn import functional

    x = functional.conv2d(x, p["w1"], p["b1"], padding=1).relu()
    x = functional.max_pool2d(functional.conv2d(x, p["w2"], p["b2"], padding=1).relu(), 2)
    return functional.cross_entropy(p["b3"].addmm(x.flatten(1), p["w3"]), labels)


def transformer(p: Parameters, x: Any, target: Any) -> Any:
    """One block, with the norms first."""
    batch, tokens, _ = x.shape
    mixed = ops.layer_norm(x, p["scale1"], p["shift1"]) @ p["w1"] + p["b1"]
    q, k, v = mixed.reshape(batch, tokens, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
    x = x + ops.attention(q, k, v).swapaxes(1, 2).reshape(x.shape) @ p["w2"] + p["b2"]
    hidden = ops.gelu(ops.layer_norm(x, p["scale2"], p["shift2"]) @ p["w3"] + p["b3"])
    return ops.mean((x + hidden @ p["w4"] + p["b4"] - target) ** 2)


def transformer_in_torch(p: Parameters, x: Any, target: Any) -> Any:
    from torch.nn import functional

    def linear(x: Any, number: int) -> Any:
        return functional.linear(x, p[f"w{number}"].T, p[f"b{number}"])

    batch, tokens, width = x.shape
    mixed = linear(functional.layer_norm(x, [width], p["scale1"], p["shift1"]), 1)
    q, k, v = mixed.reshape(batch, tokens, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(q, k, v)
    x = x + linear(attended.transpose(1, 2).reshape(x.shape), 2)
    hidden = functional.gelu(linear(functional.layer_norm(x, [width], p["scale2"], p["shift2"]), 3))
    return functional.mse_loss(x + linear(hidden, 4), target)


def _layers(*shapes: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    weights = {f"w{number}": shape for number, shape in enumerate(shapes, 1)}
    return weights | {f"b{name[1:]}": (x[1 if len(x) == 2 else 0],) for name, x in weights.items()}


_NORMS = dict.fromkeys(("scale1", "shift1", "scale2", "shift2"), (256,))
NETWORKS = {
    "mlp": Network(_layers((784, 512), (512, 256), (256, 10)), (128, 784), 10, mlp, mlp_in_torch),
    "cnn": Network(
        _layers((16, 1, 3, 3), (32, 16, 3, 3), (512, 10)), (64, 1, 8, 8), 10, cnn, cnn_in_torch
    ),
    "transformer": Network(
        _layers((256, 768), (256, 256), (256, 1024), (1024, 256)) | _NORMS,
        (8, 128, 256),
        None,
        transformer,
        transformer_in_torch,
    ),
}
