"""Schedules, as users write them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from mlir import ir

from dlcomp.compiler.module_driver import compile_module
from dlcomp.compiler.options import Options
from dlcomp.compiler.tuning_log import winners_for
from dlcomp.dialects.core import functions
from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.errors import DlcompError, ScheduleError
from dlcomp.lowering.schedule import steps as common
from dlcomp.lowering.schedule.steps import Step, fields_of, step_from
from dlcomp.lowering.script import steps as own
from dlcomp.runtime.arguments import check_path, check_threads
from dlcomp.script.compiled import CompiledScript, Standalone
from dlcomp.script.plan import Plan, has_marked_loops
from dlcomp.script.semantics import keywords
from dlcomp.support.atomic import write_text
from dlcomp.support.locks import fork_guard
from dlcomp.target.cpu import find_target
from dlcomp.target.instruction_sets import resolved

if TYPE_CHECKING:
    from dlcomp.api import Logs
    from dlcomp.lowering.script.polyhedral.steps import Scheduled
    from dlcomp.script.intrinsics import Intrinsic

_ONE_AT_A_TIME = fork_guard()
"""isl's context is not safe for threads."""


class Schedule:
    """The loops of a script. Each step gives a new schedule, or raises `ScheduleError`.

    Loops are named by their variables; a second `i` is `i2`. `print` shows them.
    """

    def __init__(self, source: Standalone, target: str) -> None:
        if not isinstance(target, str):
            raise DlcompError(f'target must be a name such as "host", not {target!r}')
        find_target(target)
        self._source, self._target, self._plan = source, resolved(target), Plan()
        self._modules: list[ir.Module] = []
        """Those that `_state` points into."""
        self._state: Scheduled | None = None
        if has_marked_loops(functions.scripts(source.module.operation)[0]):
            with self._analysing():
                pass

    @contextmanager
    def _analysing(self) -> Iterator[Scheduled]:
        from dlcomp.lowering.script.polyhedral.reading import read_script
        from dlcomp.lowering.script.polyhedral.sets import bounded_effort
        from dlcomp.lowering.script.polyhedral.steps import Scheduled

        with _ONE_AT_A_TIME:
            self._modules = self._modules or [self._source.finished(lambda _: None)]
            with self._modules[0].context, ir.Location.unknown(), bounded_effort():
                if self._state is None:
                    programs = read_script(functions.scripts(self._modules[0].operation)[0])
                    self._state = Scheduled(tuple(programs), find_target(self._target))
                yield self._state

    def _then(self, *steps: Step, intrinsics: dict[str, str] | None = None) -> Schedule:
        plan = Plan(
            (*self._plan.steps, *map(_checked, steps)),
            {**self._plan.intrinsics, **(intrinsics or {})},
        )
        with self._analysing() as state:
            from dlcomp.lowering.script.polyhedral.intrinsics import Intrinsic

            modules = {name: plan.intrinsic(name) for name in intrinsics or ()}
            read = {name: Intrinsic(module.operation) for name, module in modules.items()}
            state = replace(state, intrinsics={**state.intrinsics, **read})
            for step in plan.steps[len(self._plan.steps) :]:
                state = state.after(step)
        result = object.__new__(Schedule)
        vars(result).update(
            vars(self), _plan=plan, _state=state, _modules=[*self._modules, *modules.values()]
        )
        return result

    def _new_name(self, loop: str, suffix: str) -> str:
        return unused_name(f"{loop}_{suffix}", self.loops)

    @property
    def loops(self) -> list[str]:
        """Their names, from the top of the text down."""
        with self._analysing() as state:
            return state.loops

    @property
    def steps(self) -> list[dict[str, Any]]:
        """As they are saved."""
        return [fields_of(step) for step in self._plan.steps]

    def split(self, loop: str, factor: int, inner: str | None = None) -> Schedule:
        """`loop` goes over blocks of `factor`, and `inner` (`<loop>_inner`) within one."""
        return self._then(common.Split(loop, factor, inner or self._new_name(loop, "inner")))

    def tile(self, /, **factors: int) -> Schedule:
        """Splits each loop, as in `tile(i=32, j=64)`, and moves the inner ones inside the outer."""
        inner = [self._new_name(loop, "inner") for loop in factors]
        splits = map(common.Split, factors, factors.values(), inner)
        return self._then(*splits, common.Reorder((*factors, *inner)))

    def fuse(self, loop: str, *others: str) -> Schedule:
        """`loop` takes over the loops that are just inside it, or that follow it."""
        return self._then(*(common.Fuse(loop, other) for other in others))

    def reorder(self, *loops: str) -> Schedule:
        """Puts the loops in this order, in the places that they have between them."""
        return self._then(common.Reorder(loops))

    def skew(self, loop: str, outer: str, factor: int = 1) -> Schedule:
        """Adds `factor` times the counter of `outer` to that of `loop`."""
        return self._then(own.Skew(loop, outer, factor))

    def unroll(self, *loops: str) -> Schedule:
        return self._then(*map(common.Unroll, loops))

    def vectorize(self, loop: str, lanes: int | None = None) -> Schedule:
        """By default, with as many lanes as the target's vectors have."""
        return self._then(common.Vectorize(loop, 0 if lanes is None else lanes))

    def parallel(self, *loops: str) -> Schedule:
        return self._then(common.Parallel(loops))

    def bind(self, loop: str, axis: str) -> Schedule:
        """`axis` is one of a GPU's, such as "threadIdx.x". On a CPU, the loop is parallel."""
        try:
            keywords.check_among(axis, keywords.GPU_AXES, "the axis")
        except DlcompError as error:
            raise ScheduleError(error.message) from None
        return self._then(own.Bind(loop, axis))

    def virtual_thread(self, loop: str, count: int, inner: str | None = None) -> Schedule:
        """Interleaves `count` iterations of `loop`, so that each hides the others' latency."""
        return self._then(own.Interleave(loop, count, inner or self._new_name(loop, "thread")))

    def compute_at(self, buffer: str, loop: str) -> Schedule:
        """Computes in each iteration of `loop` just the part of `buffer` that it reads."""
        return self._then(own.ComputeAt(buffer, loop))

    def cache_read(self, buffer: str, loop: str | None = None, name: str | None = None) -> Schedule:
        """Copies what an iteration of `loop` reads of `buffer`, in the order of its use."""
        return self._then(own.CacheRead(buffer, loop or "", name or f"{buffer}_cache"))

    def cache_write(
        self, buffer: str, loop: str | None = None, name: str | None = None
    ) -> Schedule:
        """Collects what an iteration of `loop` writes of `buffer`, and stores it at the end."""
        return self._then(own.CacheWrite(buffer, loop or "", name or f"{buffer}_cache"))

    def prefetch(self, buffer: str, loop: str, distance: int = 1) -> Schedule:
        """Fetches what `loop` will use of `buffer`, so many iterations ahead."""
        return self._then(own.Fetch(buffer, loop, distance))

    def tensorize(self, loop: str, intrinsic: Intrinsic) -> Schedule:
        """Does `loop`, with all that is inside it, by an intrinsic that behaves the same."""
        if not hasattr(intrinsic, "printed"):
            raise ScheduleError(f"tensorize needs what `intrinsic` makes, not {intrinsic!r}")
        name, text = intrinsic.name, intrinsic.printed(tries=self._target == "host")
        if self._plan.intrinsics.get(name, text) != text:
            raise ScheduleError(f"this schedule has another intrinsic named '{name}'")
        return self._then(own.Substitute(loop, name), intrinsics={name: text})

    def auto(self) -> Schedule:
        """Schedules all the loops anew, for the target."""
        return self._then(own.Auto())

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the steps as JSON. They do not depend on sizes."""
        write_text(check_path(path), self._plan.text())

    def replay(self, saved: str | PathLike[str] | Schedule) -> Schedule:
        """Takes the steps of a file or of another schedule, and checks each again."""
        plan = saved._plan if isinstance(saved, Schedule) else Plan.read(check_path(saved))
        return self._then(*plan.steps, intrinsics=dict(plan.intrinsics))

    def tuned(self, log: Logs, threads: int | None = None) -> Schedule:
        """Takes the steps that `dlcomp.tune` has found for this script and these types."""
        winner = winners_for(log, self._target, check_threads(threads)).get(self._source.key)
        if winner is None:
            name = self._source.definition.name
            warnings.warn(f"{log} has no schedule for {name} with these types", stacklevel=2)
            return self
        try:
            (steps,) = ([*map(step_from, x)] for x in winner["steps"])
        except (KeyError, TypeError, ValueError):
            raise DlcompError(f"{log} has a damaged schedule for {self._source.key}") from None
        return self._then(*steps, intrinsics=winner.get("intrinsics"))

    def lower(self) -> ir.Module:
        """The IR that `compile` starts from, with the steps in an attribute."""
        return self._source.finished(self._plan.attach)

    def compile(self, *, threads: int | None = None, cache: bool = True) -> CompiledScript:
        model = compile_module(self.lower(), Options(target=self._target), threads, cache)
        return CompiledScript(self._source, self._plan, model)

    def tree(self) -> str:
        """isl's schedule tree, as YAML."""
        with self._analysing() as state:
            from dlcomp.lowering.script.codegen.syntax import printed_tree

            return "".join(map(printed_tree, state.programs))

    def __str__(self) -> str:
        with self._analysing() as state:
            from dlcomp.lowering.script.codegen.listing import listing

            return listing(state.programs)

    __repr__ = __str__


def plan_of(schedule: Schedule) -> Plan:
    return schedule._plan


def source_of(schedule: Schedule) -> Standalone:
    return schedule._source


def target_of(schedule: Schedule) -> str:
    return schedule._target


def _checked(step: Step) -> Step:
    try:
        return step_from(fields_of(step))
    except TypeError:
        raise ScheduleError(
            f"cannot apply {step}: loops and buffers are named by strings, and factors are ints"
        ) from None
