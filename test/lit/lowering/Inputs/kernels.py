"""Lets a test give a schedule to a kernel of `kernels.mlir` without spelling the kernel out."""

from pathlib import Path

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.passes.infra.registry import register_pass


@register_pass("fill-in-kernels")
def fill_in_kernels(root: ir.Operation) -> None:
    """Replaces each declaration by the kernel that its attribute `like` names."""
    library = ir.Module.parse(Path(__file__).with_suffix(".mlir").read_text())
    kernels = ir.SymbolTable(library.operation)
    for stub in walk.nested(root, "func.func"):
        kernel = kernels[stub.attributes["like"].value].clone(ir.InsertionPoint(stub))
        kernel.operation.location = stub.location
        for name, value in stub.attributes.items():
            if name not in {"like", "function_type"}:
                kernel.attributes[name] = value
        stub.erase()
