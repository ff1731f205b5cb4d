"""Ops that `dlgraph` has no form for, as a script: upstream's passes turn them into loops."""

from collections.abc import Mapping, Sequence

from mlir import ir

from dlcomp.dialects.attributes import NAME, SCRIPT
from dlcomp.dialects.core import DYNAMIC, Tensor, current_context, dtypes, functions, walk
from dlcomp.dialects.core.locations import LocatedError, located
from dlcomp.dialects.dlgraph import build, scripts
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.dltensor.ops import Empty
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.dialects.symbolic.size_ir import size_rule
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.mlir import loops
from dlcomp.frontend.mlir.elementwise import dtype_of
from dlcomp.lowering.to_linalg.scalars import memory_type
from dlcomp.passes.graph.segments import is_constant
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.rewrite import copy_op

_DESTINATIONS = {"tensor.insert": 1, "tensor.insert_slice": 1, "vector.transfer_write": 1}
_DESTINATIONS |= dict.fromkeys(["tensor.cast", "memref.cast", "bufferization.to_tensor"], 0)
"""The operand whose shape the result has."""


def call(
    operations: Sequence[ir.Operation],
    results: Sequence[ir.Value],
    known: Mapping[ir.Value, Tensor],
) -> tuple[list[Tensor], dict[ir.Value, Tensor]]:
    """Gives `results`, and the new contents of each buffer from outside that is written to."""
    inside = {x for each in operations for x in walk.values_within(each)}
    read = dict.fromkeys([*(x for each in operations for x in walk.reads(each)), *results])
    outside = [x for x in read if x not in inside]
    repeated = [x for x in outside if is_constant(x) and not _is_array(x.type)]
    weights = [x for x in inside if isinstance(x.type, ir.MemRefType) and x in known]
    inputs = [*(x for x in outside if x not in repeated), *sorted(weights, key=str)]
    outputs = [Empty(_shape(x, known), dtype_of(x.type)).build() for x in results]
    faults = [build.constant(0, dtypes.INT64)] * len(scripts.FAULT_PORTS)

    scratch = ir.Module.create()
    with ir.InsertionPoint(scratch.body):
        types = [*(_buffer_type(x.type) for x in (*inputs, *results, *(x.value for x in faults)))]
        function = functions.create("loops", types, private=True)
    _fill(function, [*(x.owner.operation for x in repeated), *operations], inputs, results)
    sites = loops.lower(scratch)
    (function,) = functions.definitions(scratch.operation)
    buffers = list(walk.body(function).arguments)
    updated = [n for n in range(len(inputs)) if loops.is_written(buffers[n])]
    require(not any(inputs[n] in weights for n in updated), "a constant global is written to")
    written = [*updated, *range(len(inputs), len(buffers))]

    given = [*(known[x] for x in inputs), *outputs, *faults]
    operands = [
        retype(x, ir.RankedTensorType.get(to.shape, x.mlir_type.element_type)).value
        for x, to in zip(given, types)
    ]
    found = scripts.call(*_publish(function, operands, written), operands, written).results
    after = dict(zip(written, map(Tensor, found)))
    current_context().analysis.forget(walk.values_within(function))
    reported = build.item(after[len(inputs) + len(outputs)])
    for number, (location, message) in enumerate(sites, 1):
        with located(location):
            build.check(1 - sizes.equal(reported, 2 * number + 1), message)
    return [after[len(inputs) + n] for n in range(len(outputs))], {
        inputs[n]: after[n] for n in updated
    }


def _is_array(to: ir.Type) -> bool:
    return isinstance(to, ir.RankedTensorType | ir.MemRefType)


def _buffer_type(to: ir.Type) -> ir.MemRefType:
    require(dtypes.kind(dtype_of(to)) != "storage", f"loops cannot compute with {to}")
    return ir.MemRefType.get(*((to.shape, to.element_type) if _is_array(to) else ([], to)))


def _fill(
    function: ir.Operation,
    operations: Sequence[ir.Operation],
    inputs: Sequence[ir.Value],
    results: Sequence[ir.Value],
) -> None:
    buffers, unit = list(walk.body(function).arguments), ir.UnitAttr.get()
    with ir.InsertionPoint(walk.body(function)):
        copies = dict(zip(inputs, buffers))
        for x, buffer in zip(inputs, buffers):
            if isinstance(x.type, ir.RankedTensorType):
                copies[x] = emit("bufferization.to_tensor", buffer, to=x.type, restrict=unit)
            elif not _is_array(x.type):
                copies[x] = emit("memref.load", buffer, to=x.type)
        for operation in operations:
            if not any(x in inputs for x in operation.results):
                copy_op(operation, copies)
        for use in walk.nested(function, "memref.get_global"):
            named = (x for x in inputs if _is_global(x, use))
            use.result.replace_all_uses_with(copies[next(named)])
            erase(use)
        for x, buffer in zip(results, buffers[len(inputs) :]):
            if isinstance(x.type, ir.RankedTensorType):
                name, marks = "bufferization.materialize_in_destination", ["restrict", "writable"]
            else:
                name, marks = "memref.copy" if _is_array(x.type) else "memref.store", []
            ir.Operation.create(name, [], [copies[x], buffer], dict.fromkeys(marks, unit))
    functions.finish(function, [])


def _is_global(value: ir.Value, use: ir.Operation) -> bool:
    source = walk.defining(value)
    is_global = source is not None and source.name == use.name
    return is_global and source.attributes["name"] == use.attributes["name"]  # type: ignore[union-attr]


def _shape(value: ir.Value, known: Mapping[ir.Value, Tensor]) -> tuple[Size, ...]:
    """The caller allocates, so each size must follow from what is there before the loops."""
    if DYNAMIC not in (stated := getattr(value.type, "shape", [])):
        return tuple(stated)
    if value in known:
        return known[value].shape
    if (source := walk.defining(value)) is not None:
        operands, number = list(source.operands), ir.OpResult(value).result_number
        if source.name.startswith("linalg.") or source.name in ("scf.for", "scf.forall"):
            return _shape(operands[number - len(source.results)], known)
        if source.name in _DESTINATIONS:
            return _shape(operands[_DESTINATIONS[source.name]], known)
        if source.name in ("tensor.empty", "tensor.generate", "memref.alloc"):
            dynamic = (_size(x, known) for x in operands)
            return build.check_shape(next(dynamic) if n == DYNAMIC else n for n in stated)
        if source.name.startswith(("arith.", "math.")):
            return _shape(operands[-1], known)
    raise LocatedError(value.location, f"the sizes of this {value.type} are not known beforehand")


def _size(value: ir.Value, known: Mapping[ir.Value, Tensor]) -> Size:
    if value in known:
        return build.item(known[value])
    source = walk.defining(value)
    if source is not None and source.name in ("tensor.dim", "memref.dim"):
        axis = current_context().analysis.size(source.operands[1])
        if isinstance(axis, int):
            return _shape(source.operands[0], known)[axis]
    elif source is not None and (rule := size_rule(source)):
        return rule(*(_size(x, known) for x in source.operands))
    raise DlcompError("the size of a result must follow from the sizes of the arguments")


def _publish(
    function: ir.Operation, operands: list[ir.Value], written: list[int]
) -> tuple[str, str]:
    """Gives it the buffers that a script has, and moves it beside the function being built."""
    buffers = list(walk.body(function).arguments)
    with ir.InsertionPoint.at_block_begin(walk.body(function)):
        for buffer, operand in zip(buffers, operands):
            stored = ir.MemRefType.get(buffer.type.shape, memory_type(Tensor(operand).dtype))
            if stored != buffer.type:
                sizes_read = [x for x in walk.users(buffer) if x.name == "memref.dim"]
                cast = emit("builtin.unrealized_conversion_cast", buffer, to=buffer.type)
                buffer.replace_all_uses_except(cast, [cast.owner.operation, *sizes_read])
                buffer.set_type(stored)
    functions.set_type(function, [x.type for x in buffers], [])
    names = [{NAME: ir.StringAttr.get(name)} for name in scripts.FAULT_PORTS]
    functions.set_port_attributes(function, "arg", [{}] * (len(buffers) - len(names)) + names)
    function.attributes[SCRIPT] = ir.UnitAttr.get()
    here = walk.ancestors(ir.InsertionPoint.current.block.owner.operation)
    host = next(x for x in here if x.name == "func.func")
    return scripts.publish(function.clone(ir.InsertionPoint(host)).operation, operands, written)
