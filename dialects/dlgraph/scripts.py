"""Kernel scripts in the IR: functions of `scf` loops on buffers, which a model calls on tensors.

The call is to a declaration, and names the script. Each result is what the script has left in one
of the operands. Passes over a model leave its scripts alone, since a schedule names their loops.
"""

from collections.abc import Iterable, Sequence
from itertools import count

from mlir import ir

from dlcomp.dialects.attributes import LOOP, NAME, SCRIPT, WRITTEN
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.declare import Op, Trait, declare
from dlcomp.dialects.core.tensor import Sizes, current_context
from dlcomp.support.digest import short_key

FAULT_PORTS = ("fault.site", "fault.value", "fault.limit")
"""The names of the arguments, each one int64, in which a script leaves its first report.

The first holds 0, or else twice the site plus 1.
"""


@declare("dlgraph", Trait.HOST)
class Report(Op):
    """Records a fault of a kernel script, with up to two `values`, unless it has had one already.

    The script goes on. Its caller finds `site`, a positive number, and stops the run.
    """

    site: int
    values: Sizes

    def infer(self) -> None:
        self.require(self.site > 0, "the site must be positive")
        self.require(len(self.values) < len(FAULT_PORTS), "too many values to report")


def call(
    declaration: str, script: str, operands: Sequence[ir.Value], written: Sequence[int]
) -> ir.Operation:
    operation = functions.call(declaration, operands, [operands[n].type for n in written])
    operation.attributes[SCRIPT] = ir.FlatSymbolRefAttr.get(script)
    operation.attributes[WRITTEN] = ir.DenseI64ArrayAttr.get(written)
    return operation


def publish(
    function: ir.Operation, operands: Sequence[ir.Value], written: Sequence[int]
) -> tuple[str, str]:
    """Names the script by its contents, and declares it on tensors. Gives both names."""
    types = [x.type for x in operands]
    text = f"{function.get_asm(use_local_scope=True, print_generic_op_form=True)}{types}{written}"
    name = functions.name_of(function).encode("ascii", "replace").decode().replace("?", "_")
    script, module = short_key(name, text), function.parent
    if script in ir.SymbolTable(module):
        current_context().analysis.forget(walk.values_within(function))
        function.erase()
    else:
        function.attributes["sym_name"] = ir.StringAttr.get(script)
        declaration = functions.declare(
            module, f"{script}.call", types, [types[n] for n in written]
        )
        declaration.attributes[SCRIPT] = ir.UnitAttr.get()
    return f"{script}.call", script


def is_call(operation: ir.Operation) -> bool:
    return operation.name == "func.call" and SCRIPT in operation.attributes


def called_by(call: ir.Operation) -> str:
    return str(ir.FlatSymbolRefAttr(call.attributes[SCRIPT]).value)


def written_by(call: ir.Operation) -> list[int]:
    return list(ir.DenseI64ArrayAttr(call.attributes[WRITTEN]))


def text_of(operation: ir.Operation, attribute: str) -> str | None:
    found = dict(operation.attributes.items()).get(attribute)
    return str(found.value) if isinstance(found, ir.StringAttr) else None


def name_of(value: ir.Value) -> str | None:
    """What the source calls an argument of a script, or a buffer that it allocates."""
    if (source := walk.defining(value)) is not None:
        return text_of(source, NAME)
    owner = value.owner.owner.operation
    if owner.name != "func.func":
        return text_of(owner, LOOP)
    if value.owner != walk.body(owner):
        return None
    name = functions.port_attributes(owner, "arg", ir.BlockArgument(value).arg_number)
    return str(name[NAME].value) if NAME in name else None


def fault_buffers(script: ir.Operation) -> list[ir.Value]:
    named = {name_of(argument): argument for argument in walk.body(script).arguments}
    return [named[name] for name in FAULT_PORTS if name in named]


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    used, stem = set(taken), wanted + "_" * wanted[-1:].isdigit()
    candidates = (wanted if number == 1 else f"{stem}{number}" for number in count(1))
    return next(name for name in candidates if name not in used)
