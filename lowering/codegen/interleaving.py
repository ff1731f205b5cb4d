"""Shuffles a few vectors whose lanes alternate in memory into one store, in place of scatters.

That is how planes become pixels, as for channels last or for a dot instruction's groups of four.
"""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import vector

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
    flat: ir.Value, start: ir.Value, phases: Sequence[ir.Value], mask: ir.Value | None
) -> None:
    width, whole = ir.VectorType(phases[0].type).shape[0], joined([*phases])
    order = [phase * width + lane for lane in range(width) for phase in range(len(phases))]
    value = vector.shuffle(whole, whole, order)
    if mask is None:
        ir.Operation.create("vector.store", [], [value, flat, start])
    else:
        spread = vector.shuffle(mask, mask, [place % width for place in order])
        vector.maskedstore(flat, [start], spread, value)
