"""Horizontal fusion: makes one matmul of those that share an input, such as Q, K and V."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DECLARED, Array, Op, Tensor, Trait, locations, producer, view, walk
from dlcomp.dialects.core.bindings import address
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Add
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, retype
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.matching import only_user
from dlcomp.passes.infra.registry import register_pass

_ALIGNMENT = 16
"""In elements. Narrower results would start in the middle of a vector."""


@dataclass(frozen=True)
class _Layer:
    """`result = matmul + bias`, where the matmul's weights give the last axis."""

    matmul: Contract
    weights: Array
    bias: Array | None
    result: Tensor


@register_pass("merge-siblings")
def fuse_horizontally(root: ir.Operation) -> None:
    """Merges matmuls of one input with constant weights, unless one has an epilogue."""
    families: dict[object, list[_Layer]] = defaultdict(list)
    for operation in walk.nested(root, Contract.name):
        matmul = view(operation)
        if isinstance(matmul, Contract) and (layer := _as_layer(matmul)):
            families[address(operation.parent), matmul.lhs, matmul.equation].append(layer)
    merged = [family for family in families.values() if len(family) > 1]
    # A later family's input may be an earlier one's result, so the last goes first.
    for family in reversed(merged):
        if all(x.matmul.operation.block == family[0].matmul.operation.block for x in family):
            _merge(family)
    if merged:
        remove_dead_code(root)


def _as_layer(matmul: Contract) -> _Layer | None:
    left, right, result = matmul.labels()
    literal, column = producer(matmul.rhs, Literal), result[-1:]
    if not literal or not walk.is_used_once(matmul.rhs.value):
        return None  # Shared weights would have to be held twice.
    if not column or column in left or right.count(column) != 1:
        return None
    weights, bias, output = literal.evaluate(), None, matmul.result
    if (width := weights.shape[right.index(column)]) % _ALIGNMENT or width == 0:
        return None
    user = only_user(output.value)
    if user is not None and isinstance(addition := view(user), Add):
        other = addition.rhs if addition.lhs == output else addition.lhs
        repeat = producer(other, Broadcast)
        small = producer(repeat.input if repeat else other, Literal)
        if small and (values := small.evaluate()).shape[-1:] == (values.size,) == (width,):
            bias, output = values.reshape(width), addition.result
    users = (DECLARED.get(each.name, Op) for each in walk.users(output.value))
    if any(cls is not Op and cls.has(Trait.ELEMENTWISE) for cls in users):
        return None  # It would lose the work that it now does in registers.
    return _Layer(matmul, weights, bias, output)


def _merge(family: list[_Layer]) -> None:
    first = family[0].matmul
    _, right, result = first.labels()
    axis = right.index(result[-1])
    widths = [layer.weights.shape[axis] for layer in family]
    merged = (x for layer in family for x in (layer.matmul.result, layer.result))
    place = locations.fuse(tensor.value.location for tensor in merged)
    with ir.InsertionPoint(first.operation), place:
        weights = np.concatenate([layer.weights for layer in family], axis)
        whole = replace(first, rhs=build.constant(weights)).build()
        if any(layer.bias is not None for layer in family):
            nothing = -np.zeros(1, weights.dtype)  # Adding -0 changes no value, not even -0.
            pieces = [
                np.repeat(nothing, n) if x.bias is None else x.bias for x, n in zip(family, widths)
            ]
            whole += build.constant(np.concatenate(pieces))
    # With a place, the parts would lend these nodes' names to whatever reads them.
    with ir.InsertionPoint(first.operation), ir.Location.unknown():
        for number, layer in enumerate(family):
            part = build.narrow(whole, -1, sum(widths[:number]), widths[number])
            layer.result.value.replace_all_uses_with(retype(part, layer.result.value.type).value)
