"""Applies the steps of a schedule to a script, and checks each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace

from dlcomp.errors import DlcompError, ScheduleError, require
from dlcomp.lowering.schedule import steps as common
from dlcomp.lowering.schedule.steps import Step
from dlcomp.lowering.script import steps as own
from dlcomp.lowering.script.auto.scheduler import schedule_automatically
from dlcomp.lowering.script.codegen.storage import check_storage
from dlcomp.lowering.script.codegen.syntax import For, loops_of, nested
from dlcomp.lowering.script.polyhedral import caches, dependences, nests, sets
from dlcomp.lowering.script.polyhedral.intrinsics import Intrinsic
from dlcomp.lowering.script.polyhedral.producers import compute_at
from dlcomp.lowering.script.polyhedral.program import (
    IF_ADJACENT,
    PARALLEL,
    SERIAL,
    UNROLLED,
    Mark,
    Program,
)
from dlcomp.support.choices import Chooser, Decision
from dlcomp.target.cpu import Target

LARGEST_FACTOR = 2**31


@dataclass(frozen=True)
class Scheduled:
    """A script after some steps."""

    programs: tuple[Program, ...]
    target: Target
    intrinsics: Mapping[str, Intrinsic] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    """Those that an `AutoWith` has met."""

    @property
    def loops(self) -> list[str]:
        """In the order of the text, and then those that have no statement."""
        names = [x.name for program in self.programs for x in program.pieces]
        names += [name for program in self.programs for name in program.marks]
        return [name for name in dict.fromkeys(names) if nests.JOINED not in name]

    def after(self, step: Step) -> Scheduled:
        try:
            with sets.bounded_effort():
                return replace(self, programs=self._programs_after(step))
        except DlcompError as error:
            arguments = ", ".join(map(repr, astuple(step)))
            what = f"{type(step).__name__}({arguments})"
            raise ScheduleError(f"cannot apply {what}: {error.message}", error.hint) from None

    def _programs_after(self, step: Step) -> tuple[Program, ...]:
        programs = list(self.programs)
        if isinstance(step, own.Auto | own.AutoWith):
            given = step.parsed() if isinstance(step, own.AutoWith) else None
            choose = Chooser(given, self.decisions)
            for position, program in enumerate(programs):
                others = [x for other in programs if other is not program for x in other.marks]
                programs[position] = schedule_automatically(program, self.target, others, choose)
            return tuple(programs)
        loops, new = _names(step)
        for name in loops:
            require(
                name in self.loops, f"there is no loop '{name}'; there are {', '.join(self.loops)}"
            )
        for name in new:
            require(name.isidentifier(), f"{name!r} is no name for a loop")
            require(name not in self.loops, f"there already is a loop '{name}'")
        require(len(set(loops)) == len(loops), "a loop is named twice")
        number = next((n for n, x in enumerate(programs) if set(loops) <= x.marks.keys()), None)
        if number is None:
            raise DlcompError(
                "a `while`, or an `if` or a bound that depends on data, is between them"
            )
        programs[number] = changed = self._changed(programs[number], step)
        if changed.dependences is self.programs[number].dependences:
            dependences.check_order(changed)
        dependences.check_marks(changed)
        check_storage(changed)
        self._check_intrinsics(changed)
        return tuple(programs)

    def _changed(self, program: Program, step: Step) -> Program:
        match step:
            case common.Split(loop, factor, inner):
                return nests.split(
                    _plain(_single(program, loop), loop), loop, _positive(factor), inner
                )
            case common.Fuse(loop, inner):
                return nests.fuse(_plain(_single(program, loop, inner), loop, inner), loop, inner)
            case common.Reorder(loops):
                return nests.reorder(_single(program, *loops), loops)
            case own.Skew(loop, outer, factor):
                require(abs(factor) <= LARGEST_FACTOR, "the factor is too large")
                return nests.skew(_single(program, loop, outer), loop, outer, factor)
            case own.Interleave(loop, count, inner):
                return nests.interleave(_single(program, loop), loop, _positive(count), inner)
            case common.Parallel(loops):
                return _marked(program, PARALLEL, *loops)
            case own.Bind(loop, axis):
                return _marked(program, Mark("parallel", axis), loop)
            case common.Unroll(loop):
                return _marked(program, UNROLLED, loop)
            case common.Vectorize(loop, lanes):
                return _marked(program, _vector(lanes), loop)
            case common.Tensorize(rows, columns, lanes):
                return _marked(_marked(program, UNROLLED, *rows), _vector(lanes), columns)
            case own.Substitute(loop, name):
                require(name in self.intrinsics, f"there is no intrinsic '{name}'")
                return _marked(program, Mark("intrinsic", name), loop)
            case own.ComputeAt(buffer, loop):
                return compute_at(program, buffer, loop)
            case own.CacheRead(buffer, loop, name) | own.CacheWrite(buffer, loop, name):
                require(name.isidentifier(), f"{name!r} is no name for a buffer")
                return caches.cache(
                    program, buffer, loop, name, writes=isinstance(step, own.CacheWrite)
                )
            case own.Fetch(buffer, loop, distance):
                return caches.fetch(
                    program, buffer, loop, _positive(distance), self.target.line_bytes
                )
        raise DlcompError("this step is for the kernels of a model")

    def _check_intrinsics(self, program: Program) -> None:
        """Each must fit in some copy of its loop. The other copies stay loops."""
        for name, mark in program.marks.items():
            if mark.kind != "intrinsic":
                continue
            reasons = []
            for node in nested(loops_of(program)):
                if isinstance(node, For) and node.counter.name == name:
                    try:
                        self.intrinsics[mark.detail].match(node)
                        break
                    except DlcompError as error:
                        reasons.append(error.message)
            else:
                reason = reasons[-1] if reasons else "it has at most one iteration"
                raise DlcompError(f"the loop '{name}' does not match '{mark.detail}': {reason}")


def _names(step: Step) -> tuple[list[str], list[str]]:
    """The loops that a step works on, and those that it adds."""
    fields = vars(step)
    is_new = isinstance(step, common.Split | own.Interleave)
    is_whole = isinstance(step, own.CacheRead | own.CacheWrite) and not step.loop
    single = [fields[x] for x in ("loop", "outer", "columns") if x in fields and not is_whole]
    inner = [fields["inner"]] if "inner" in fields else []
    named = (
        [*fields.get("loops", ()), *fields.get("rows", ()), *single]
        if not isinstance(step, common.FuseRows)
        else []
    )
    return (named, inner) if is_new else (named + inner, [])


def _positive(count: int) -> int:
    require(0 < count <= LARGEST_FACTOR, f"{count} must be from 1 to {LARGEST_FACTOR}")
    return count


def _vector(lanes: int) -> Mark:
    require(lanes in (0, 2, 4, 8, 16, 32, 64), "lanes must be a power of two from 2 to 64")
    return Mark("vectorize", lanes=lanes)


def _joined(program: Program, loop: str) -> list[str]:
    return [loop, *(x for x in program.marks if x.startswith(loop + nests.JOINED))]


def _single(program: Program, *loops: str) -> Program:
    for loop in loops:
        is_single = len(_joined(program, loop)) == 1
        require(is_single, f"'{loop}' was fused with a symbolic extent, and can only be marked")
    return program


def _plain(program: Program, *loops: str) -> Program:
    for loop in loops:
        mark = program.marks[loop]
        require(mark in (SERIAL, IF_ADJACENT), f"the loop '{loop}' is marked `{mark.kind}` already")
    return program.with_marks(dict.fromkeys(loops, SERIAL))


def _marked(program: Program, mark: Mark, *loops: str) -> Program:
    for loop in loops:
        family = _joined(program, loop)
        chosen = [
            x
            for x in (family if mark.kind == "parallel" else family[-1:])
            if program.marks[x] != mark
        ]
        program = _plain(program, *chosen).with_marks(dict.fromkeys(chosen, mark))
    return program
