"""Constant folding."""

import math

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Tensor, TensorType, current_context, walk
from dlcomp.dialects.core.declare import Op, Trait, producer
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Check, FromSizes, Item, Literal, Weight
from dlcomp.dialects.dlgraph.movement import (
    Broadcast,
    Gather,
    Iota,
    Reshape,
    Retype,
    Transpose,
    static,
)
from dlcomp.dialects.dlgraph.narrow_operands import Decode, Widen
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.dltensor.ops import Pack, Unpack
from dlcomp.dialects.symbolic import SizeWriter, sizes, sources
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns, Replacement, states_more

FREE_GROWTH = 4096
"""A folded constant may have this many elements, or twice as many as it was made from."""

_GATHERED_GROWTH, _MOST_GATHERED = 16, 1 << 20
"""A gather may grow more, as attention's bias for each head and pair of positions does."""

folding = Patterns()


@register_pass("fold-constants")
def fold_constants(root: ir.Operation) -> None:
    """Computes at compile time what depends on constants or on sizes alone."""
    folding.apply(root)


def _constant_operand(tensor: Tensor) -> tuple[Array, int] | None:
    """The value, and how many elements of it are really stored."""
    if literal := producer(tensor, Literal):
        value = literal.evaluate()
        return value, value.size
    if (iota := producer(tensor, Iota)) and not iota.parts().sizes:
        return (iota.evaluate(), 0) if math.prod(static(iota.shape)) <= FREE_GROWTH else None
    repeat = producer(tensor, Broadcast)
    if repeat and not repeat.parts().sizes and (source := _constant_operand(repeat.input)):
        return repeat.evaluate(source[0]), source[1]
    return None


def _is_read_by_matmuls_as_is(op: Op) -> bool:
    """An equation transposes a weight for nothing, where folding would copy it."""
    if not isinstance(op, Transpose) or not producer(op.input, Weight):
        return False
    return all(user.name == Contract.name for user in walk.users(op.result.value))


@folding.pattern
def evaluate_on_constants(op: Op) -> Replacement:
    # Broadcasts, unpacks and narrow operands stay: they say how little there is to read.
    if not op.has(Trait.PURE) or isinstance(
        op, Literal | Item | Iota | Broadcast | Unpack | Retype | Widen | Decode
    ):
        return None
    operands = []
    for tensor in op.inputs:
        if (operand := _constant_operand(tensor)) is None:
            return None
        operands.append(operand)
    if op.parts().sizes or _is_read_by_matmuls_as_is(op):
        return None
    limit = max(FREE_GROWTH, 2 * sum(stored for _, stored in operands))
    if isinstance(op, Gather):
        limit = max(limit, min(_GATHERED_GROWTH * limit, _MOST_GATHERED))
    counts = [sizes.product(op.result.shape), *(value.size for value, _ in operands)]
    is_packing = isinstance(op, Pack) and producer(op.input, Literal)
    if not is_packing and not all(sizes.at_most(count, limit) for count in counts):
        return None
    with np.errstate(all="ignore"):
        return build.constant(op.evaluate(*(value for value, _ in operands)), op.result.dtype)


@folding.pattern
def fold_shape_arithmetic(op: Op) -> Replacement:
    """Exporters compute shapes with tensor ops; their contents are known as sizes."""
    if not op.has(Trait.PURE) or isinstance(op, Literal | Item | FromSizes) or op.out is not None:
        return None
    if isinstance(op, Broadcast | Iota) or (
        isinstance(op, Reshape) and producer(op.input, FromSizes)
    ):
        return None
    if not any(_is_symbolic(tensor) for tensor in op.inputs):
        return None
    contents = current_context().analysis.contents(op.result.value)
    if contents is None or (contents.dtype == object and op.result.dtype != INT64):
        return None
    if contents.dtype != object:
        return build.constant(contents)
    return build.reshape(build.from_sizes(contents.flat), contents.shape)


def _is_symbolic(tensor: Tensor) -> bool:
    if tensor.dtype != INT64:
        return False
    contents = current_context().analysis.contents(tensor.value)
    return contents is not None and contents.dtype == object


@folding.pattern
def read_known_item(op: Item) -> Replacement:
    if (contents := current_context().analysis.contents(op.input.value)) is None:
        return None
    return SizeWriter().write(
        contents.item() if contents.dtype == object else op.evaluate(contents)
    )


@folding.pattern
def state_known_sizes(op: Op) -> Replacement:
    """Sizes that have become static go into the op and its type."""
    if not op.name.startswith("dlgraph.") or op.out is not None or not op.has(Trait.PURE):
        return None
    if not isinstance(stated := op.operation.result.type, ir.RankedTensorType):
        return None
    size_operands = len(op.operation.operands) - len(op.inputs)
    has_stale_sizes = size_operands > 0 and len(op.parts().sizes) < size_operands
    if stated.has_static_shape and not has_stale_sizes:
        return None
    inferred = op.infer()
    assert isinstance(inferred, TensorType)
    known = inferred.to_mlir()
    is_better = states_more(known, stated) and (has_stale_sizes or known != stated)
    return op.build() if is_better else None


@folding.pattern
def drop_proved_check(op: Check) -> Replacement:
    return [] if all(sizes.at_most(1, condition) for condition in op.conditions) else None


@folding.on("tensor.dim")
def read_size_at_its_origin(operation: ir.Operation) -> Replacement:
    """A tensor need not be computed for its size to be known."""
    analysis = current_context().analysis
    size = analysis.size(operation.result)
    own = operation.operands[0], operation.result
    if not sources(size).isdisjoint(own):
        return None
    return SizeWriter().write(size)
