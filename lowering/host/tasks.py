"""Outlines each `scf.forall` as a task of the runtime's thread pool, and serves its scratch."""

from functools import partial
from itertools import takewhile
from operator import ne

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects.attributes import SCRATCH
from dlcomp.dialects.core import OpDict, fill_dynamic, functions, walk
from dlcomp.dialects.symbolic import SizeWriter, emit, index_constant, opaque
from dlcomp.lowering.emit import compare, loop, op, select
from dlcomp.lowering.host import abi
from dlcomp.passes.infra.effects import erase, is_pure
from dlcomp.target.cpu import KIB

_SCRATCH_GAP = 256 * KIB
"""Before each thread's part, and never touched. A CPU that walks its own part in long strides
prefetches dozens of them past the end, and would take away the lines that its neighbour writes."""


def outline_tasks(kernel: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
    # One walk, since each takes a step of Python for every op of a large kernel.
    found = walk.nested(kernel, "scf.forall", "memref.alloc", "memref.alloca")
    foralls = [x for x in found if x.name == "scf.forall"]
    scratches = [x for x in found if x.name == "memref.alloc" and SCRATCH in x.attributes]
    slots = [x for x in found if x.name == "memref.alloca"]
    owned = [[x for x in scratches if forall in walk.ancestors(x)] for forall in foralls]
    private = [x for own in owned for x in own]

    def scratch(common: int | ir.Value, each: int | ir.Value) -> ir.Value:
        return runtime.call("scratch", context, common, each, to=abi.pointer_type()).result

    # The context has one block, which moves if it grows: the threads' parts follow the shared one.
    ends: list[tuple[ir.Block, ir.Value]] = []

    def past_shared(operation: ir.Operation) -> ir.Value | None:
        """Another version of the kernel's loops may have a shared part where this one has none."""
        return next((end for home, end in ends if _is_in(home, operation)), None)

    for number, allocation in enumerate(scratches):
        if allocation in private:
            continue
        with ir.InsertionPoint(allocation), allocation.location:
            # Without a parallel loop, the calling thread has the only part.
            if (block := past_shared(allocation)) is None:
                size, home = allocation.operands[0], allocation.block
                below = [x for x in scratches[number + 1 :] if _is_in(home, x)]
                block = scratch(size, _thread_stride(below[0]) if below else 0)
                ends += [(home, abi.offset(block, size))] if below else []
            _serve(allocation, block, index_constant(0))
    for number, (forall, own) in enumerate(zip(foralls, owned)):
        first = past_shared(forall)
        with forall.location:
            with ir.InsertionPoint(forall):
                blocks = OpDict((x, first or scratch(0, _thread_stride(x))) for x in own)
            own_slots = [x for x in slots if forall in walk.ancestors(x)]
            name = f"{functions.name_of(kernel)}_task{number}"
            _outline(forall, kernel, name, blocks, own_slots, runtime, context)


def _thread_stride(allocation: ir.Operation) -> ir.Value:
    return op("arith.addi", allocation.operands[0], _SCRATCH_GAP)


def _is_in(block: ir.Block, operation: ir.Operation) -> bool:
    inside = takewhile(lambda x: x.name != "func.func", walk.ancestors(operation))
    return any(x.block == block for x in inside)


def _serve(allocation: ir.Operation, block: ir.Value, offset: ir.Value) -> None:
    to, size = ir.MemRefType(allocation.result.type), allocation.operands[0]
    whole = abi.buffer_at(block, to, [op("arith.addi", offset, size)])
    allocation.result.replace_all_uses_with(emit("memref.view", whole, offset, size, to=to))
    erase(allocation)


def _digits(number: ir.Value, extents: list[ir.Value]) -> list[ir.Value]:
    """The counters of the grid's iteration `number`."""
    digits: list[ir.Value] = []
    for extent in extents[:0:-1]:
        digits.insert(0, op("arith.remui", number, extent))
        number = op("arith.divui", number, extent)
    return [number, *digits]


def _advanced(counters: list[ir.Value], extents: list[ir.Value]) -> list[ir.Value]:
    """The counters of the next iteration, without dividing."""
    digits: list[ir.Value] = []
    carry = index_constant(1)
    for counter, extent in zip(counters[:0:-1], extents[:0:-1], strict=True):
        digit = op("arith.addi", counter, carry)
        wraps = compare("eq", digit, extent)
        digits.insert(0, select(wraps, 0, digit))
        carry = select(wraps, carry, 0)
    return [op("arith.addi", counters[0], carry), *digits]


def _outline(
    forall: ir.Operation,
    kernel: ir.Operation,
    name: str,
    blocks: OpDict[ir.Value],
    slots: list[ir.Operation],
    runtime: abi.Runtime,
    context: ir.Value,
) -> None:
    """`blocks` has, for each allocation of scratch, where the first thread's part begins."""
    index = ir.IndexType.get()
    with ir.InsertionPoint(forall):
        static = ir.DenseI64ArrayAttr(forall.attributes["staticUpperBound"])
        extents = SizeWriter().write_all(fill_dynamic(static, map(opaque, forall.operands)))
    with ir.InsertionPoint(kernel):
        task = functions.create(name, [abi.pointer_type(), index, index, index], private=True)
    closure, begin, end, thread = walk.body(task).arguments

    def iteration(_: ir.Value, counters: list[ir.Value]) -> list[ir.Value]:
        for argument, counter in zip(walk.body(forall).arguments, counters, strict=True):
            argument.replace_all_uses_with(counter)
        for operation in walk.operations(walk.body(forall))[:-1]:
            ir.InsertionPoint.current.block.append(operation)
        return _advanced(counters, extents)

    for slot in slots:  # In the loop, the stack would grow.
        walk.body(task).append(slot)
    with ir.InsertionPoint(walk.body(task)):
        for allocation, block in blocks.items():
            start = op("arith.muli", thread, _thread_stride(allocation))
            _serve(allocation, block, op("arith.addi", start, _SCRATCH_GAP))
        writer = SizeWriter()
        loop(writer, [begin, end, writer.write(1)], _digits(begin, extents), iteration)
    functions.finish(task, [])
    captured = recompute_or_capture(task, _in_scope(forall))
    types = [to for value in captured for to in abi.passed_types(value.type)]
    record = llvm.StructType.get_literal(types)

    with ir.InsertionPoint.at_block_begin(walk.body(task)):
        fields = abi.load(closure, record)
        passed = (abi.extract(fields, to, number) for number, to in enumerate(types))
        for value in captured:
            replace_within(task, value, abi.put_together(value.type, passed))
    with ir.InsertionPoint(forall):
        fields = emit("llvm.mlir.poison", to=record)
        for number, part in enumerate(x for value in captured for x in abi.take_apart(value)):
            fields = abi.insert(fields, part, number)
        abi.store(fields, slot := abi.stack_slot(kernel, record))
        count, *others = extents
        for extent in others:
            count = op("arith.muli", count, extent)
        address = emit(
            "func.constant", to=functions.type_of(task), value=ir.FlatSymbolRefAttr.get(name)
        )
        runtime.call("parallel", context, address, slot, count)
    erase(forall)


def _in_scope(operation: ir.Operation) -> list[ir.Value]:
    """The values that its function has defined before it. They are far fewer than those in it."""
    values: list[ir.Value] = []
    for inner in takewhile(lambda x: x.name != "func.func", walk.ancestors(operation)):
        before = takewhile(partial(ne, inner), walk.operations(inner.block))
        values += [*inner.block.arguments, *(result for x in before for result in x.results)]
    return values


def recompute_or_capture(task: ir.Operation, outside: list[ir.Value]) -> list[ir.Value]:
    """Repeats arithmetic inside the task, where LLVM can see its constants.

    Gives the other values from `outside` that it uses.
    """
    pending = [x for x in outside if any(_is_within(task, use.owner.operation) for use in x.uses)]
    captured = []
    while pending:
        value = pending.pop(0)
        if (source := walk.defining(value)) is None or not is_pure(source):
            captured.append(value)
            continue
        copy = source.clone(ip=ir.InsertionPoint.at_block_begin(walk.body(task)))
        replace_within(task, value, copy.result)
        pending += [x for x in dict.fromkeys(source.operands) if x not in pending + captured]
    return captured


def _is_within(task: ir.Operation, operation: ir.Operation) -> bool:
    return task in walk.ancestors(operation)


def replace_within(task: ir.Operation, old: ir.Value, new: ir.Value) -> None:
    for user, number in [(use.owner.operation, use.operand_number) for use in old.uses]:
        if _is_within(task, user):
            user.operands[number] = new
