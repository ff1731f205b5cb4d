"""Tidies what one-shot bufferization leaves."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass


@register_pass("drop-kernel-results")
def drop_kernel_results(root: ir.Operation) -> None:
    """Makes kernels return nothing, since each result is the kernel's last argument by now.

    Upstream's pass for this would also drop a result of the model that is one of its inputs.
    """
    for kernel in functions.kernels(root):
        # Bufferization works out of place only by way of a copy.
        for copy in walk.nested(kernel, "memref.copy"):
            if not _is_same_view(*copy.operands):
                raise DlcompError(f"kernel @{functions.name_of(kernel)} must work in place")
            erase(copy)
        erase(walk.terminator(walk.body(kernel)))
        functions.finish(kernel, [])
    for call in filter(functions.is_kernel_call, walk.nested(root, "func.call")):
        operands = list(call.operands)
        with call.location, ir.InsertionPoint(call):
            attributes = dict(call.attributes.items())
            ir.Operation.create("func.call", [], operands, attributes)
        for result in call.results:
            result.replace_all_uses_with(operands[-1])
        erase(call)
    remove_dead_code(root)


def _is_same_view(source: ir.Value, destination: ir.Value) -> bool:
    """An `insert_slice` of what was computed in the slice becomes a copy onto itself."""
    first, second = walk.defining(source), walk.defining(destination)
    if first is None or second is None or not first.name == second.name == "memref.subview":
        return False
    same_operands = list(first.operands) == list(second.operands)
    return same_operands and first.attributes.items() == second.attributes.items()
