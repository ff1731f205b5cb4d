"""Turns the variables of a script, which are buffers of one element, into SSA values."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.attributes import NAME
from dlcomp.dialects.core import OpSet, functions, walk
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import constant
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass

Contents = dict[ir.Value, ir.Value]
"""What each variable holds at some point."""

_CARRIERS = ("scf.for", "scf.if", "scf.while")


def stack_buffer(to: ir.Type, **attributes: ir.Attribute) -> ir.Value:
    segments = ir.DenseI32ArrayAttr.get([0, 0])
    return emit("memref.alloca", to=to, operandSegmentSizes=segments, **attributes)


def new_variable(element: ir.Type, name: str = "t") -> ir.Value:
    return stack_buffer(ir.MemRefType.get([], element), **{NAME: ir.StringAttr.get(name)})


@register_pass("promote-variables")
def promote_variables(root: ir.Operation) -> None:
    """Replaces a script's stack slots of one element by values, which its loops carry."""
    for script in functions.scripts(root):
        slots = [x.result for x in walk.nested(script, "memref.alloca") if _is_variable(x)]
        _promote(walk.body(script), set(slots), {})
        for slot in slots:
            erase(slot.owner.operation)


def _is_variable(allocation: ir.Operation) -> bool:
    if any(size != 1 for size in allocation.result.type.shape):
        return False
    around = OpSet(walk.ancestors(allocation))
    return all(
        user.name == "memref.load"
        or (
            user.name == "memref.store"
            and all(x in around or x.name in _CARRIERS for x in walk.ancestors(user.parent))
        )
        for user in walk.users(allocation.result)
    )


def _promote(block: ir.Block, slots: set[ir.Value], contents: Contents) -> Contents:
    """Gives the contents at the block's end."""
    contents = dict(contents)
    for operation in walk.operations(block):
        if operation.name == "memref.alloca" and operation.result in slots:
            contents.pop(operation.result, None)
        elif operation.name == "memref.load" and (slot := operation.operands[0]) in slots:
            operation.result.replace_all_uses_with(_held(slot, contents, operation))
            erase(operation)
        elif operation.name == "memref.store" and (slot := operation.operands[1]) in slots:
            contents[slot] = operation.operands[0]
            erase(operation)
        elif len(operation.regions) > 0:
            contents |= _carry(operation, slots, contents)
    return contents


def _held(slot: ir.Value, contents: Contents, before: ir.Operation) -> ir.Value:
    if slot not in contents:
        with ir.InsertionPoint(before), before.location:
            contents[slot] = constant(0, slot.type.element_type)
    return contents[slot]


def _carry(old: ir.Operation, slots: set[ir.Value], contents: Contents) -> Contents:
    """Rebuilds `old` with one more result for each outer variable that it assigns."""
    stored = dict.fromkeys(store.operands[1] for store in walk.nested(old, "memref.store"))
    changed = [x for x in stored if x in slots and old not in walk.ancestors(x.owner.operation)]
    if not changed:
        for block in walk.blocks(old):
            _promote(block, slots, contents)
        return {}
    initial = [_held(slot, contents, old) for slot in changed]
    is_loop, types = old.name != "scf.if", [value.type for value in initial]
    with ir.InsertionPoint(old), old.location:
        new = ir.Operation.create(
            old.name,
            [*(result.type for result in old.results), *types],
            [*old.operands, *(initial if is_loop else [])],
            dict(old.attributes.items()),
            regions=len(old.regions),
        )
        for source, region in zip(old.regions, new.regions, strict=True):
            if len(source.blocks) > 0:
                source.blocks[0].append_to(region)
            else:
                ir.Operation.create("scf.yield", ip=ir.InsertionPoint(region.blocks.append()))
            block = region.blocks[0]
            entering = [block.add_argument(x, old.location) for x in types] if is_loop else initial
            leaving = _promote(block, slots, contents | dict(zip(changed, entering, strict=True)))
            _pass_on(walk.terminator(block), [leaving[slot] for slot in changed])
    results = list(new.results)
    for before, after in zip(old.results, results):
        before.replace_all_uses_with(after)
    erase(old)
    return dict(zip(changed, results[-len(changed) :], strict=True))


def _pass_on(terminator: ir.Operation, values: Sequence[ir.Value]) -> None:
    operands = [*terminator.operands, *values]
    ir.Operation.create(terminator.name, [], operands, ip=ir.InsertionPoint(terminator))
    erase(terminator)
