"""Common subexpressions and dead code."""

from collections import ChainMap
from collections.abc import Callable, Hashable

from mlir import ir

from dlcomp.dialects.core import DECLARED, Trait, functions, walk
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.passes.infra.effects import erase, is_dead, is_repeatable
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import replace_uses

_CAPTURING = ("scf.", "linalg.", "affine.")
"""Ops whose regions may use values from outside. Any other op might be isolated."""


@register_pass("graph-dce")
def remove_dead_code(root: ir.Operation) -> None:
    """Deletes ops that have no effect and whose results are not used."""
    for operation in reversed(functions.outside_scripts(root)):  # Each comes after its users.
        if is_dead(operation):
            erase(operation)


@register_pass("drop-barriers")
def drop_barriers(root: ir.Operation) -> None:
    """Removes each barrier. Once the kernels are chosen, it has done its work."""
    remove_identities(root, Barrier.name)


def remove_identities(root: ir.Operation, *names: str) -> None:
    for operation in walk.nested(root, *names):
        with ir.InsertionPoint(operation), operation.location:
            replace_uses(operation.result, operation.operands[0])
        erase(operation)


@register_pass("graph-cse")
def merge_equal_ops(root: ir.Operation) -> None:
    """Reuses the result of an equal op that has certainly run before."""
    for block in walk.blocks(root):
        _merge_in(block, ChainMap())


def _merge_in(block: ir.Block, earlier: ChainMap[Hashable, ir.Operation]) -> None:
    for operation in walk.operations(block):
        if is_repeatable(operation):
            if (original := earlier.get(key := identity(operation))) is None:
                earlier[key] = operation
                continue
            merge(operation, original)
        elif not functions.is_script(operation):
            for inner in walk.blocks(operation):
                captures = operation.name.startswith(_CAPTURING)
                _merge_in(inner, earlier.new_child() if captures else ChainMap())


def merge(duplicate: ir.Operation, original: ir.Operation) -> None:
    for old, new in zip(duplicate.results, original.results, strict=True):
        old.replace_all_uses_with(new)
    erase(duplicate)


def identity(
    operation: ir.Operation, name_of: Callable[[ir.Value], Hashable] = lambda value: value
) -> Hashable:
    """Equal for ops that compute the same, given that operands of equal names are the same."""
    operands = list(map(name_of, operation.operands))
    if cls := DECLARED.get(operation.name):
        if operation.name == cls.destination_name():
            del operands[cls.input_count()]
        if cls.has(Trait.COMMUTATIVE):
            operands = [frozenset(operands)]
    types = tuple(result.type for result in operation.results)
    return operation.name, tuple(operands), tuple(operation.attributes.items()), types
