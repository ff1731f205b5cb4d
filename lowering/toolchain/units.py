"""Cuts a planned module into units that are compiled apart, and then linked."""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.attributes import KERNEL
from dlcomp.dialects.core import OpSet, functions, walk
from dlcomp.dialects.core.fields import integer

FEWEST_KERNELS = 4
"""In a unit. Starting LLVM's tools takes about half as long as compiling one kernel."""
MOST_UNITS = 32
_HIDDEN = 1


@dataclass(frozen=True)
class Unit:
    """Some kernels, or else the entry with a stand-in for every kernel."""

    whole: ir.Module
    kernels: list[ir.Operation]
    is_entry: bool = False

    def extract(self) -> ir.Module:
        """A module of its own, which leaves the whole as it is."""
        with self.whole.context, self.whole.operation.location:
            module, kernels = ir.Module.create(), OpSet(self.kernels)
            with ir.InsertionPoint(module.body):
                for member in walk.operations(self.whole.body):
                    if self.is_entry and member in kernels:
                        _stand_in(member)
                    elif self.is_entry or member in kernels or _is_declaration(member):
                        member.clone()
        return module

    def expose(self, module: ir.Module) -> None:
        """In the LLVM dialect, lets calls cross between units but not into the library."""
        kind = "available_externally" if self.is_entry else "external"
        symbols = ir.SymbolTable(module.operation)
        with module.context:
            for kernel in self.kernels:
                attributes = symbols[functions.name_of(kernel)].attributes
                attributes["linkage"] = ir.Attribute.parse(f"#llvm.linkage<{kind}>")
                attributes["visibility_"] = integer(_HIDDEN)


def units_of(module: ir.Module) -> list[Unit]:
    """The entry's comes first. Empty if the module is too small to gain from being cut.

    The cut depends on the module alone, so the library is the same however many CPUs make it.
    """
    kernels = functions.kernels(module.operation)
    if (count := min(len(kernels) // FEWEST_KERNELS, MOST_UNITS)) < 2:
        return []
    # Neighbours tend to cost the same, so dealing them out makes even units.
    dealt = [Unit(module, kernels[number::count]) for number in range(count)]
    return [Unit(module, kernels, is_entry=True), *dealt]


def _is_declaration(member: ir.Operation) -> bool:
    return member.name == "func.func" and len(member.regions[0].blocks) == 0


def _stand_in(kernel: ir.Operation) -> None:
    """An empty body, through which the passes change the signature as they do the kernel's."""
    name, inputs = functions.name_of(kernel), functions.type_of(kernel).inputs
    empty = functions.create(name, inputs, private=True)
    empty.attributes[KERNEL] = ir.UnitAttr.get()
    functions.finish(empty, [])
