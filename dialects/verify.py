"""Verifies a module: MLIR checks the structure, and each declared op checks its own types."""

from mlir import ir

from dlcomp.dialects import functions, walk
from dlcomp.dialects.declare import DECLARED, Op, view
from dlcomp.dialects.locations import LocatedError, located
from dlcomp.dialects.tensor import DYNAMIC, TensorType, current_context
from dlcomp.errors import DlcompError


def verify(root: ir.Operation) -> None:
    """Raises a `LocatedError` for the first fault."""
    with root.context:
        try:
            root.verify()
        except ir.MLIRError as error:
            raise from_mlir_error(error) from None
        try:
            _verify_version(root)
            for operation in walk.nested(root, *DECLARED):
                with located(operation.location):
                    _verify_op(operation)
        finally:
            current_context().facts.clear()


def from_mlir_error(error: Exception) -> DlcompError:
    """The first diagnostic of an `ir.MLIRError`, with its location."""
    for diagnostic in getattr(error, "error_diagnostics", ()):
        return LocatedError(diagnostic.location, diagnostic.message)
    return DlcompError(str(error))


def _verify_version(root: ir.Operation) -> None:
    if functions.VERSION in root.attributes:
        version = root.attributes[functions.VERSION]
        if not isinstance(version, ir.IntegerAttr) or version.value > functions.CURRENT_VERSION:
            cause = f"this is dlgraph of version {version}, newer than {functions.CURRENT_VERSION}"
            raise LocatedError(root.location, cause, hint="upgrade dlcomp")


def _verify_op(operation: ir.Operation) -> None:
    try:
        op = view(operation)
    except (ValueError, TypeError, StopIteration, RuntimeError):
        raise DlcompError(
            f"{operation.name}: its attributes, sizes or result are malformed"
        ) from None
    assert op is not None
    marked = sum(str(operation.attributes[name]).count('"?"') for name in _size_fields(op))
    given = len(operation.operands) - len(op.inputs) - (op.out is not None)
    op.require(marked == given, f'{marked} sizes are "?", but {given} are given as operands')
    inferred = op.infer()
    actual = [result.type for result in operation.results]
    if isinstance(inferred, TensorType):
        fits = len(actual) == 1 and _is_compatible(inferred.to_mlir(), actual[0])
    else:
        fits = actual == ([] if inferred is None else [inferred])
    op.require(fits, f"the result must be {inferred}, not {', '.join(map(str, actual)) or None}")
    if op.out is not None:
        op.require(op.out.value.type == actual[0], "the destination must have the result's type")


def _size_fields(op: Op) -> list[str]:
    return [name for name, codec in op.codecs.items() if codec.label == "sizes"]


def _is_compatible(expected: ir.RankedTensorType, actual: ir.Type) -> bool:
    return (
        isinstance(actual, ir.RankedTensorType)
        and (actual.element_type, actual.rank) == (expected.element_type, expected.rank)
        and all(
            a == b or DYNAMIC in (a, b) for a, b in zip(actual.shape, expected.shape, strict=True)
        )
    )
