"""Blocks a sum in which operands are used many times, as a matmul's are."""

from collections.abc import Container
from functools import partial

from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.lowering.script.auto.draft import Draft, Stride, extent, iterations, stride, widest
from dlcomp.lowering.script.polyhedral import caches, nests
from dlcomp.lowering.script.polyhedral.program import UNROLLED, VECTOR, Program, Statement
from dlcomp.support.choices import Chooser, doublings
from dlcomp.target import tiles
from dlcomp.target.cpu import Target

LARGEST_PANEL_BYTES = 2 << 20
"""Of the packed operand that all threads share, and that waits in the last cache."""
FEWEST_TASKS = 8
MOST_TAPS = 7


def contraction_of(
    program: Program, statement: Statement, kept: Container[str] = ()
) -> Contraction[str] | None:
    """Its one column loop is the one along which the result is adjacent, and it has rows."""
    own = [x for x in program.dependences if x.source == x.sink == statement.name]
    results = [x for x in statement.accesses if x.writes]
    if len(results) != 1 or not results[0].combiner or not all(x.is_reduction for x in own):
        return None
    if results[0].converts or not all(x.is_sure for x in results):
        return None
    moves = {
        loop: stride(statement, results[0], loop)
        for loop in statement.loops
        if extent(statement, loop) > 1 and loop not in kept
    }
    summed = tuple(loop for loop, move in moves.items() if move is Stride.STILL)
    columns = [loop for loop, move in moves.items() if move is Stride.ADJACENT]
    if not summed or len(columns) != 1:
        return None
    operands = (x for x in statement.accesses if not x.combiner)
    panels = [x for x in operands if stride(statement, x, columns[0]) is not Stride.STILL]
    found = Contraction.of(
        (loop for loop, move in moves.items() if move in (Stride.APART, Stride.ADJACENT)),
        summed,
        lambda loop: loop not in columns,
        lambda loop: all(stride(statement, x, loop) is not Stride.STILL for x in panels),
    )
    return found if found.rows else None


def block_matmul(draft: Draft, name: str, choose: Chooser) -> None:
    """A panel stays in the L1 cache while a block of rows, from the L2 cache, passes it."""
    statement = draft.program[name]
    axes = contraction_of(draft.program, statement, draft.kept)
    assert axes is not None
    rows, columns, depth = axes.rows[-1], axes.columns[0], axes.summed[0]
    tile, blocks = _sizes(draft.target, statement, axes, choose)
    middle = {x: draft.name(f"{x}_block") for x in blocks}
    inner = {x: draft.name(f"{x}_tile") for x in tile}
    batches = [x for x in statement.loops if x not in (rows, columns, *axes.summed, *draft.kept)]
    taps = [x for x in axes.summed[1:] if extent(statement, x) <= MOST_TAPS]
    is_window = bool(taps)  # Packing would copy each element once for every tap.
    sweep = [middle[columns], middle[rows]]
    sweep = sweep[::-1] if choose.whether("rows_outside", is_window) else sweep
    outer = [*blocks, *sweep]
    # A convolution's weights are the same for the whole batch, which may then go inside them.
    place = choose("batch_depth", 0, range(len(outer) + 1) if batches else ())
    outer[place:place] = batches
    marks = {inner[rows]: UNROLLED, inner[columns]: VECTOR}
    unrolled = choose("unroll_taps", int(is_window), range(len(taps) + 1))
    marks |= dict.fromkeys(taps[::-1][:unrolled], UNROLLED)

    def blocked(program: Program) -> Program:
        for loop, factor in blocks.items():
            program = nests.split(program, loop, factor, middle[loop])
        for loop, factor in tile.items():
            program = nests.split(program, middle[loop], factor, inner[loop])
        order = [*outer, middle[depth], *axes.summed[1:], *inner.values()]
        return nests.reorder(program, order).with_marks(marks)

    if not draft.attempt(blocked):
        return
    for number, operand in enumerate(statement.accesses):
        if operand.combiner or not operand.is_sure:
            continue
        moves = [stride(statement, operand, x) is not Stride.STILL for x in (columns, rows, depth)]
        if moves[2] and moves[0] != moves[1]:
            across, role = (rows, "pack_panel") if moves[0] else (columns, "pack_rows")
            # What a script's own block reads is in the cache already.
            is_reused = extent(statement, across) > tile[across] and draft.kept.isdisjoint(
                statement.loops
            )
            is_gathered = moves[0] and stride(statement, operand, columns) is Stride.APART
            if choose.whether(role, (is_reused and not is_window) or is_gathered):
                loop = depth if moves[0] else rows
                draft.attempt(partial(caches.pack, name=name, number=number, loop=loop))


def _sizes(
    target: Target, statement: Statement, axes: Contraction[str], choose: Chooser
) -> tuple[dict[str, int], dict[str, int]]:
    """By loop, the extents of the register tile and of a block."""
    rows, columns, depth = axes.rows[-1], axes.columns[0], axes.summed[0]
    size = widest([statement])
    height, width, length = (extent(statement, x) for x in (rows, columns, depth))
    lanes = target.vector_bytes // size
    widths = range(1, min(-(-width // lanes), tiles.MOST_VECTORS) + 1)
    cycles = partial(tiles.panels_cycles, target, height, width, lanes)
    vectors = choose("vectors", 2 if width > lanes else 1, widths, cycles)
    tile_rows = choose(
        "rows",
        tiles.best_rows(target, height, vectors, limit=12),
        range(1, min(height, (target.registers - 1) // vectors) + 1),
        partial(tiles.sweep_cycles, target, height, vectors=vectors),
    )
    tile_columns, others = vectors * lanes, iterations(statement, axes.summed[1:])

    def block(decision: str, whole: int, most: int, unit: int) -> int:
        options = (_even(whole, count, unit) for count in doublings(4 * unit, 2 * whole))
        return choose(decision, _even(whole, most, unit), options)

    steps = block("depth_block", length, target.l1_bytes // 2 // (tile_columns * size * others), 1)
    row_bytes = steps * others * size
    most_rows = min(target.l2_bytes // 4 // row_bytes, height // FEWEST_TASKS)
    return {rows: tile_rows, columns: tile_columns}, {
        columns: block("column_block", width, LARGEST_PANEL_BYTES // row_bytes, tile_columns),
        depth: steps,
        rows: block("row_block", height, most_rows, tile_rows),
    }


def _even(length: int, most: int, unit: int) -> int:
    """A multiple of `unit` that cuts `length` into blocks that are about equal."""
    count = -(-length // max(most // unit * unit, unit))
    return -(-length // (count * unit)) * unit
