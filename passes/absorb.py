"""Folds constant scales, such as batch norm's, into the weights of the product before them.

The sums are reordered, as they may be anywhere. A constant that is not finite, or that would
overflow or vanish, stops the fold: it decides whether an infinite input gives infinity or NaN.
"""

from dataclasses import replace

import numpy as np
from mlir import ir

from dlcomp.dialects import build, dtypes
from dlcomp.dialects.declare import Op, Trait, producer
from dlcomp.dialects.dlgraph.elementwise import Add, Binary, Div, Mul, Sub
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.tensor import Tensor
from dlcomp.passes.fold import FREE_GROWTH
from dlcomp.passes.matching import only_user, sole_producer
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns

absorption = Patterns("dlgraph")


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
    for x, other in [(op.lhs, op.rhs)] + [(op.rhs, op.lhs)] * op.has(Trait.COMMUTATIVE):
        if (constant := _stored(other)) is not None:
            return x, -constant if isinstance(op, Sub) else constant
    return None


def _biased_product(tensor: Tensor) -> tuple[Conv | Contract, Array | None] | None:
    """The product and the bias that `tensor` is the sum of, if nothing else uses either."""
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


def _weights_for(product: Conv | Contract, scale: Array) -> tuple[str, Array, Array] | None:
    """A constant operand that has every axis of `scale`: its field, its value, `scale` along it."""
    candidates: list[tuple[str, list[int]]] = [("weights", [1] + [-1] * (scale.ndim - 1))]
    if isinstance(product, Contract):
        left, right, result = product.labels()
        sides = ("rhs", right), ("lhs", left)
        candidates = [(name, [result.find(label) for label in own]) for name, own in sides]
    varying = [axis for axis, size in enumerate(scale.shape) if size != 1]
    for name, axes in candidates:  # For each axis of the operand, that of the result or -1.
        operand: Tensor = getattr(product, name)
        if not producer(operand, Literal) or any(axes.count(axis) != 1 for axis in varying):
            continue
        weights = _stored(operand)
        # Shared weights would have to be held twice.
        if weights is not None and (only_user(operand.value) or weights.size <= FREE_GROWTH):
            order = np.argsort([axes.index(axis) for axis in varying])
            shape = [scale.shape[axis] if axis in varying else 1 for axis in axes]
            return name, weights, scale.squeeze().transpose(order).reshape(shape)
    return None


@absorption.pattern
def scale_weights(op: Mul | Div) -> Tensor | None:
    """(x·w + b) * s = x·(w * s) + b * s"""
    if not (found := _with_constant(op)) or not (parts := _biased_product(found[0])):
        return None
    scale, (product, bias) = found[1], parts
    if (chosen := _weights_for(product, scale)) is None:
        return None
    if bias is not None and (
        not _stays_small(bias, scale) or (bias := _scaled(bias, scale, op)) is None
    ):
        return None
    name, weights, aligned = chosen
    if (scaled := _scaled(weights, aligned, op)) is None:
        return None
    result = replace(product, **{name: build.constant(scaled)}).build()  # type: ignore[arg-type]
    return result if bias is None else _plus(result, bias)


@absorption.pattern
def merge_biases(op: Add | Sub) -> Tensor | None:
    """(x·w + b) + c = x·w + (b + c)"""
    if not (found := _with_constant(op)) or not (parts := _biased_product(found[0])):
        return None
    product, bias = parts
    if bias is None or not _stays_small(bias, found[1]):
        return None
    with np.errstate(over="ignore"):
        total = np.asarray(bias + found[1])
    return _plus(product.result, total) if np.isfinite(total).all() else None
