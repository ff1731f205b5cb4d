"""Blocked summation: keeps the error of a float sum from growing with its length.

An accumulator that takes n terms in a row drifts by up to n roundings. So a long sum goes in
blocks, and each block's total joins a carry by compensated (Kahan) addition.
"""

import math
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects import sizes
from dlcomp.dialects.sizes import Size
from dlcomp.lowering.emit import compare, op, select
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest

PLAIN_BLOCK, MATMUL_BLOCK = 256, 1024
"""In terms for each accumulator. A micro-kernel has no registers to spare for the carries."""
LONGEST_MATMUL_CHAIN = 4096


@dataclass(frozen=True)
class Blocks:
    """Each block is `length` iterations of `loop`. Without one, K blocking makes the blocks."""

    loop: Loop | None
    length: int


def blocks_of(nest: Nest, stage: Stage) -> Blocks | None:
    """None if the stage's sums are certain to be short."""
    loops = nest.private(stage)
    is_matmul = len(stage.reads) > 1 and len(nest.kernel.stages) == 2
    block, longest = (MATMUL_BLOCK, LONGEST_MATMUL_CHAIN) if is_matmul else (PLAIN_BLOCK,) * 2
    chained = [x for x in nest.around(stage) if x.source in stage.reductions]
    if sizes.at_most(sizes.product(x.span for x in chained if x.mode is not Mode.VECTOR), longest):
        return None
    terms: Size = sizes.product(x.span for x in loops if x.mode is Mode.UNROLLED)
    for loop in reversed([x for x in loops if not x.is_expanded]):
        if not sizes.at_most(terms * loop.span, block):
            return Blocks(loop, max(1, block // max(1, sizes.bounds(terms)[1])))
        terms *= loop.span
    return Blocks(None, 0)


def carry_over(carry: ir.Value, total: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The new carry, and what it could not hold, from which the next block starts."""
    both = op("arith.addf", carry, total)
    lost = op("arith.subf", total, op("arith.subf", both, carry))
    return both, select(compare("olt", op("math.absf", lost), math.inf), lost, 0)
