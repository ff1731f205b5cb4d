"""Translates a script for one signature, into a function at the insertion point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import Leaf, Signature
from dlcomp.script.definition import Definition
from dlcomp.script.semantics.numbers import Type, is_number
from dlcomp.script.source import Beyond, Span
from dlcomp.script.translation import slices
from dlcomp.script.translation.indices import LARGEST_SIZE_ARGUMENT
from dlcomp.script.translation.kernel import Array, Interface, Kernel
from dlcomp.script.translation.scopes import Lessons, Retry, type_of
from dlcomp.script.translation.statements import Frame


@dataclass(frozen=True)
class Result:
    port: int
    number_type: Type | None = None
    """If it is a number and no array."""


@dataclass(frozen=True)
class Translation:
    function: ir.Operation
    interface: Interface
    results: Any
    """A `Result`, None, or a tuple of these."""
    updated: dict[int, int]
    """The port of each leaf that the script writes to."""
    constants: dict[int, Any]
    """The leaves whose values have been compiled in."""
    casts: dict[tuple[Span, str], Type | None]


def map_results(function: Callable[[Result], Any], results: Any) -> Any:
    if isinstance(results, tuple):
        return tuple(map_results(function, x) for x in results)
    return None if results is None else function(results)


def translate(
    definition: Definition,
    signature: Signature,
    values: Sequence[Any],
    *,
    for_emulation: bool = False,
    fixes_numbers: bool = False,
) -> Translation:
    """`values` has an example for each leaf."""
    fixed = {n for n, x in enumerate(values) if fixes_numbers and is_number(x)}
    lessons = Lessons(constants=fixed)
    while True:
        kernel = Kernel(definition.name)
        try:
            with ir.InsertionPoint(walk.body(kernel.function)):
                return _attempt(definition, signature, values, kernel, lessons, for_emulation)
        except Retry:
            erase(kernel.function)
        except BaseException:
            erase(kernel.function)
            raise


def _attempt(
    definition: Definition,
    signature: Signature,
    values: Sequence[Any],
    kernel: Kernel,
    lessons: Lessons,
    for_emulation: bool,
) -> Translation:
    def argument(leaf: Leaf) -> Any:
        if isinstance(leaf.kind, Placeholder):
            return kernel.array_argument(leaf, leaf.kind)
        is_known = is_number(values[leaf.number])
        if leaf.number in lessons.constants and not is_known:
            raise DlcompError(f"the script needs the value of '{leaf.name}', which is traced")
        if leaf.number in lessons.constants:
            return values[leaf.number]
        if leaf.number in lessons.sizes and not (
            is_known and abs(int(values[leaf.number])) > LARGEST_SIZE_ARGUMENT
        ):
            return kernel.size_argument(leaf, leaf.kind)
        return kernel.number_argument(leaf, leaf.kind)

    def structured(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(structured, x))
        return given[x.number] if isinstance(x, Leaf) else x

    given = [argument(leaf) for leaf in signature.leaves]
    arguments = {name: structured(x) for name, x in signature.parameters}
    frame = Frame(definition, arguments, kernel, lessons)
    frame.skips_effects = for_emulation
    returned = frame.run()
    with frame.at(definition.body[-1]):
        results = _results(kernel, returned)
        updated = {
            number: kernel.port_of(x.buffer)
            for number, x in enumerate(given)
            if isinstance(x, Array) and x.buffer.is_written
        }
        kernel.finish()
    remove_dead_code(kernel.function)
    constants = {number: values[number] for number in lessons.constants}
    casts = frame.scopes.casts
    return Translation(kernel.function, kernel.interface, results, updated, constants, casts)


def _results(kernel: Kernel, returned: Any) -> Any:
    if returned is None:
        return None
    if isinstance(returned, tuple | list):
        return tuple(_results(kernel, x) for x in returned)
    if isinstance(returned, Array) and returned.picks and returned.shape:
        returned = slices.copy_of(kernel, returned, "result")
    if isinstance(returned, Array) and not returned.picks:
        return Result(kernel.port_of(returned.buffer))
    if (to := type_of(returned)) is None:
        raise Beyond("a script returns numbers, and arrays whose shapes follow from its arguments")
    holder = kernel.allocate("result", (), to.dtype)
    kernel.store(holder, (), kernel.number(returned))
    return Result(kernel.port_of(holder.buffer), to)
