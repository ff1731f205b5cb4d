"""One tile for any count of rows that is left of a dynamic extent.

Each step of its sum goes down the rows, and leaves at the first that does not exist. The tests
never change within a tile, so they are predicted, and cost less to compile than a tile for each
count.
"""

from dataclasses import replace
from itertools import groupby

from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.cpu.loop_writer import Body, LoopWriter, State


def where_rows_exist(loops: LoopWriter, points: list[Point], state: State, body: Body) -> State:
    """Runs `body` on the points of each row, if the row exists."""
    if not points[0].optional:
        return body(points, state)
    loop, _ = points[0].optional[0]

    def offset(point: Point) -> int:
        return point.optional[0][1]

    rows = [
        [replace(x, optional=x.optional[1:]) for x in row]
        for _, row in groupby(sorted(points, key=offset), key=offset)
    ]

    def from_row(number: int, before: State) -> State:
        after = where_rows_exist(loops, rows[number], before, body)
        if not (slots := {x.slot for row in rows[number + 1 :] for x in row}):
            return after
        changed = {key: value for key, value in after.items() if key[1] in slots}
        has_more = sizes.less_equal(number + 2, loop.extent)
        cases = [(has_more, lambda x: from_row(number + 1, x)), (1, lambda x: x)]
        return after | loops.choose(cases, changed, is_likely=True)

    return from_row(0, state)
