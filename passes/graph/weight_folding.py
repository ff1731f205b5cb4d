"""Weight folding: moves constant scales, such as batch norm's, into the weights next to them.

    (x @ w + b) * s + t    =>    x @ (w * s) + (b * s + t)

The constants must show that this is as accurate as the written order. Trained weights do: each of
their products is rounded anyway. Weights such as 1 and -1 do not, since their sums can be exact.
A constant that is not finite, or that would overflow or vanish, also stops the fold.
"""

import string
from dataclasses import replace

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Op, Tensor, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Add, Binary, Div, Mul, Sub
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, Pad
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.graph.constant_folding import FREE_GROWTH
from dlcomp.passes.infra.matching import either_way, is_splat, only_user, sole_producer
from dlcomp.passes.infra.numerics import Liberty, Numerics
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_SHORT_BITS = 12
"""A weight of so few significant bits may well have exact products."""
_MOST_SHORT_WEIGHTS = 1 / 256
_GREATEST_SCALE = 2**10
"""Terms that cancel in a sum grow by its scale, and must not overflow for that."""
_MOST_CANCELLATION = 2**16
"""A bias that is taken back this exactly is there for the rounding that it causes."""

absorption = Patterns("dlgraph", needs=Liberty.GUARDED)


@register_pass("fold-into-weights")
def fold_into_weights(root: ir.Operation) -> None:
    """Folds scales into constant weights, and merges the biases after them."""
    absorption.apply(root)


def _stored(tensor: Tensor) -> Array | None:
    """A finite constant, at the tensor's rank but before it is broadcast."""
    repeat = producer(tensor, Broadcast)
    literal = producer(repeat.input if repeat else tensor, Literal)
    # Narrow floats overflow too soon for the order of operations not to matter.
    if literal is None or tensor.dtype not in (dtypes.FLOAT32, np.float64):
        return None
    value: Array = literal.evaluate()
    value = value.reshape((1,) * (tensor.rank - value.ndim) + value.shape)
    return value if np.isfinite(value).all() else None


def _with_constant(op: Binary) -> tuple[Tensor, Array] | None:
    """`x` and `c`, if `op` is `x op c`. What is subtracted comes negated."""
    for x, other in either_way(op):
        if (constant := _stored(other)) is not None:
            return x, -constant if isinstance(op, Sub) else constant
    return None


def _biased_contraction(tensor: Tensor) -> tuple[Conv | Contract, Array | None] | None:
    """The contraction and the bias that `tensor` is the sum of, if nothing else uses either."""
    op, bias = sole_producer(tensor, Op), None
    if isinstance(op, Add | Sub) and (found := _with_constant(op)):
        op, bias = sole_producer(found[0], Op), found[1]
    return (op, bias) if isinstance(op, Conv | Contract) else None


def _plus(tensor: Tensor, bias: Array) -> Tensor:
    return Add(tensor, Broadcast(build.constant(bias), tensor.shape).build()).build()


def _stays_small(left: Array, right: Array) -> bool:
    return np.broadcast(left, right).size <= max(left.size, right.size)


def _scaled(value: Array, scale: Array, op: Mul | Div) -> Array | None:
    """None if an element would overflow, or lose precision by underflow."""
    with np.errstate(all="ignore"):
        result = np.asarray(op.evaluate(value, scale))
    magnitude = np.abs(result)
    vanishes = magnitude < np.finfo(value.dtype).tiny
    if vanishes.any() and (vanishes & (magnitude < np.abs(value)) & (scale != 0)).any():
        return None
    return result if np.isfinite(magnitude).all() else None


def _may_regroup(op: Op) -> bool:
    return Numerics.of(op.operation).allows(Liberty.REGROUPING)


def _is_short(value: Array, bits: int) -> Array:
    spare = np.finfo(value.dtype).nmant + 1 - bits
    return np.asarray(value.view(f"u{value.itemsize}") & (2**spare - 1) == 0)


def is_like_trained(weights: Array) -> bool:
    short = np.count_nonzero(weights[_is_short(weights, _SHORT_BITS)])
    return bool(short < _MOST_SHORT_WEIGHTS * np.count_nonzero(weights))


def _rounds_anyway(contraction: Conv | Contract) -> bool:
    """Whether its terms are rounded whatever the data, so that one more rounding costs no digit."""
    return any(is_like_trained(x) for x in map(_stored, contraction.inputs) if x is not None)


def _can_scale(contraction: Conv | Contract, scale: Array) -> bool:
    return (
        _may_regroup(contraction) or bool(_is_short(scale, 1).all()) or _rounds_anyway(contraction)
    )


def labels_of(contraction: Conv | Contract) -> tuple[str, str, str]:
    """As an equation would name the axes. The channels within a group are not the input's."""
    if isinstance(contraction, Contract):
        return contraction.labels()
    rank = contraction.input.rank - 2
    space, taps = string.ascii_uppercase[:rank], string.ascii_uppercase[::-1][:rank]
    return (
        f"nc{space}",
        f"f{'c' if contraction.groups == 1 else 'd'}{taps}",
        f"nf{'s' * len(space)}",
    )


def _scaled_weights(
    weights: Tensor, own: str, scale: Array, labels: str, op: Mul | Div
) -> Tensor | None:
    """If `weights` is a constant that has each axis along which `scale` varies."""
    varying = [label for label, size in zip(labels, scale.shape, strict=True) if size != 1]
    if not producer(weights, Literal) or any(own.count(label) != 1 for label in varying):
        return None
    # Shared weights would have to be held twice.
    is_cheap = only_user(weights.value) or sizes.at_most(sizes.product(weights.shape), FREE_GROWTH)
    if not is_cheap or len(set(varying)) < len(varying) or (value := _stored(weights)) is None:
        return None
    shape = [size if label in varying else 1 for label, size in zip(own, value.shape, strict=True)]
    aligned = scale.squeeze().transpose(np.argsort([own.index(label) for label in varying]))
    scaled = _scaled(value, aligned.reshape(shape), op)
    return None if scaled is None else build.constant(scaled)


def with_operands(contraction: Conv | Contract, changed: dict[int, Tensor]) -> Tensor:
    operands = (changed.get(side, operand) for side, operand in enumerate(contraction.inputs))
    return contraction.mapped(lambda _: next(operands)).build()


@absorption.pattern
def scale_weights(op: Mul | Div) -> Tensor | None:
    """(x·w + b) * s = x·(w * s) + b * s"""
    if not (found := _with_constant(op)) or not (parts := _biased_contraction(found[0])):
        return None
    scale, (contraction, bias) = found[1], parts
    growth = _scaled(np.ones_like(scale), np.abs(scale), op)
    is_moderate = growth is not None and growth.max(initial=0) <= _GREATEST_SCALE
    if not (is_moderate or _may_regroup(op)) or not _can_scale(contraction, scale):
        return None
    if bias is not None and (
        not _stays_small(bias, scale) or (bias := _scaled(bias, scale, op)) is None
    ):
        return None
    labels = labels_of(contraction)
    for side in (1, 0) if isinstance(contraction, Contract) else (1,):
        if scaled := _scaled_weights(contraction.inputs[side], labels[side], scale, labels[2], op):
            result = with_operands(contraction, {side: scaled})
            return result if bias is None else _plus(result, bias)
    return None


@absorption.pattern
def scale_weights_instead_of_input(contraction: Conv | Contract) -> Tensor | None:
    """(x * s)·w = x·(s * w), also through a padding of zeros"""
    (operand, weights), (labels, own, _) = contraction.inputs, labels_of(contraction)
    pad = sole_producer(operand, Pad)
    op = sole_producer(pad.input if pad else operand, Op)
    if not isinstance(op, Mul | Div) or not (found := _with_constant(op)):
        return None
    x, scale = found
    if not _can_scale(contraction, scale):
        return None
    if pad:
        amounts = zip(scale.shape, pad.low, pad.high, pad.interior, strict=True)
        if not is_splat(pad.value, 0) or any(n != 1 and rest != [0] * 3 for n, *rest in amounts):
            return None
        x = replace(pad, input=x).build()
    scaled = _scaled_weights(weights, own, scale, labels, op)
    return scaled and with_operands(contraction, {0: x, 1: scaled})


@absorption.pattern
def merge_biases(op: Add | Sub) -> Tensor | None:
    """(x·w + b) + c = x·w + (b + c)"""
    if not (found := _with_constant(op)) or not (parts := _biased_contraction(found[0])):
        return None
    contraction, bias = parts
    if bias is None or not _stays_small(bias, found[1]):
        return None
    with np.errstate(over="ignore"):
        total = np.asarray(bias + found[1])
    cancels = (np.abs(total) < np.abs(bias) / _MOST_CANCELLATION).any()
    is_safe = _may_regroup(op) or (not cancels and _rounds_anyway(contraction))
    return _plus(contraction.result, total) if is_safe and np.isfinite(total).all() else None
