"""The passes of differentiation."""

from mlir import ir

from dlcomp.dialects.attributes import AXES, CUSTOM_GRADIENT, NAME
from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph.marks import StopGradient, Watch
from dlcomp.errors import DlcompError
from dlcomp.passes.autodiff import custom
from dlcomp.passes.autodiff.backward import gradients
from dlcomp.passes.autodiff.flow import is_float
from dlcomp.passes.infra.cleanup import remove_dead_code, remove_identities
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass


@register_pass("differentiate")
def differentiate(
    root: ir.Operation, *, argnums: str = "", result: int = 0, value: bool = False
) -> None:
    """Makes each entry give the gradients of the sum of a result, by default for all floats."""
    called = {*map(functions.callee_of, walk.nested(root, "func.call"))}
    for function in (x for x in functions.hosts(root) if functions.name_of(x) not in called):
        with located(function.location):
            _differentiate(function, argnums, result, value)


def _differentiate(function: ir.Operation, argnums: str, result: int, keeps_value: bool) -> None:
    arguments, end = list(walk.body(function).arguments), walk.terminator(walk.body(function))
    names = (
        argnums.split(",") if argnums else [str(n) for n, x in enumerate(arguments) if is_float(x)]
    )
    if unknown := [x for x in names if x not in map(str, range(len(arguments)))]:
        raise DlcompError(f"there is no argument {unknown[0]!r}; the function has {len(arguments)}")
    if not names or len(walk.blocks(function)) > 1 or not 0 <= result < len(end.operands):
        raise DlcompError(f"it needs one block, an argument of floats, and a result {result}")
    numbers, output = [*map(int, names)], end.operands[result]
    if not all(
        isinstance(x.type, ir.RankedTensorType) for x in (output, *(arguments[n] for n in numbers))
    ):
        raise DlcompError("only tensors have gradients")
    with ir.InsertionPoint(end):
        found = gradients(Tensor(output), [Tensor(arguments[number]) for number in numbers])
    ports = [functions.port_attributes(function, "res", result)] * keeps_value
    for number in numbers:
        given = functions.port_attributes(function, "arg", number)
        name = given[NAME].value if NAME in given else f"input{number}"
        axes = {AXES: given[AXES]} if AXES in given else {}
        ports.append({NAME: ir.StringAttr.get(f"{name}_gradient"), **axes})
    erase(end)
    functions.finish(function, [output] * keeps_value + [x.value for x in found])
    functions.set_port_attributes(function, "res", ports)
    remove_dead_code(function)


@register_pass("drop-gradient-marks")
def drop_gradient_marks(root: ir.Operation) -> None:
    """Removes stop_gradient, watch and custom VJPs, which other passes could not see through."""
    for mark in filter(custom.is_mark, walk.nested(root, custom.NAME)):
        for result, output in zip(mark.results, mark.operands):
            result.replace_all_uses_with(output)
        erase(mark)
    remove_identities(root, StopGradient.name, Watch.name)
    for call in walk.nested(root, "func.call"):
        if CUSTOM_GRADIENT in call.attributes:
            del call.attributes[CUSTOM_GRADIENT]
