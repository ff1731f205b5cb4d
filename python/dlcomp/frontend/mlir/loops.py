"""Lowers a function of upstream's ops to loops on buffers, in which no access can go astray."""

import math
import re

from mlir import ir
from mlir.dialects import linalg, memref

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import LocatedError, describe
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import SizeWriter, emit, index_constant
from dlcomp.frontend.mlir.indexing import loop_of
from dlcomp.lowering.emit import branch, compare, constant, convert, integer_type, op
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline

_DIALECTS = {"arith", "math", "scf", "memref", "vector", "linalg", "tensor", "ub", "affine"}
_DIALECTS |= {"bufferization"}
_OTHERS = {"func.func", "func.return", "cf.assert"}
_UNCHECKED = re.compile(
    r"vector\.(masked|gather|scatter|expandload|compressstore|print|type_cast)"
    r"|memref\.(reinterpret_cast|view|re?shape|realloc|extract_|dma_)|bufferization\.dealloc"
)
"""They may reach outside a buffer, or call what a compiled model does not have."""
_DIVISIONS = re.compile(r"arith\.(ceil|floor)?(div|rem)[su]i")
_TO_BUFFERS = """
    convert-elementwise-to-linalg, eliminate-empty-tensors, func.func(lower-vector-mask),
    one-shot-bufferize, canonicalize, cse, canonicalize
"""
_TO_LOOPS = "func.func(lower-vector-multi-reduction), convert-vector-to-scf{full-unroll}"
_TIDY = """
    fold-memref-alias-ops, expand-strided-metadata, lower-affine, canonicalize, cse,
    int-range-optimizations, canonicalize
"""


def lower(module: ir.Module) -> list[tuple[ir.Location, str]]:
    """Gives the faults that it may report, from site 1 on. It returns after reporting one."""
    root = module.operation

    def run(pipeline: str) -> None:
        run_pipeline(root, parse_pipeline(pipeline))

    for operation in walk.nested(root):
        name = operation.name
        if (name.partition(".")[0] not in _DIALECTS and name not in _OTHERS) or _UNCHECKED.match(
            name
        ):
            raise LocatedError(operation.location, f"cannot compile {name}")
    run(_TO_BUFFERS)
    for operation in walk.nested(root):
        with ir.InsertionPoint(operation), operation.location:
            _prepare(operation)
    if not all(map(_is_task, walk.nested(root, "scf.forall"))):
        run("scf-forall-to-for")
    run("convert-linalg-to-loops, generate-runtime-verification{verbose-level=0}")
    for operation in walk.nested(root):
        with ir.InsertionPoint(operation), operation.location:
            _guard(operation)
    run(f"{_TO_LOOPS}, {_TIDY}")
    _keep_flags_in_bytes(root)
    return _report_assertions(root)


def _keep_flags_in_bytes(root: ir.Operation) -> None:
    """As a model's tensors do. The lowering to LLVM cannot store an `i1`."""
    flag, byte = integer_type(1), integer_type(8)
    buffers = [x for x in walk.values_within(root) if isinstance(x.type, ir.MemRefType)]
    for buffer in (x for x in buffers if x.type.element_type == flag):
        buffer.set_type(ir.MemRefType.get(buffer.type.shape, byte, buffer.type.layout))
        for user in walk.users(buffer):
            with ir.InsertionPoint(user), user.location:
                if user.name == "memref.store":
                    user.operands[0] = convert("arith.extui", user.operands[0], byte)
                elif user.name == "memref.load":
                    loaded = emit("memref.load", *user.operands, to=byte)
                    user.result.replace_all_uses_with(compare("ne", loaded, 0))
                    erase(user)
                elif user.name.startswith("vector."):
                    raise LocatedError(user.location, f"cannot compile {user.name} of booleans")
    for function in functions.definitions(root):
        functions.set_type(function, [x.type for x in walk.body(function).arguments], [])


def _is_task(forall: ir.Operation) -> bool:
    """The runtime's pool runs one loop at a time, from 0 in steps of 1."""
    starts, steps = (forall.attributes[x] for x in ("staticLowerBound", "staticStep"))
    return {*starts} == {0} and {*steps} == {1} and not walk.nested(forall, forall.name)


def _prepare(operation: ir.Operation) -> None:
    """Memory comes from the runtime's scratch, where each allocation has one place."""
    name, results = operation.name, list(operation.results)
    if name.startswith(("tensor.", "bufferization.")):
        raise LocatedError(operation.location, f"cannot give {name} a buffer")
    if name in ("scf.for", "scf.while") and any(isinstance(x.type, ir.MemRefType) for x in results):
        raise LocatedError(operation.location, "a loop must update the buffers that it carries")
    if name == "memref.copy":
        linalg.copy(operation.operands[0], outs=[operation.operands[1]])
    elif name == "memref.alloca":
        results[0].replace_all_uses_with(memref.alloc(results[0].type, [*operation.operands], []))
    elif name != "memref.dealloc":
        return
    erase(operation)


def _assert(condition: ir.Value, message: str) -> None:
    ir.Operation.create("cf.assert", [], [condition], {"msg": ir.StringAttr.get(message)})


def _guard(operation: ir.Operation) -> None:
    """Checks what upstream's run-time verification does not."""
    name, operands = operation.name, list(operation.operands)
    if _DIVISIONS.fullmatch(name):
        _guard_division(*operands, is_signed=name.endswith("si"))
    elif name == "scf.for":
        _assert(compare("sgt", operands[2], 0), "the step of a loop must be positive")
    elif re.fullmatch(r"vector\.(load|store|transfer_read|transfer_write)", name):
        vector = operation.result if len(operation.results) else operands.pop(0)
        buffer, *indices = operands[: 1 + operands[0].type.rank]
        for axis, (index, count) in enumerate(zip(indices, _reach(operation, buffer, vector))):
            size = emit("memref.dim", buffer, index_constant(axis))
            fits = compare("sle", index, op("arith.subi", size, count))
            is_inside = compare("sge", index, 0)
            _assert(
                op("arith.andi", is_inside, fits) if count else is_inside, "out-of-bounds access"
            )


def _reach(access: ir.Operation, buffer: ir.Value, vector: ir.Value) -> list[int]:
    """How many elements it takes along each axis, or 0 where it stops at the end by itself."""
    rank, shape = buffer.type.rank, vector.type.shape
    if "transfer" not in access.name:
        return [*[1] * (rank - len(shape)), *shape]
    axes = [*map(loop_of, ir.AffineMapAttr(access.attributes["permutation_map"]).value.results)]
    promised = [x.value for x in access.attributes["in_bounds"]]
    if ir.DenseI32ArrayAttr(access.attributes["operandSegmentSizes"])[3]:  # It has a mask.
        promised = [axis is None for axis in axes]
        access.attributes["in_bounds"] = ir.ArrayAttr.get([*map(ir.BoolAttr.get, promised)])
    counts = {axis: size * is_inside for axis, size, is_inside in zip(axes, shape, promised)}
    return [counts.get(axis, 1) for axis in range(rank)]


def _guard_division(dividend: ir.Value, divisor: ir.Value, *, is_signed: bool) -> None:
    """x86 traps on both."""
    to = divisor.type
    element = to.element_type if isinstance(to, ir.VectorType) else to

    def require(is_fine: ir.Value, message: str) -> None:
        if isinstance(to, ir.VectorType):
            row = ir.VectorType.get([math.prod(to.shape)], is_fine.type.element_type)
            flat, kind = emit("vector.shape_cast", is_fine, to=row), "#vector.kind<and>"
            is_fine = emit(
                "vector.reduction", flat, to=row.element_type, kind=ir.Attribute.parse(kind)
            )
        _assert(is_fine, message)

    require(compare("ne", divisor, 0), "integer division by zero")
    if is_signed:
        lowest = constant(-(2 ** (getattr(element, "width", 64) - 1)), to)
        fits = op("arith.ori", compare("ne", dividend, lowest), compare("ne", divisor, -1))
        require(fits, "an integer division overflows")


def _report_assertions(root: ir.Operation) -> list[tuple[ir.Location, str]]:
    sites: dict[tuple[str, str], tuple[ir.Location, str]] = {}
    for assertion in walk.nested(root, "cf.assert"):
        text = ir.StringAttr(assertion.attributes["msg"]).value
        cause = found[1] if (found := re.search(r"(?m)^\^ (.*)", text)) else text
        key = describe(assertion.location), cause
        sites.setdefault(key, (assertion.location, cause.replace("{}", "{ }")))

        def report(site: int = [*sites].index(key) + 1) -> list[ir.Value]:
            Report(site, ()).create()
            return []

        with ir.InsertionPoint(assertion), assertion.location:
            branch(SizeWriter(), compare("eq", assertion.operands[0], 0), [], report)
    return [*sites.values()]


def is_written(buffer: ir.Value) -> bool:
    aliases = [buffer]
    for user in (x for alias in aliases for x in walk.users(alias)):
        if re.search("store|write|atomic|yield|condition", user.name):
            return True
        aliases += [x for x in user.results if isinstance(x.type, ir.MemRefType)]
    return False
