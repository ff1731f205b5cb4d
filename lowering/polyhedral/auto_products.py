"""Blocks a sum in which operands are used many times, as a matrix product's are."""

from dataclasses import dataclass
from functools import partial

from dlcomp.lowering.polyhedral import caches, nests
from dlcomp.lowering.polyhedral.draft import Draft, Stride, extent, iterations, stride, widest
from dlcomp.lowering.polyhedral.program import UNROLLED, VECTOR, Access, Program, Statement
from dlcomp.passes import tiles

LARGEST_PANEL_BYTES = 2 << 20
"""Of the packed operand that all threads share, and that waits in the last cache."""
FEWEST_TASKS = 8


@dataclass(frozen=True)
class Product:
    rows: str
    columns: str
    summed: tuple[str, ...]
    operands: tuple[Access, ...]


def product_of(program: Program, statement: Statement) -> Product | None:
    """The result has adjacent `columns`, and some operand is the same for all `rows`."""
    own = [x for x in program.dependences if x.source == x.sink == statement.name]
    results = [x for x in statement.accesses if x.writes]
    if len(results) != 1 or not results[0].combiner or not all(x.is_reduction for x in own):
        return None
    if results[0].converts or not all(x.is_sure for x in results):
        return None
    moves = {
        loop: stride(statement, results[0], loop)
        for loop in statement.loops
        if extent(statement, loop) > 1
    }
    summed = tuple(loop for loop, move in moves.items() if move is Stride.STILL)
    columns = [loop for loop, move in moves.items() if move is Stride.ADJACENT]
    if not summed or len(columns) != 1:
        return None
    operands = tuple(x for x in statement.accesses if not x.combiner)
    panels = [x for x in operands if stride(statement, x, columns[0]) is not Stride.STILL]
    rows = [
        loop
        for loop, move in moves.items()
        if move is Stride.APART and any(stride(statement, x, loop) is Stride.STILL for x in panels)
    ]
    return Product(rows[-1], columns[0], summed, operands) if rows else None


def block_product(draft: Draft, name: str) -> None:
    """A panel stays in the first cache while a block of rows, from the second, passes it."""
    statement, target = draft.program[name], draft.target
    product = product_of(draft.program, statement)
    assert product is not None
    size, rows, columns, depth = (
        widest([statement]),
        product.rows,
        product.columns,
        product.summed[0],
    )
    lanes = target.vector_bytes // size
    height, width = extent(statement, rows), extent(statement, columns)
    vectors = 2 if width > lanes else 1
    tile_rows = tiles.best_rows(target, height, vectors, limit=12)
    tile_columns, others = vectors * lanes, iterations(statement, product.summed[1:])
    steps = _even(
        extent(statement, depth), target.l1_bytes // 2 // (tile_columns * size * others), 1
    )
    row_bytes = steps * others * size
    most_rows = min(target.l2_bytes // 4 // row_bytes, height // FEWEST_TASKS)
    blocks = {
        columns: _even(width, LARGEST_PANEL_BYTES // row_bytes, tile_columns),
        depth: steps,
        rows: _even(height, most_rows, tile_rows),
    }
    middle = {x: draft.name(f"{x}_block") for x in blocks}
    inner = {x: draft.name(f"{x}_tile") for x in (rows, columns)}

    def blocked(program: Program) -> Program:
        for loop, factor in blocks.items():
            program = nests.split(program, loop, factor, middle[loop])
        for loop, factor in ((rows, tile_rows), (columns, tile_columns)):
            program = nests.split(program, middle[loop], factor, inner[loop])
        batches = [x for x in statement.loops if x not in (rows, columns, *product.summed)]
        sweep = [middle[columns], middle[rows], middle[depth], *product.summed[1:]]
        program = nests.reorder(program, [*batches, *blocks, *sweep, *inner.values()])
        return program.with_marks({inner[rows]: UNROLLED, inner[columns]: VECTOR})

    if not draft.attempt(blocked):
        return
    for number, operand in enumerate(statement.accesses):
        if operand in product.operands and operand.is_sure:
            moves = [
                stride(statement, operand, x) is not Stride.STILL for x in (columns, rows, depth)
            ]
            is_reused = height > tile_rows if moves[0] else width > tile_columns
            is_gathered = moves[0] and stride(statement, operand, columns) is Stride.APART
            if moves[2] and moves[0] != moves[1] and (is_reused or is_gathered):
                draft.attempt(
                    partial(caches.pack, name=name, number=number, loop=depth if moves[0] else rows)
                )


def _even(length: int, most: int, unit: int) -> int:
    """A multiple of `unit` that cuts `length` into blocks that are about equal."""
    count = -(-length // max(most // unit * unit, unit))
    return -(-length // (count * unit)) * unit
