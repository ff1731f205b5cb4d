"""The steps that only change the loops around statements. None of these functions checks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import islpy as isl

from dlcomp.errors import DlcompError
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.program import SERIAL, UNROLLED, Level, Program, Statement

JOINED = "+"
"""In the name of a loop whose extent is symbolic, once it has been fused into the one outside."""


def level_of(statement: Statement, loop: str) -> Level:
    return statement.levels[statement.loops.index(loop)]


def span(program: Program, loop: str) -> tuple[int | None, int | None]:
    """The least and the greatest value of its counter, if they are the same for all sizes."""
    inside = [x for x in program.statements if loop in x.loops]
    spans = [sets.span(x.domain, level_of(x, loop).value) for x in inside] or [(0, 0)]
    lows, highs = ([x for x in side if x is not None] for side in zip(*spans))
    return (
        min(lows) if len(lows) == len(spans) else None,
        max(highs) if len(highs) == len(spans) else None,
    )


def changing(
    program: Program, loop: str, change: Callable[[Statement, Level], Iterable[Level]]
) -> Program:
    """Puts other levels in the place of each that belongs to `loop`."""
    return program.with_statements(
        each.with_levels(
            new for x in each.levels for new in (change(each, x) if x.name == loop else [x])
        )
        for each in program.statements
    )


def split(program: Program, loop: str, factor: int, inner: str) -> Program:
    start = span(program, loop)[0] or 0

    def halves(_: Statement, level: Level) -> list[Level]:
        value = sets.shifted(level.value, -start)
        return [
            Level(loop, sets.quotient(value, factor)),
            Level(inner, sets.remainder(value, factor)),
        ]

    return changing(program, loop, halves).with_marks({inner: SERIAL})


def reorder(program: Program, loops: Sequence[str]) -> Program:
    """A statement that lacks some of the loops gets copies of the others to itself."""

    def reordered(statement: Statement) -> Statement:
        order = (level_of(statement, name) for name in loops if name in statement.loops)
        return statement.with_levels(
            next(order) if x.name in loops else x for x in statement.levels
        )

    return program.with_statements(map(reordered, program.statements))


def sink(program: Program, loop: str) -> Program:
    """Makes it the innermost of each of its statements."""
    return program.with_statements(
        each.with_levels(sorted(each.levels, key=lambda level: level.name == loop))
        for each in program.statements
    )


def skew(program: Program, loop: str, outer: str, factor: int) -> Program:
    def skewed(statement: Statement, level: Level) -> list[Level]:
        if outer not in statement.loops:
            return [level]
        return [Level(loop, level.value.add(sets.scaled(level_of(statement, outer).value, factor)))]

    if not any({loop, outer} <= {*x.loops} for x in program.statements) or loop == outer:
        raise DlcompError(f"'{loop}' and '{outer}' must be two loops around one statement")
    return changing(program, loop, skewed)


def interleave(program: Program, loop: str, count: int, inner: str) -> Program:
    return sink(split(program, loop, count, inner), inner).with_marks({inner: UNROLLED})


def rename(program: Program, old: str, new: str) -> Program:
    renamed = changing(program, old, lambda _, level: [Level(new, level.value)])
    marks = {name: mark for name, mark in program.marks.items() if name != old}
    return replace(renamed, marks={new: program.marks[old], **marks})


def fuse(program: Program, loop: str, inner: str) -> Program:
    """Nested loops become one. So do neighbours, whose bodies then take turns."""
    both = [x for x in program.statements if loop in x.loops and inner in x.loops]
    if not both:
        fused = rename(program, inner, loop)
        if (
            len(fused.pieces_of(loop))
            >= len(program.pieces_of(loop) + program.pieces_of(inner))
            > 1
        ):
            raise DlcompError(f"'{inner}' must be just inside '{loop}', or next to it")
        return fused
    if any(x.loops.index(inner) != x.loops.index(loop) + 1 for x in both):
        raise DlcompError(f"'{inner}' must be the loop just inside '{loop}'")
    low, high = span(program, inner)
    if low is None or high is None:
        return rename(program, inner, f"{loop}{JOINED}{inner}")
    late = {
        later.name
        for piece in program.pieces_of(loop)
        for number in piece.numbers
        if inner in program.statements[number].loops
        for later in program.statements[number : piece.stop]
    }

    def joined(statement: Statement, level: Level) -> list[Level]:
        """What is before or after the inner loop goes with its first or its last iteration."""
        within: isl.PwAff = sets.number(statement.rank, high if statement.name in late else low)
        if inner in statement.loops:
            within = level_of(statement, inner).value
        return [
            Level(loop, sets.scaled(level.value, high - low + 1).add(sets.shifted(within, -low)))
        ]

    fused = changing(program, loop, joined)
    fused = changing(fused, inner, lambda each, level: [] if loop in each.loops else [level])
    return fused if fused.pieces_of(inner) else rename(fused, inner, loop)
