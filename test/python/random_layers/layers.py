"""Draws a layer: a function, and operands whose axes are named by letters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.frontend.nn import normalization, pooling
from dlcomp.frontend.nn.attention import attend, window_masks
from dlcomp.frontend.nn.convolution import conv, conv_transpose
from dlcomp.frontend.nn.windows import Geometry, Sliding

PRODUCTS = 200_000_000
ELEMENTS = 3_000_000


@dataclass
class Layer:
    function: Callable
    operands: list[str]
    extents: dict[str, int]
    variable: str
    """The axes that may be dynamic."""
    words: str
    is_smooth: bool = True


def extent(random, most):
    """Each order of magnitude is as likely, and half are round."""
    size = round(math.exp(random.uniform(0, math.log(max(most, 1)))))
    step = random.choice([1, 1, 1, 8, 16, 64])
    return size // step * step or size


def extents_within(random, letters, *limits):
    """Each limit is some letters, and the most that their product may be."""
    found = {}
    for letter in random.sample(letters, len(letters)):
        room = min(
            n / math.prod(found.get(x, 1) for x in own) for own, n in limits if letter in own
        )
        found[letter] = max(extent(random, min(room, 100_000)), extent(random, min(room, 64)))
    return found


def shuffled(random, letters, chance):
    return "".join(random.sample(letters, len(letters))) if random.random() < chance else letters


def spread(x, own, letters):
    """With axes of 1 for the `letters` that it lacks."""
    x = build.transpose(x, [own.index(letter) for letter in letters if letter in own])
    return build.unsqueeze(x, [n for n, letter in enumerate(letters) if letter not in own])


def product(random):
    batch, rows = random.choice(["", "", "", "b", "ab"]), random.choice(["m", "m", "lm", ""])
    summed, columns = random.choice(["k", "k", "k", "jk"]), random.choice(["n", "n", "n", "no"])
    left = shuffled(random, batch + rows + summed, 0.4)
    right = shuffled(random, batch + summed + columns, 0.6)
    result, letters = shuffled(random, batch + rows + columns, 0.2), batch + rows + summed + columns
    limits = [(x, ELEMENTS) for x in (left, right, result)]
    other = random.choice([result, result[-1], result[0]])
    is_half = random.random() < 0.15

    def function(x, w, z):
        w = build.cast(build.cast(w, np.dtype("float16")), FLOAT32) if is_half else w
        return build.contract(f"{left},{right}->{result}", x, w) * spread(z, other, result)

    extents = extents_within(random, letters, (letters, PRODUCTS), *limits)
    return Layer(function, [left, right, other], extents, letters, f"to {result}", not is_half)


def reduction(random):
    letters = "abcd"[: random.randint(1, 4)]
    some = ("".join(x for x in letters if random.random() < 0.6) for _ in range(2))
    operands = [shuffled(random, x, 0.2) for x in (letters, *some)]
    axes = random.sample(range(len(letters)), random.randint(0, len(letters)))
    kind = random.choice(["sum", "sum", "max"])

    def function(*tensors):
        x, y, z = (spread(x, own, letters) for x, own in zip(tensors, operands))
        return build.reduce(y * (x - z), kind, axes) if axes else y * (x - z)

    extents = extents_within(random, letters, (letters, ELEMENTS))
    return Layer(function, operands, extents, letters, f"{kind} over {axes}", kind == "sum")


def norm(random):
    letters = "abcd"[: random.randint(1, 4)]
    axis, own = random.randrange(len(letters)), shuffled(random, letters, 0.2)
    kind = random.choice(["Softmax", "LogSoftmax", "LayerNorm", "RmsNorm"])
    epsilon = [1.0] * kind.endswith("Norm")

    def function(x, scale):
        normalised = getattr(composites, kind)(spread(x, own, letters), axis, *epsilon).build()
        return normalised * spread(scale, letters[axis], letters)

    extents = extents_within(random, letters, (letters, ELEMENTS))
    return Layer(function, [own, letters[axis]], extents, letters, f"{kind} along {axis}")


def attention(random):
    is_causal, is_biased = random.random() < 0.4, random.random() < 0.3
    query, key = random.choice([("bhqf", "bhkf"), ("bqhf", "bkhf")])

    def function(q, k, v, bias):
        q, k, v = spread(q, query, "bhqf"), spread(k, key, "bhkf"), spread(v, key, "bhkf")
        masks = window_masks(q.shape[2], k.shape[2], 0, None, 0) if is_causal else []
        return attend(q, k, v, scale=0.1, masks=masks + [bias] * is_biased).output

    limits = ("bhqk", ELEMENTS), ("bhqkf", PRODUCTS // 4), ("bh", 24), ("f", 256)
    extents = extents_within(random, "bhqkf", *limits, (query, ELEMENTS), (key, ELEMENTS))
    words = f"causal {is_causal}, biased {is_biased}"
    return Layer(function, [query, key, key, "qk"], extents, "bqk", words)


def _image_step(random, rank, channels, extents, letters):
    """A convolution or a pool. Gives its function, its weights' axes, its features and words."""
    width, stride = random.choice([1, 1, 1, 2, 3, 3, 3, 3, 4, 5, 7]), random.choice([1, 1, 1, 2])
    gap = random.choice([1] * 7 + [2])
    geometry = Geometry((stride,) * rank, (gap,) * rank, (width // 2 * gap,) * 2 * rank)
    kind = random.choice(["dense"] * 5 + ["grouped", "depthwise", "depthwise", "back", "pool"])
    groups = channels if kind in ("depthwise", "pool") else 1
    if kind == "grouped":
        groups = random.choice([n for n in range(1, channels + 1) if channels % n == 0])
    features = groups * (1 if groups == channels > 1 else extent(random, 512 // groups))
    own = (channels, features) if kind == "back" else (features, channels // groups)
    extents |= dict(zip(letters, (*own, width)))
    scale = (channels // groups * width**rank) ** -0.5

    def function(x, w):
        if kind == "pool":
            return pooling.average_pool(x, Sliding.over(x, [width] * rank, geometry)) * scale
        if kind == "back":
            return conv_transpose(x, w * scale, None, geometry._replace(padding=()))
        return conv(x, w * scale, None, geometry, groups)

    features = channels if kind == "pool" else features
    return function, letters[:2] + letters[2] * rank, features, f"{kind} {groups} {geometry}"


def image(random):
    space = random.choice(["x", "yx", "yx", "yx", "yx", "zyx"])
    extents = {"c": random.choice([3, extent(random, 512), extent(random, 512)])}
    first, axes, between, words = _image_step(random, len(space), extents["c"], extents, "fdk")
    second, more, last, other_words = _image_step(random, len(space), between, extents, "gel")
    work = sum(math.prod(map(extents.get, x)) for x in (axes, more))
    pixels = min(PRODUCTS / work, ELEMENTS / 4 / max(extents["c"], between, last))
    extents |= extents_within(random, "n" + space, ("n" + space, pixels), ("n", 8))
    join = random.choice([build.tanh, partial(_batch_norm, axes=[0, *range(2, len(space) + 2)])])
    own = "nc" + space if random.random() < 0.8 else f"n{space}c"

    def function(x, w, v):
        return second(join(first(spread(x, own, "nc" + space), w)), v)

    return Layer(function, [own, axes, more], extents, "n" + space, f"{words}; {other_words}")


def _batch_norm(x, axes):
    mean, variance = normalization.batch_statistics(x, axes)
    return normalization.batch_norm(x, variance + 1, variance, mean, variance, epsilon=1.0)


KINDS = [product, product, product, image, image, image, reduction, norm, attention]
