"""Values that an importer needs at compile time, because they decide a rank or name axes.

If such a value comes from the model's inputs, the error says from which, and the model is compiled
when it is called. So use these, and not `build.known` or `build.to_sizes` and an error of your own.
"""

from collections.abc import Iterable
from typing import NoReturn, TypeAlias

from mlir import ir

from dlcomp.dialects.attributes import NAME
from dlcomp.dialects.core import Array, Ints, Tensor, current_context, functions, locations, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import AxisOf, Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.tensors import check_rank
from dlcomp.frontend.specialization import LARGEST_VALUE, MANY, Question, Undecided
from dlcomp.runtime.program import PART_SEPARATOR


def static_size(size: Size, what: str) -> int:
    if isinstance(size, int):
        return size
    # A condition mostly asks whether a size is 1, and then one compile can serve all larger ones.
    return _ask(_origins(size), what, roughly=sizes.bounds(size) == (0, 1))


def static_value(tensor: Tensor, what: str) -> Array:
    value = build.known(tensor)
    return _ask([tensor.value], what) if value is None else value


def static_ints(values: Tensor | Ints, what: str) -> Ints:
    if isinstance(values, Tensor):
        if sizes.product(values.shape) == 0:
            return ()
        return tuple(int(value) for value in static_value(values, what).flat)
    return values


def static_int(value: Tensor, what: str) -> int:
    return static_ints(build.reshape(value, ()), what)[0]


def size_list(values: Tensor, what: str) -> list[Size]:
    """A list of integers whose length is needed at compile time, but not its entries."""
    check_rank(static_size(sizes.product(values.shape), f"the length of {what}"))
    return build.to_sizes(values)


Origin: TypeAlias = ir.Value | AxisOf


def _origins(size: Size) -> list[Origin]:
    found = (symbol.origin for symbol in sizes.symbols(size))
    return [origin for origin in found if isinstance(origin, ir.Value | AxisOf)]


def _ask(origins: Iterable[Origin], what: str, *, roughly: bool = False) -> NoReturn:
    """Raises `Undecided` if seeing the inputs would settle `origins`, and else refuses."""
    questions = [_question(argument, roughly) for argument in _arguments_behind(origins)]
    answerable = sorted({question for question in questions if question}, key=repr)
    cause = f"{what} must be known at compile time"
    if not questions or None in questions:
        raise DlcompError(f"{cause}, but depends on data")
    names = ", ".join(dict.fromkeys(repr(question.input) for question in answerable))
    place = locations.describe(ir.Location.current)
    raise Undecided(f"{place}: {cause}, but depends on input {names}", tuple(answerable))


def _arguments_behind(origins: Iterable[Origin]) -> list[Origin]:
    """The arguments of blocks that `origins` are computed from, or only their axes."""
    pending, seen, arguments = list(origins), set[Origin](), []
    while pending:
        if (origin := pending.pop()) in seen:
            continue
        seen.add(origin)
        operation = walk.defining(origin.tensor if isinstance(origin, AxisOf) else origin)
        if operation is None:
            arguments.append(origin)
        elif operation.name == "tensor.dim":
            pending += _origins(current_context().analysis.size(operation.result))
        else:
            pending += [*operation.operands, *walk.captures(operation)]
    return arguments


def _question(origin: Origin, roughly: bool) -> Question | None:
    argument = ir.BlockArgument(origin.tensor if isinstance(origin, AxisOf) else origin)
    function = argument.owner.owner.operation
    if function.name != "func.func":
        return None
    attributes = functions.port_attributes(function, "arg", argument.arg_number)
    name, shape = ir.StringAttr(attributes[NAME]).value, Tensor(argument).shape
    if PART_SEPARATOR in name:
        return None
    if isinstance(origin, AxisOf):
        is_new = not sizes.at_most(MANY, shape[origin.axis])
        return Question(name, "rough size" if roughly and is_new else "size", origin.axis)
    is_data = len(shape) > 1 or sizes.at_most(LARGEST_VALUE + 1, sizes.product(shape))
    return None if is_data else Question(name, "value")
