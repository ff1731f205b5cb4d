"""A kernel script as a model to tune, with the space of `auto` or one that its author declares."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from dlcomp.compiler.deferred import Feed
from dlcomp.dialects.io.files import write_module
from dlcomp.errors import DlcompError, ScheduleError
from dlcomp.lowering.schedule.steps import fields_of
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.program import Placeholder, TensorSpec
from dlcomp.runtime.seeded import seeded_inputs
from dlcomp.script.arguments import describe
from dlcomp.script.function import Script
from dlcomp.script.schedule import Schedule, plan_of, source_of
from dlcomp.support.choices import Choices, Chooser
from dlcomp.tuning.session import ScriptSubject
from dlcomp.tuning.tasks import Declared

T = TypeVar("T")
Template = Callable[[Schedule, Callable[[str, Iterable[Any]], Any]], Schedule]


def as_model(
    script: Script, examples: Sequence[Any], template: Template | None, target: str, path: Path
) -> tuple[ScriptSubject, Feed]:
    """Writes it to `path`, with its default schedule."""
    plain = script.schedule(*examples, target=target)
    default = plain.auto() if template is None else _fill(template, plain, Chooser({}))
    write_module(default.lower(), path)

    def recipe(choices: Choices) -> Declared | None:
        assert template is not None
        try:
            plan = plan_of(_fill(template, plain, choose := Chooser(choices)))
        except ScheduleError:
            return None
        return Declared([[*map(fields_of, plan.steps)]], plan.intrinsics, choose.decisions)

    def feed(specs: Sequence[TensorSpec]) -> dict[str, Array]:
        _, values = describe(script.bind(tuple(examples), {}))
        given = {x.name: y for x, y in zip(specs, values) if not isinstance(y, Placeholder)}
        missing = [x for x in specs if x.name not in given]
        if dynamic := [x.name for x in missing if not all(isinstance(n, int) for n in x.shape)]:
            raise DlcompError(f"'{dynamic[0]}' has a named size, but tuning needs one to run at")
        return seeded_inputs(missing) | given

    return ScriptSubject(source_of(plain).key, recipe if template else None), feed


def _fill(template: Template, plain: Schedule, chooser: Chooser) -> Schedule:
    def choose(name: str, options: Iterable[T]) -> T:
        """Options go by position, but numbers by value: searches then know which are near."""
        if not isinstance(name, str) or not isinstance(options, Iterable):
            raise DlcompError('choose takes a name and options, as in choose("rows", [6, 4, 8])')
        if not (values := list(options)):
            raise DlcompError(f"the parameter '{name}' has no options")
        numbers = [int(x) for x in values if isinstance(x, Integral) and int(x) >= 0]
        codes = numbers if len(numbers) == len(values) else list(range(len(values)))
        return values[codes.index(chooser(name, codes[0], codes))]

    schedule = template(plain, choose)
    if not isinstance(schedule, Schedule) or source_of(schedule) is not source_of(plain):
        raise DlcompError("schedule must return what it has made of the Schedule that it is given")
    if not plan_of(schedule).steps:
        raise ScheduleError("a schedule to tune must take at least one step")
    return schedule
