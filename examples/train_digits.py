"""Trains a small CNN on scikit-learn's 8x8 images of digits, with Adam.

pip install scikit-learn
python examples/train_digits.py
"""

import math
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import dlcomp
from dlcomp import ops

EPOCHS, BATCH, RATE = 30, 64, 0.005
Parameters = dict[str, Any]


def initial(random: np.random.Generator) -> Parameters:
    def weights(*shape: int, inputs: int) -> Any:
        return random.normal(0, math.sqrt(2 / inputs), shape).astype(np.float32)

    return {
        "w1": weights(16, 1, 3, 3, inputs=9),
        "w2": weights(32, 16, 3, 3, inputs=16 * 9),
        "w3": weights(512, 10, inputs=512),
        **{name: np.zeros(n, np.float32) for name, n in (("b1", 16), ("b2", 32), ("b3", 10))},
    }


@dlcomp.jit
def logits(p: Parameters, x: Any) -> Any:
    x = ops.relu(ops.conv(x, p["w1"], p["b1"], padding=1))
    x = ops.max_pool(ops.relu(ops.conv(x, p["w2"], p["b2"], padding=1)), 2)
    return x.reshape(x.shape[0], -1) @ p["w3"] + p["b3"]


@dlcomp.jit(state="state", dynamic={"images": {0: "batch"}, "labels": {0: "batch"}})
def train_step(state: tuple[Any, ...], images: Any, labels: Any) -> Any:
    """The forward pass, the backward pass and the update in place, in one compiled call."""
    step, p, means, squares = state
    loss, gradients = dlcomp.value_and_grad(lambda p: ops.cross_entropy(logits(p, images), labels))(
        p
    )
    means = ops.tree_map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
    squares = ops.tree_map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
    rate = (RATE * ops.sqrt(1 - 0.999**step) / (1 - 0.9**step)).astype(np.float32)
    p = ops.tree_map(lambda w, m, v: w - rate * m / (ops.sqrt(v) + 1e-8), p, means, squares)
    return (step + 1, p, means, squares), loss


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    images, held_out, labels, answers = train_test_split(images, digits, random_state=0)
    random = np.random.default_rng(0)
    parameters = initial(random)
    means, squares = (ops.tree_map(np.zeros_like, parameters) for _ in range(2))
    state = (np.array(1), parameters, means, squares)
    for epoch in range(1, EPOCHS + 1):
        order = random.permutation(len(images))
        for batch in np.array_split(order, math.ceil(len(order) / BATCH)):
            _, loss = train_step(state, images[batch], labels[batch])
        if epoch % 5 == 0:
            print(f"epoch {epoch}: loss {loss:.4f}")
    accuracy = np.mean(logits(parameters, held_out).argmax(1) == answers)
    print(f"accuracy on {len(answers)} held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
