"""Shuffles a few vectors whose lanes alternate in memory into one store, in place of scatters.

That is how planes become pixels, as for channels last or for a dot instruction's groups of four.
"""

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.symbolic import Size
from dlcomp.lowering.codegen.lanes import Lanes
from dlcomp.lowering.codegen.shuffles import joined
from dlcomp.lowering.schedule.kernel import Access, data_dependent
from dlcomp.lowering.schedule.nest import Loop, Nest

_PHASES = (2, 3, 4)


def can_interleave(nest: Nest, access: Access, phases: Loop, columns: Loop) -> bool:
    """Whether the two loops write one stretch of memory, which the kernel does not read."""
    stages = nest.kernel.stages
    return (
        phases.span in _PHASES
        and phases.extent == phases.span == nest.stride(access, columns)
        and nest.stride(access, phases) == 1
        and not any(x.buffer == access.buffer for stage in stages for x in stage.reads)
        and not any(data_dependent(access.address, x.body) for x in stages)
    )


def interleaved_store(
    lanes: Lanes, flat: ir.Value, start: Size, phases: Sequence[ir.Value]
) -> None:
    width, whole = ir.VectorType(phases[0].type).shape[0], joined([*phases])
    order = [phase * width + lane for lane in range(width) for phase in range(len(phases))]
    if (mask := lanes.mask) is not None:
        spread = vector.shuffle(mask, mask, [place % width for place in order])
        lanes = replace(lanes, mask=spread, count=lanes.count and lanes.count * len(phases))
    lanes.store_adjacent(flat, start, vector.shuffle(whole, whole, order))
