"""Outlines each `scf.forall` as a task of the runtime's thread pool."""

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects import functions, walk
from dlcomp.dialects.size_ir import SizeWriter, emit
from dlcomp.dialects.tensor import DYNAMIC
from dlcomp.lowering.cpu import abi
from dlcomp.lowering.emit import loop, op
from dlcomp.passes.effects import erase, is_pure


def outline_tasks(kernel: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
    for number, forall in enumerate(walk.nested(kernel, "scf.forall")):
        with forall.location:
            _outline(forall, kernel, f"{functions.name_of(kernel)}_task{number}", runtime, context)


def _outline(
    forall: ir.Operation, kernel: ir.Operation, name: str, runtime: abi.Runtime, context: ir.Value
) -> None:
    index, given = ir.IndexType.get(), iter(forall.operands)
    with ir.InsertionPoint(forall):
        static = ir.DenseI64ArrayAttr(forall.attributes["staticUpperBound"])
        extents = [next(given) if n == DYNAMIC else SizeWriter().write(n) for n in static]
    with ir.InsertionPoint(kernel):
        task = functions.create(name, [abi.pointer_type(), index, index], private=True)
    closure, begin, end = walk.body(task).arguments

    def iteration(number: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        outermost, *inner = walk.body(forall).arguments
        for counter, extent in zip(inner[::-1], extents[::-1], strict=False):
            counter.replace_all_uses_with(op("arith.remui", number, extent))
            number = op("arith.divui", number, extent)
        outermost.replace_all_uses_with(number)
        for operation in walk.operations(walk.body(forall))[:-1]:
            ir.InsertionPoint.current.block.append(operation)
        return []

    with ir.InsertionPoint(walk.body(task)):
        writer = SizeWriter()
        loop(writer, [begin, end, writer.write(1)], [], iteration)
    functions.finish(task, [])
    captured = _recompute_or_capture(task)
    record = llvm.StructType.get_literal([abi.llvm_type(value.type) for value in captured])

    with ir.InsertionPoint.at_block_begin(walk.body(task)):
        fields = abi.load(closure, record)
        for number, value in enumerate(captured):
            field = abi.extract(fields, abi.llvm_type(value.type), number)
            _replace_within(task, value, abi.reinterpret(field, value.type))
    with ir.InsertionPoint(forall):
        fields = emit("llvm.mlir.poison", to=record)
        for number, value in enumerate(captured):
            fields = abi.insert(fields, abi.reinterpret(value, abi.llvm_type(value.type)), number)
        abi.store(fields, slot := abi.stack_slot(kernel, record))
        count, *others = extents
        for extent in others:
            count = op("arith.muli", count, extent)
        address = emit(
            "func.constant", to=functions.type_of(task), value=ir.FlatSymbolRefAttr.get(name)
        )
        runtime.call("parallel", context, address, slot, count)
    erase(forall)


def _recompute_or_capture(task: ir.Operation) -> list[ir.Value]:
    """Repeats arithmetic inside the task, where LLVM can see its constants. Gives what is left."""
    while True:
        captured = walk.captures(task)
        sources = [x for x in map(walk.defining, captured) if x is not None and is_pure(x)]
        if not sources:
            return captured
        for source in sources:
            copy = source.clone(ip=ir.InsertionPoint.at_block_begin(walk.body(task)))
            _replace_within(task, source.result, copy.result)


def _replace_within(task: ir.Operation, old: ir.Value, new: ir.Value) -> None:
    for user, number in [(use.owner.operation, use.operand_number) for use in old.uses]:
        if task in walk.ancestors(user):
            user.operands[number] = new
