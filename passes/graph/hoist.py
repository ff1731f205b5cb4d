"""Moves ops out of regions: what both branches compute, and what a loop computes each time.

Ops trust the checks before them. So an op passes a check, or leaves a body that may never run,
only if it is valid for every size and its result is of a size that the model has anyway.
"""

from collections.abc import Hashable, Iterable

from mlir import ir

from dlcomp.dialects.core import DECLARED, Op, Tensor, Trait, current_context, functions, view, walk
from dlcomp.dialects.dlgraph.composites import AlongAxis
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.host import FromSizes, Item, Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, Gather, Reshape, Transpose
from dlcomp.dialects.dlgraph.reductions import Contract, Reduce
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.cleanup import identity, merge
from dlcomp.passes.infra.effects import has_effect, is_pure, is_repeatable
from dlcomp.passes.infra.registry import register_pass

AFFORDABLE_ELEMENTS = 2**20
"""A result that may not be needed has at most this many elements, or..."""
AFFORDABLE_GROWTH = 4
"""...at most this many times those of a tensor that the loop starts from."""

_HARMLESS = {"constant", "addi", "subi", "muli", "minsi", "maxsi", "cmpi", "select"}


@register_pass("hoist-invariants")
def hoist_invariants(root: ir.Operation) -> None:
    """Computes before an `if` what both branches do, and before a loop what does not change."""
    # Inner ones first.
    for operation in reversed(functions.outside_scripts(root, "scf.if", "scf.for", "scf.while")):
        if operation.name != "scf.if":
            _hoist_from_loop(operation)
        elif len(walk.blocks(operation)) == 2:
            _hoist_from_branches(operation)


def _hoist_from_branches(branch: ir.Operation) -> None:
    names: dict[ir.Value, Hashable] = {}
    numbers: dict[Hashable, int] = {}

    def numbered(block: ir.Block) -> dict[int, ir.Operation]:
        """Equal numbers go to equal ops that come after the same effects."""
        found: dict[int, ir.Operation] = {}
        effects: int | None = None
        for operation in walk.operations(block):
            # A destination is no part of an op's identity, and would be left behind.
            if is_repeatable(operation) and not operation.name.startswith("dltensor."):
                key = effects, identity(operation, lambda value: names.get(value, value))
                number = numbers.setdefault(key, len(numbers))
                if found.setdefault(number, operation) == operation:
                    names.update({x: (number, i) for i, x in enumerate(operation.results)})
                effects = number if has_effect(operation) else effects
            elif has_effect(operation):
                break
        return found

    then, otherwise = map(numbered, walk.blocks(branch))
    for number, operation in then.items():
        if number in otherwise:
            operation.move_before(branch)
            merge(otherwise[number], operation)


def _hoist_from_loop(loop: ir.Operation) -> None:
    varying = set(walk.values_within(loop))
    counts = _element_counts([*loop.operands, *walk.captures(loop)])
    for block in (blocks := walk.blocks(loop)):
        is_certain = block != blocks[-1]  # The test of a `while` runs at least once.
        for operation in walk.operations(block):
            if (
                is_repeatable(operation)
                and varying.isdisjoint(operation.operands)
                and (is_certain or _may_run_early(operation, counts))
            ):
                operation.move_before(loop)
                varying.difference_update(operation.results)
            elif has_effect(operation):
                is_certain = False  # It may stop the run before the ops after it.


def _element_counts(values: Iterable[ir.Value]) -> set[Size]:
    """Of the tensors that take memory, which a view does not."""
    return {
        sizes.product(Tensor(value).shape)
        for value in values
        if isinstance(value.type, ir.RankedTensorType)
        and not ((source := walk.defining(value)) and _is_view(source))
    }


def _is_view(operation: ir.Operation) -> bool:
    return operation.name in DECLARED and DECLARED[operation.name].has(Trait.VIEW)


def _may_run_early(operation: ir.Operation, counts: set[Size]) -> bool:
    analysis = current_context().analysis
    if not is_pure(operation):
        return False
    if (op := view(operation)) is None:
        match operation.name, list(operation.operands):
            case "tensor.dim", [_, axis]:
                return isinstance(analysis.size(axis), int)
            case "arith.divui" | "arith.floordivsi", [_, divisor]:
                return isinstance(divisor.type, ir.IndexType) and sizes.at_most(
                    1, analysis.size(divisor)
                )
        return operation.name.removeprefix("arith.") in _HARMLESS
    if isinstance(op, Literal | Item | FromSizes):
        return True
    limits = (AFFORDABLE_ELEMENTS, *(AFFORDABLE_GROWTH * count for count in counts))
    count = sizes.product(op.result.shape)
    return _needs_no_check(op) and any(sizes.at_most(count, limit) for limit in limits)


def _needs_no_check(op: Op) -> bool:
    if not all(sizes.at_most(0, size) for size in op.result.shape):
        return False
    match op:
        case Transpose() | Reduce() | AlongAxis() | Gather():
            return True
        case Elementwise():
            return len({operand.shape for operand in op.inputs}) == 1
        case Contract():
            left, right, _ = op.labels()
            return tuple(map(op.extents().get, left + right)) == op.lhs.shape + op.rhs.shape
        case Reshape():
            return sizes.product(op.shape) == sizes.product(op.input.shape)
        case Broadcast():
            return all(old in (1, new) for old, new in zip(op.input.shape[::-1], op.shape[::-1]))
    # The verifier has checked whatever is static.
    return not op.parts().sizes and all(x.mlir_type.has_static_shape for x in op.inputs)
