"""Cuts a planned module into units that are compiled apart, and then linked."""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.attributes import KERNEL
from dlcomp.dialects.core import OpSet, functions, walk
from dlcomp.dialects.core.fields import integer

FEWEST_KERNELS = 8
"""For fewer, starting processes takes as long as they save."""
_HIDDEN = 1


@dataclass(frozen=True)
class Unit:
    """One kernel, or else the entry with a stand-in for every kernel."""

    whole: ir.Module
    members: list[ir.Operation]
    kernels: list[ir.Operation]
    is_entry: bool = False

    @staticmethod
    def of_entry(whole: ir.Module) -> "Unit":
        return Unit(whole, walk.operations(whole.body), functions.kernels(whole.operation), True)

    @staticmethod
    def of_kernels(whole: ir.Module) -> list["Unit"]:
        declarations = [*filter(_is_declaration, walk.operations(whole.body))]
        return [Unit(whole, [*declarations, x], [x]) for x in functions.kernels(whole.operation)]

    def extract(self) -> ir.Module:
        """A module of its own, which leaves the whole as it is."""
        with self.whole.context, self.whole.operation.location:
            module, stubbed = ir.Module.create(), OpSet(self.kernels if self.is_entry else ())
            with ir.InsertionPoint(module.body):
                for member in self.members:
                    if member in stubbed:
                        _stand_in(member)
                    else:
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
    kernels = sorted(Unit.of_kernels(module), key=_stage_count, reverse=True)
    return [Unit.of_entry(module), *kernels] if len(kernels) >= FEWEST_KERNELS else []


def _stage_count(unit: Unit) -> int:
    """A guess at how long it takes. A long one that began last would leave the other cores idle."""
    return len(walk.nested(unit.kernels[0], "linalg.generic"))


def _is_declaration(member: ir.Operation) -> bool:
    return member.name == "func.func" and len(member.regions[0].blocks) == 0


def _stand_in(kernel: ir.Operation) -> None:
    """An empty body, through which the passes change the signature as they do the kernel's."""
    name, inputs = functions.name_of(kernel), functions.type_of(kernel).inputs
    empty = functions.create(name, inputs, private=True)
    empty.attributes[KERNEL] = ir.UnitAttr.get()
    functions.finish(empty, [])
