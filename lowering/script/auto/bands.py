"""Arranges loops that may be permuted: tiles, the innermost loop and its vectors, and threads."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from dlcomp.lowering.script.auto.draft import Draft, Stride, extent, iterations, stride, widest
from dlcomp.lowering.script.polyhedral import dependences, nests
from dlcomp.lowering.script.polyhedral.dependences import is_sequential
from dlcomp.lowering.script.polyhedral.partials import PARTS
from dlcomp.lowering.script.polyhedral.program import (
    PARALLEL,
    SERIAL,
    UNROLLED,
    VECTOR,
    Level,
    Mark,
    Piece,
    Program,
    Statement,
)
from dlcomp.support.choices import doublings

PARALLEL_WORK = 1 << 16
"""In iterations. With fewer in one run of a loop, waking threads costs more than it saves."""
ROW_BYTES = 2048
"""Of a tile, along its vectors: long enough for the prefetcher, and for few remainders."""
INTERLEAVED = 4
WORK_PER_PARTIAL = 32


def arrange_band(draft: Draft, band: Sequence[str]) -> None:
    statements = draft.within(band[0])
    band = [x for x in band if any(extent(each, x) > 1 for each in statements)]
    if not band:
        return
    leaves = [x for x in statements if not _has_loops_inside(x, band[-1])]
    if len(leaves) == len(statements):
        band = _tile(draft, statements, band)
    for _, group in groupby(leaves, lambda x: x.loops):
        _finish(draft, [x.name for x in group], band)


def _has_loops_inside(statement: Statement, loop: str) -> bool:
    return any(extent(statement, x) > 1 for x in statement.loops[statement.loops.index(loop) + 1 :])


def _score(statements: Sequence[Statement], loop: str) -> int:
    """How good it is as the innermost."""
    return sum(
        stride(each, x, loop) * (1 + x.writes) * (extent(each, loop) > 1)
        for each in statements
        for x in each.accesses
    )


def _tile(draft: Draft, statements: list[Statement], band: list[str]) -> list[str]:
    """Only if that keeps in a cache what would have left it. Gives the loops within a tile."""
    deepest = max(statements, key=lambda x: iterations(x, band))
    size, target = widest(statements), draft.target
    along = max(reversed(band), key=lambda loop: _score(statements, loop))
    moves = [{x: stride(deepest, access, x) for x in band} for access in deepest.accesses]
    arrays = len({x.buffer for each in statements for x in each.accesses if x.index})
    moving = ([x for x in band if y[x] is not Stride.STILL] for y in moves)
    touched = max((iterations(deepest, loops) for loops in moving), default=0)
    is_crossed = any(x[along] is Stride.APART and Stride.ADJACENT in x.values() for x in moves)
    is_skewed = is_sequential(draft.program, band[0]) and len(band) > 2
    if len(band) > 1 and is_crossed and touched * size > target.l1_bytes:
        side = draft.choose(f"{band[0]}.side", 2 * target.line_bytes // size, doublings(4, 256))
        factors = dict.fromkeys(band, side)
    elif is_skewed and touched * size * arrays > target.l2_bytes:
        rows = target.l2_bytes // (2 * arrays * ROW_BYTES)
        side = max(4, round((rows / 2) ** (1 / max(len(band) - 2, 1))))
        choose = draft.choose.within(band[0])
        side = choose("side", side, doublings(4, 128))
        row = choose("row_bytes", ROW_BYTES, doublings(256, 16384)) // size
        factors = {x: row if x == along else side for x in band}
        factors[band[0]] = choose("steps", max(4, side // 2), doublings(2, 64))
    else:
        return band
    inner = {x: draft.name(f"{x}_tile") for x in band}

    def tiled(program: Program) -> Program:
        for loop, factor in factors.items():
            program = nests.split(program, loop, factor, inner[loop])
        return nests.reorder(program, [*band, *inner.values()])

    if not draft.attempt(tiled):
        return band
    if all(
        is_sequential(draft.program, x) for x in band
    ):  # The tiles of one diagonal are independent.
        draft.attempt(lambda x: nests.skew(x, band[0], band[1], 1).with_marks({band[1]: PARALLEL}))
    return list(inner.values())


def _finish(draft: Draft, names: list[str], band: list[str]) -> None:
    """The statements get vectors together if they can, and else each in loops of its own."""
    if _vectorize(draft, names, band) or len(names) == 1:
        return
    for depth in reversed(range(len(band))):
        renamed = {x: {y: draft.name(y) for y in band[depth:]} for x in names}
        if draft.attempt(partial(_distributed, names=renamed)):
            for name in names:
                _vectorize(draft, [name], [renamed[name].get(x, x) for x in band])
            return


def _distributed(program: Program, names: dict[str, dict[str, str]]) -> Program:
    statements = (
        each.with_levels(
            Level(names.get(each.name, {}).get(x.name, x.name), x.value) for x in each.levels
        )
        for each in program.statements
    )
    marks = {new: SERIAL for own in names.values() for new in own.values()}
    return program.with_statements(statements).with_marks(marks)


def _vectorize(draft: Draft, names: list[str], band: list[str]) -> bool:
    statements = [draft.program[x] for x in names]
    own = [x for x in band if draft.within(x) == statements]
    scores = {
        x: _score(statements, x) for x in own[::-1] if any(extent(y, x) > 1 for y in statements)
    }
    best_first = sorted(scores, key=scores.__getitem__, reverse=True)
    if any(_score([x], loop) > _score([x], best_first[0]) for x in statements for loop in scores):
        return False
    for loop in best_first:
        is_worthwhile = scores[loop] > 0 and 2 * scores[loop] >= scores[best_first[0]]
        if is_worthwhile and draft.attempt(partial(_innermost, loop=loop, mark=VECTOR)):
            return True
    if best_first:
        draft.attempt(partial(_innermost, loop=best_first[0], mark=SERIAL))
    return False


def _innermost(program: Program, loop: str, mark: Mark) -> Program:
    return nests.sink(program, loop).with_marks({loop: mark})


def interleave_rows(draft: Draft, name: str) -> None:
    """A sum, or any chain along the innermost loop, waits for itself unless rows take turns."""
    statement, marks = draft.program[name], draft.program.marks
    loops = [x for x in statement.loops if extent(statement, x) > 1]
    if len(loops) < 2 or marks[loops[-2]] != SERIAL or UNROLLED in map(marks.get, statement.loops):
        return
    accumulators = [x for x in statement.accesses if x.combiner]
    sums = any(
        stride(statement, x, loop) is Stride.STILL for x in accumulators for loop in loops[-2:]
    )
    if sums or is_sequential(draft.program, loops[-1]):
        rows = draft.choose(f"{loops[-2]}.interleaved_rows", INTERLEAVED, (1, 2, 3, 4, 6, 8))
        if rows > 1:
            inner = draft.name(f"{loops[-2]}_thread")
            draft.attempt(lambda program: nests.interleave(program, loops[-2], rows, inner))


def make_parallel(draft: Draft, piece: Piece | None = None) -> None:
    """The outermost loop of each nest that can be, and that has enough work."""
    for child in draft.program.children(piece or draft.program.whole):
        if not isinstance(child, Piece) or draft.program.marks[child.name] != SERIAL:
            continue
        inside = draft.program.within(child)
        work = sum(iterations(x, x.loops[child.depth - 1 :]) for x in inside)
        if work < PARALLEL_WORK:
            continue
        # Partial results repay their cost if there are few of them.
        accumulators = (
            iterations(
                each := draft.program[x.source],
                [
                    y
                    for y in each.loops[child.depth :]
                    if stride(each, x.accesses[0], y) is not Stride.STILL
                ],
            )
            for x, _ in dependences.carried(draft.program, child)
        )
        is_cheap = all(
            child.depth == 1 and count * PARTS * WORK_PER_PARTIAL <= work for count in accumulators
        )
        is_long = max(extent(x, child.name) for x in inside) >= 2 * INTERLEAVED
        marked = partial(Program.with_marks, marks={child.name: PARALLEL})
        if not (is_cheap and is_long and draft.attempt(marked)):
            make_parallel(draft, child)
