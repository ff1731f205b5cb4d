"""Blocked summation: keeps the error of a float sum from growing with its length.

An accumulator that takes n terms in a row drifts by up to n roundings. So a long sum goes in
blocks, whose totals join a carry: by compensated (Kahan) addition, if there may be many.
"""

import math
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import compare, constant, op, select
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.planner import iterations
from dlcomp.target.tiles import MOST_PLAIN_BLOCKS

BLOCK = 256
"""In terms for each accumulator."""
LONGEST_CHAIN = 512


@dataclass(frozen=True)
class Blocks:
    lengths: list[tuple[Loop, Size]]
    """How many iterations of some adjacent loops make a block, from the outermost."""
    is_compensated: bool

    def carry_over(self, carry: ir.Value, total: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The new carry, and what the next block starts from."""
        if self.is_compensated:
            return compensated_add(carry, total)
        return op("arith.addf", carry, total), constant(0, total.type)


def blocks_of(nest: Nest, stage: Stage) -> Blocks | None:
    """None if the stage's sums are certain to be short."""
    loops = [x for x in nest.private(stage) if x.mode is not Mode.VECTOR]
    if sizes.at_most(chain := iterations(loops), LONGEST_CHAIN):
        return None
    terms: Size = iterations(x for x in loops if x.is_expanded)
    serial = [x for x in loops if not x.is_expanded]
    while serial and sizes.at_most(terms * serial[-1].span, BLOCK):
        terms *= serial.pop().span
    if not serial:
        return None
    lengths = _lengths(serial, max(1, BLOCK // max(1, sizes.bounds(terms)[1])))
    return Blocks(lengths, not sizes.at_most(chain, MOST_PLAIN_BLOCKS * BLOCK))


def _lengths(loops: list[Loop], room: int) -> list[tuple[Loop, Size]]:
    """A dynamic loop may prove short, as an image's line does. A block then takes several turns."""
    lengths: list[tuple[Loop, Size]] = [(loops[-1], room)]
    for loop in reversed(loops[:-1]):
        inside = iterations(x for x, _ in lengths)
        if sizes.at_most(room, inside) or any(
            loop.counter in sizes.symbols(x.extent) for x, _ in lengths
        ):
            break
        lengths.insert(0, (loop, sizes.maximum(sizes.floordiv(room, sizes.maximum(inside, 1)), 1)))
    return lengths


def compensated_add(carry: ir.Value, total: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Their sum, and what rounding it has lost."""
    both = op("arith.addf", carry, total)
    lost = op("arith.subf", total, op("arith.subf", both, carry))
    return both, select(compare("olt", op("math.absf", lost), math.inf), lost, 0)
