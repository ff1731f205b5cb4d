"""Common subexpressions and dead code."""

from collections import ChainMap
from collections.abc import Hashable

from mlir import ir

from dlcomp.dialects import walk
from dlcomp.dialects.declare import DECLARED, Trait
from dlcomp.dialects.dlgraph.host import Check
from dlcomp.passes.effects import erase, is_pure
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns

_ISOLATED = {"func.func", "builtin.module"}


@register_pass("graph-dce")
def remove_dead_code(root: ir.Operation) -> None:
    """Deletes ops that have no effect and whose results are not used."""
    Patterns().apply(root)


@register_pass("graph-cse")
def merge_equal_ops(root: ir.Operation) -> None:
    """Reuses the result of an equal op that has certainly run before."""
    for block in walk.blocks(root):
        _merge_in(block, ChainMap())


def _merge_in(block: ir.Block, earlier: ChainMap[Hashable, ir.Operation]) -> None:
    for operation in walk.operations(block):
        # A check that has passed once passes again.
        if is_pure(operation) or operation.name == Check.name:
            if (original := earlier.get(key := _identity(operation))) is None:
                earlier[key] = operation
                continue
            for old, new in zip(operation.results, original.results, strict=True):
                old.replace_all_uses_with(new)
            erase(operation)
        else:
            for inner in walk.blocks(operation):
                _merge_in(inner, ChainMap() if operation.name in _ISOLATED else earlier.new_child())


def _identity(operation: ir.Operation) -> Hashable:
    operands: list[Hashable] = list(operation.operands)
    if cls := DECLARED.get(operation.name):
        if operation.name == cls.destination_name():
            del operands[sum(codec.label == "tensor" for codec in cls.codecs.values())]
        if cls.has(Trait.COMMUTATIVE):
            operands = [frozenset(operands)]
    types = tuple(result.type for result in operation.results)
    return operation.name, tuple(operands), tuple(operation.attributes.items()), types
