"""Which ops may be deleted or merged. IRDL ops have no MLIR traits, so upstream cannot tell."""

from mlir import ir

from dlcomp.dialects.core import DECLARED, Trait, current_context, functions, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.host import Check
from dlcomp.errors import CompilerFault
from dlcomp.passes.infra.erased import graveyard

_PURE_UPSTREAM = ("arith.", "math.", "tensor.dim", "memref.dim")
_CONTROL_FLOW = {"scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition"}


def is_pure(operation: ir.Operation) -> bool:
    """Whether the results depend on the operands alone. No op with regions counts."""
    name: str = operation.name
    if cls := DECLARED.get(name):
        return cls.has(Trait.PURE)
    return name.startswith(_PURE_UPSTREAM)


def is_repeatable(operation: ir.Operation) -> bool:
    """Whether running the op once is as good as twice. A check that has passed passes again."""
    return is_pure(operation) or operation.name == Check.name


def has_effect(operation: ir.Operation) -> bool:
    """Whether running the op matters even if its results do not. Unknown ops do."""
    name = operation.name
    if cls := DECLARED.get(name):
        return not cls.traits & (Trait.PURE | Trait.ALLOCATES)
    if name in _CONTROL_FLOW:
        inside = (inner for block in walk.blocks(operation) for inner in walk.operations(block))
        return any(map(has_effect, inside))
    if functions.is_kernel_call(operation) or scripts.is_call(operation):
        return len(operation.results) == 0  # Once bufferized, it writes to memory.
    return not is_pure(operation)


def is_dead(operation: ir.Operation) -> bool:
    if len(results := operation.results) == 1:
        return not walk.is_used(results[0]) and not has_effect(operation)
    if len(results) == 0 and len(operation.regions) == 0:
        return False
    return not any(map(walk.is_used, results)) and not has_effect(operation)


def erase(operation: ir.Operation) -> None:
    """Raises where MLIR would abort the process, and keeps the analysis true."""
    if any(map(walk.is_used, operation.results)):
        raise CompilerFault(f"cannot erase {operation.name}: its results are still used")
    current_context().analysis.forget(walk.values_within(operation))
    if (keeper := graveyard.get()) is None:
        operation.erase()
    elif not keeper.holds(operation):
        keeper.bury(operation)
