"""Instrumentation: makes a running model record when each kernel ran and where each buffer lay.

A record is four values: a subject's number, two figures, and the number again. A kernel is called
between the last two; its figures are its operations and the bytes that it touches. A buffer's are
its offset in the workspace and its bytes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mlir import ir

from dlcomp.dialects.attributes import WORKSPACE
from dlcomp.dialects.core import current_context, fill_dynamic, functions, walk
from dlcomp.dialects.symbolic import Atom, Size, SizeWriter, emit, opaque, sizes
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.memory.views import is_buffer
from dlcomp.lowering.schedule.kernel import read_parts, shape_of
from dlcomp.passes.infra.registry import register_pass

NOTE = "dlcomp_note"
_ARITHMETIC = re.compile(r"math\.|arith\.(add|sub|mul|div|rem|neg|max|min)")
_SUMMED_LOOP = 3
"""Of a `linalg.batch_matmul`."""


def subjects(host: ir.Operation) -> tuple[list[ir.Operation], list[ir.Operation]]:
    """The calls of kernels and the workspace's buffers, which are numbered in this order."""
    calls = [x for x in walk.nested(host, "func.call") if functions.is_kernel_call(x)]
    views = [(x, walk.defining(x.operands[0])) for x in walk.nested(host, "memref.view")]
    return calls, [
        x for x, source in views if source is not None and WORKSPACE in source.attributes
    ]


@register_pass("note-kernels")
def instrument_kernels(module: ir.Operation) -> None:
    """Surrounds each call of a kernel with a record of its cost and time, for `dlcomp explain`."""
    if NOTE in ir.SymbolTable(module):
        return
    functions.declare(module, NOTE, [ir.IndexType.get()])
    costs = {functions.name_of(x): (x, _cost(x)) for x in functions.kernels(module)}
    calls, buffers = subjects(functions.entry(module))
    for number, call in enumerate(calls):
        with _recording(call, number):
            kernel, cost = costs[functions.callee_of(call)]
            _record(_at_call(figure, kernel, call) for figure in cost)
    for number, view in enumerate(buffers, len(calls)):
        with _recording(view, number):
            to = ir.MemRefType(view.result.type)
            shape = fill_dynamic(to.shape, map(opaque, list(view.operands)[2:]))
            _record([opaque(view.operands[1]), sizes.product(shape) * element_bytes(to)])


@contextmanager
def _recording(subject: ir.Operation, number: int) -> Iterator[None]:
    with subject.location:
        with ir.InsertionPoint(subject):
            _record([number])
            yield
        with ir.InsertionPoint.after(subject):
            _record([number])


def _record(values: Iterable[Size]) -> None:
    for value in SizeWriter().write_all(list(values)):
        functions.call(NOTE, [value])


def _cost(kernel: ir.Operation) -> tuple[Size, Size]:
    """Its arithmetic operations, and the bytes of its arguments that it can touch."""
    operations: Size = sum(map(_matmul_operations, walk.nested(kernel, "linalg.batch_matmul")))
    touched: dict[ir.Value, Size] = defaultdict(int)
    for part in read_parts(kernel):
        for stage in part.stages:
            iterations = sizes.product([part.axes[loop].extent for loop in sorted(stage.loops)])
            operations += iterations * sum(map(_is_arithmetic, walk.operations(stage.body)))
            for access in (*stage.reads, *stage.writes):
                touched[access.buffer] += iterations * access.size
    total: Size = 0
    for buffer in filter(is_buffer, walk.body(kernel).arguments):
        whole = sizes.product(shape_of(buffer)) * element_bytes(buffer.type)
        total += sizes.minimum(whole, touched.get(buffer, whole))
    return operations, total


def _is_arithmetic(operation: ir.Operation) -> bool:
    return bool(_ARITHMETIC.match(operation.name)) and not isinstance(
        operation.result.type, ir.IndexType
    )


def _matmul_operations(matmul: ir.Operation) -> Size:
    lhs, _, out = matmul.operands
    indices = ir.AffineMapAttr(ir.ArrayAttr(matmul.attributes["indexing_maps"])[0]).value.results
    loops = [ir.AffineDimExpr(index).position for index in indices]
    return 2 * sizes.product(shape_of(out)) * shape_of(lhs)[loops.index(_SUMMED_LOOP)]


def _at_call(size: Size, kernel: ir.Operation, call: ir.Operation) -> Size:
    """A size of the kernel, in terms of what the call passes. 0 if it depends on the data."""
    analysis, writer, wanted = current_context().analysis, SizeWriter(), sizes.symbols(size)
    found: dict[Atom, Size] = {}
    for argument, operand in zip(walk.body(kernel).arguments, call.operands, strict=True):
        own = analysis.shape(argument) if is_buffer(argument) else [analysis.size(argument)]
        for axis, atom in enumerate(map(sizes.as_atom, own)):
            if atom is not None and atom in wanted and atom not in found:
                is_axis = is_buffer(argument)
                passed = emit("memref.dim", operand, writer.write(axis)) if is_axis else operand
                found[atom] = opaque(passed)
    return sizes.substitute(size, found) if wanted <= found.keys() else 0
