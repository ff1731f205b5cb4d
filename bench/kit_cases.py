"""What the kit checks, from one kernel to whole models. Each is written once, over `f`.

`f` is `dlcomp.ops` when the kit is prepared, and PyTorch when it runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

_PERIOD = 4099
"""Weights repeat a seeded table of this prime length, so that a model compresses 100-fold."""


class Weights:
    """The same arrays, in the same order, wherever they are made."""

    def __init__(self, dtype: str, convert: Callable[[Any], Any]) -> None:
        self.dtype, self.convert = dtype, convert
        self.made: dict[object, Any] = {}

    def __call__(self, name: object, *shape: int, terms: float = 400) -> Any:
        """`terms` is how many of them a sum has."""
        if name not in self.made:
            table = np.random.default_rng(len(self.made)).uniform(-1, 1, _PERIOD)
            values = ((table - table.mean()) * math.sqrt(3 / terms)).astype(self.dtype)
            self.made[name] = self.convert(np.resize(values, shape))
        return self.made[name]


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    """Of `f`, the weights and the inputs."""
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    is_tuned: bool = True
    vocabulary: int = 0
    """If there is one, the input is of token ids."""
    blas: str | None = None

    def inputs(self) -> list[Any]:
        random = np.random.default_rng(0)
        if self.vocabulary:
            return [random.integers(0, self.vocabulary, shape) for shape in self.shapes]
        return [random.standard_normal(x, np.float32).astype(self.dtype) for x in self.shapes]


def _conv(
    f: Any, w: Weights, x: Any, name: object, features: int, side: int, stride: int = 1
) -> Any:
    shape = features, x.shape[1], side, side
    filters = w((name, "w"), *shape, terms=math.prod(shape[1:]))
    return f.conv2d(x, filters, w((name, "b"), features), stride=stride, padding=side // 2)


def _dense(w: Weights, x: Any, name: object, width: int) -> Any:
    return x @ w((name, "w"), x.shape[-1], width, terms=x.shape[-1]) + w((name, "b"), width)


def _added_rows(f: Any, w: Weights, ids: Any, *, rows: int) -> Any:
    return f.scatter(w("table", rows, 64), ids, w("updates", ids.shape[0], 64), "sum")


def resnet(f: Any, w: Weights, x: Any, *, width: int, depths: list[int]) -> Any:
    """With its batch norms folded."""
    x = f.max_pool(f.relu(_conv(f, w, x, "stem", width, 7, 2)), 3, 2, 1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            inner, stride = width << stage, 2 if stage and not block else 1
            y = f.relu(_conv(f, w, x, (stage, block, 0), inner, 1))
            y = f.relu(_conv(f, w, y, (stage, block, 1), inner, 3, stride))
            skip = x if block else _conv(f, w, x, (stage, "skip"), 4 * inner, 1, stride)
            x = f.relu(_conv(f, w, y, (stage, block, 2), 4 * inner, 1) + skip)
    return _dense(w, x.mean((2, 3)), "classes", 1000)


def bert(f: Any, w: Weights, ids: Any, *, words: int, heads: int, head: int, layers: int) -> Any:
    (batch, tokens), width = ids.shape, heads * head

    def norm(x: Any, name: object) -> Any:
        return f.layer_norm(x, 1 + w((name, "scale"), width), w((name, "shift"), width))

    x = norm(f.embedding(w("words", words, width), ids) + w("places", tokens, width), "first")
    for n in range(layers):
        parts = (_dense(w, x, (n, role), width) for role in "qkv")
        mixed = f.attention(*(y.reshape(batch, tokens, heads, head).swapaxes(1, 2) for y in parts))
        x = norm(x + _dense(w, mixed.swapaxes(1, 2).reshape(x.shape), (n, "o"), width), (n, 0))
        hidden = f.gelu(_dense(w, x, (n, "up"), 4 * width))
        x = norm(x + _dense(w, hidden, (n, "down"), width), (n, 1))
    return x


def cases(is_small: bool) -> dict[str, Case]:
    """The simplest come first."""
    side, channels, image, heads, tokens = (
        (40, 8, 10, 2, 24) if is_small else (4096, 128, 56, 12, 512)
    )
    found = {
        "elementwise": Case(
            lambda f, _, x, y: f.relu(x * y + 1), [(side, side)] * 2, is_tuned=False
        ),
        "softmax": Case(lambda f, _, x: f.softmax(x, -1), [(side, side)]),
        "layer-norm": Case(lambda f, _, x: f.layer_norm(x), [(side, side)], is_tuned=False),
    }
    for dtype in ("float32", "float16"):
        found |= {
            f"matmul-{dtype}": Case(lambda f, _, a, b: a @ b, [(side, side)] * 2, dtype),
            f"conv-{dtype}": Case(
                partial(_conv, name=0, features=channels, side=3),
                [(heads, channels, image, image)],
                dtype,
            ),
            f"attention-{dtype}": Case(
                lambda f, _, q, k, v: f.attention(q, k, v), [(2, heads, tokens, 64)] * 3, dtype
            ),
        }
    found["attention-causal"] = replace(
        found["attention-float16"],
        function=lambda f, _, q, k, v: f.attention(q, k, v, causal=True),
        shapes=[(2, heads, max(4 * tokens, 256), 64)] * 3,
    )
    row, untuned = (8, 8 * side), partial(Case, is_tuned=False)
    found |= {
        "cumsum": untuned(lambda f, _, x: f.cumsum(x, 1), [row]),
        "sort": untuned(lambda f, _, x: f.sort(x), [row]),
        "scatter": untuned(partial(_added_rows, rows=side), [(8 * side,)], vocabulary=side),
    }
    found["matmul-cublas"] = replace(found["matmul-float32"], is_tuned=False, blas="cublas")
    if is_small:
        network, images = partial(resnet, width=4, depths=[1]), (1, 3, 16, 16)
        encoder, ids = partial(bert, words=50, heads=2, head=8, layers=1), (1, 16)
    else:
        network, images = partial(resnet, width=64, depths=[3, 4, 6, 3]), (8, 3, 224, 224)
        encoder, ids = partial(bert, words=30522, heads=12, head=64, layers=12), (8, 128)
    found["resnet50"] = Case(network, [images])
    return found | {"bert": Case(encoder, [ids], vocabulary=encoder.keywords["words"])}
