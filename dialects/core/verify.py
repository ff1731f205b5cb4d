"""Verifies a module: MLIR checks the structure, and each declared op checks its own types."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.containers import OpSet
from dlcomp.dialects.core.declare import DECLARED, Op, Trait, each_result, view
from dlcomp.dialects.core.locations import Diagnostic, LocatedError, located
from dlcomp.dialects.core.tensor import DYNAMIC, TensorType, current_context
from dlcomp.dialects.dltensor.ops import Empty
from dlcomp.errors import DlcompError


class UpstreamError(LocatedError):
    """Reads as the first error that MLIR reported, and keeps all of them with their notes."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics[0].location, diagnostics[0].message)
        self.diagnostics = diagnostics


def verify(root: ir.Operation) -> None:
    """Raises a `LocatedError` for the first fault."""
    with root.context:
        verify_structure(root)
        _verify_version(root)
        try:
            for function in functions.definitions(root):
                with located(function.location):
                    _verify_axis_names(function)
            # Borrowed ops have upstream's verifier.
            own = {name for name in DECLARED if not name.startswith("tensor.")}
            pending = OpSet(x for x in walk.nested(root) if x.name in own)
            for operation in list(pending):
                with located(operation.location):
                    _verify_place(operation, pending)
                    _verify_op(operation)
                pending.remove(operation)
        finally:
            current_context().analysis.clear()


def verify_structure(root: ir.Operation) -> None:
    """MLIR's part of `verify`, which is all that upstream's passes rely on."""
    try:
        root.verify()
    except ir.MLIRError as error:
        raise from_mlir_error(error) from None


def from_mlir_error(
    error: Exception, relocate: Callable[[ir.Location], ir.Location] = lambda at: at
) -> DlcompError:
    """The diagnostics of an `ir.MLIRError`, with their locations."""
    found = [
        flattened
        for reported in getattr(error, "error_diagnostics", ())
        for flattened in with_notes(reported, relocate)
    ]
    return UpstreamError(found) if found else DlcompError(str(error))


def with_notes(
    reported: Any, relocate: Callable[[ir.Location], ir.Location] = lambda at: at
) -> list[Diagnostic]:
    """A copy of one of MLIR's diagnostics, which live no longer than their handler's call."""
    return [
        Diagnostic(each.severity.name.lower(), relocate(each.location), str(each.message))
        for each in (reported, *reported.notes)
    ]


def _verify_version(root: ir.Operation) -> None:
    if functions.VERSION not in root.attributes:
        return
    version = root.attributes[functions.VERSION]
    if not isinstance(version, ir.IntegerAttr) or _is_too_wide(version) or version.value < 1:
        raise LocatedError(root.location, f"{functions.VERSION} must be a positive integer")
    if version.value > functions.CURRENT_VERSION:
        cause = f"this is dlgraph version {version.value}, newer than {functions.CURRENT_VERSION}"
        raise LocatedError(root.location, cause, hint="upgrade dlcomp")


def _verify_axis_names(function: ir.Operation) -> None:
    signature = functions.type_of(function)
    for group, types in (("arg", signature.inputs), ("res", signature.results)):
        for number, port in enumerate(types):
            if isinstance(port, ir.RankedTensorType):
                functions.axis_names(function, number, port.rank, group)


def _verify_place(operation: ir.Operation, unverified: OpSet) -> None:
    """MLIR lets values form cycles in a module's body, and in blocks that nothing jumps to."""
    if operation.parent is None or operation.parent.name == "builtin.module":
        raise DlcompError(f"{operation.name}: must be inside a function")
    if any(walk.defining(operand) in unverified for operand in operation.operands):
        raise DlcompError(f"{operation.name}: its operands must be defined above it")


def _verify_op(operation: ir.Operation) -> None:
    cls = DECLARED[operation.name]
    lists = [name for name, codec in cls.codecs.items() if codec.label == "sizes"]
    marked = sum(str(operation.attributes[name]).count('"?"') for name in lists)
    given = sum(isinstance(operand.type, ir.IndexType) for operand in operation.operands)
    if marked != given:
        raise DlcompError(f'{operation.name}: {marked} sizes are "?", but {given} are operands')
    op = _view_untrusted(operation)
    inferred = op.infer()
    actual = [result.type for result in operation.results]
    wanted = [x.to_mlir() if isinstance(x, TensorType) else x for x in each_result(inferred)]
    fits = len(actual) == len(wanted) and all(map(is_compatible, wanted, actual))
    op.require(fits, f"the result must be {inferred}, not {', '.join(map(str, actual)) or None}")
    if op.out is not None:
        op.require(op.out.value.type == actual[0], "the destination must have the result's type")
        _verify_inputs_are_defined(op)
    if op.has(Trait.ELEMENTWISE):
        _verify_same_axes(op)


def _verify_inputs_are_defined(op: Op) -> None:
    """The types cannot tell a destination that was put among the inputs."""
    for number, tensor in enumerate(op.inputs):
        source = walk.defining(tensor.value)
        is_undefined = source is not None and source.name == Empty.name
        if is_undefined and tensor != op.out and 0 not in tensor.mlir_type.shape:
            op.refuse(f"input {number} is undefined; the destination must come after the inputs")


def _verify_same_axes(op: Op) -> None:
    result = op.result.mlir_type
    for tensor in op.inputs:
        like_result = ir.RankedTensorType.get(tensor.mlir_type.shape, result.element_type)
        if not is_compatible(like_result, result):
            op.refuse("it is elementwise, so its operands must have the result's axes")


def _view_untrusted(operation: ir.Operation) -> Op:
    if not any(map(_is_too_wide, operation.attributes.values())):
        with suppress(ValueError, TypeError, RuntimeError, OverflowError, MemoryError):
            if (op := view(operation)) is not None:
                return op
    raise DlcompError(f"{operation.name}: an attribute or the result is malformed")


def _is_too_wide(attribute: ir.Attribute) -> bool:
    """The bindings abort on reading an integer that has more than 64 bits."""
    if isinstance(attribute, ir.ArrayAttr):
        return any(map(_is_too_wide, attribute))
    kind = attribute.type if isinstance(attribute, ir.IntegerAttr) else None
    return isinstance(kind, ir.IntegerType) and kind.width > 64


def is_compatible(left: ir.Type, right: ir.Type) -> bool:
    """Whether the types are equal, but for sizes that only one of them states."""
    if not isinstance(left, ir.RankedTensorType) or not isinstance(right, ir.RankedTensorType):
        return bool(left == right)
    return (left.element_type, left.rank) == (right.element_type, right.rank) and all(
        a == b or DYNAMIC in (a, b) for a, b in zip(left.shape, right.shape, strict=True)
    )
