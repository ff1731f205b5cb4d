"""Makes a scheduled script a kernel like any other, of upstream's ops alone."""

from mlir import ir
from mlir.dialects import arith, memref

from dlcomp.dialects.attributes import CLEARS
from dlcomp.dialects.core import functions, view, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import SizeWriter, opaque, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import branch, compare, constant, element_bytes, integer_type
from dlcomp.lowering.host import abi
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.lowering.script.buffers import place_buffers
from dlcomp.lowering.script.variables import promote_variables
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass


@register_pass("expand-scripts")
def expand_scripts(root: ir.Operation) -> None:
    """Gives a script's buffers their memory, and writes out how it clears them and reports."""
    for script in functions.scripts(root):
        with located(script.location):
            promote_variables(script)
            for nest in [x for x in walk.nested(script) if CLEARS in x.attributes]:
                _clear_at_once(nest)
            place_buffers(script)
            record_reports(script)


def record_reports(script: ir.Operation) -> None:
    for report in walk.nested(script, Report.name):
        _record(report, scripts.fault_buffers(script))


def _clear_at_once(nest: ir.Operation) -> None:
    buffer = walk.nested(nest, "memref.store")[0].operands[1]
    with ir.InsertionPoint(nest), nest.location:
        count = SizeWriter().write(sizes.product(shape_of(buffer)) * element_bytes(buffer.type))
        operands = [abi.data_of(buffer), constant(0, integer_type(8)), abi.word(count)]
        ir.Operation.create(
            "llvm.intr.memset", [], operands, {"isVolatile": ir.BoolAttr.get(False)}
        )
    erase(nest)


def _record(operation: ir.Operation, buffers: list[ir.Value]) -> None:
    if len(buffers) < len(scripts.FAULT_PORTS):
        raise DlcompError(f"a script that reports needs the arguments {scripts.FAULT_PORTS}")
    report, writer, (site, *others) = view(operation, opaque), SizeWriter(), buffers
    assert isinstance(report, Report)

    def combine(bits: int) -> ir.Value:
        return memref.atomic_rmw(arith.AtomicRMWKind.ori, abi.word(bits), site, [])

    def write() -> list[ir.Value]:
        combine(report.site << 1)
        for value, buffer in zip(report.values, others):
            memref.store(abi.word(writer.write(value)), buffer, [])
        return []

    # Of several threads, the one that sets the lowest bit writes the rest.
    with ir.InsertionPoint(operation), operation.location:
        branch(writer, compare("eq", combine(1), 0), [], write)
    erase(operation)
