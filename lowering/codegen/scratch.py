"""The memory that a kernel needs while it runs: one block, for all threads or for each."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.attributes import SCRATCH
from dlcomp.dialects.core import DYNAMIC
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.emit import element_bytes, element_type, integer_type
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.runtime.program import WEIGHT_ALIGNMENT as ALIGNMENT


def allocate_scratch(size: ir.Value) -> ir.Value:
    """A kernel that has both kinds must give all its threads' blocks one size, computed first."""
    return emit(
        "memref.alloc",
        size,
        to=ir.MemRefType.get([DYNAMIC], integer_type(8)),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0]),
        **{SCRATCH: ir.UnitAttr.get()},
    )


def _overwrites(nest: Nest, nests: Sequence[Nest]) -> tuple[ir.Value, ir.Value] | None:
    """The part's result and an input, if it may put each element of one where the other's was."""
    stages = nest.kernel.stages
    first = next((number for number, stage in enumerate(stages) if stage.writes), None)
    if first is None or len(stages[first].writes) > 1:
        return None
    (written,) = stages[first].writes
    later = [
        *stages[first + 1 :],
        *(s for x in nests[nests.index(nest) + 1 :] for s in x.kernel.stages),
    ]
    reads = [x for stage in stages[: first + 1] for x in stage.reads]
    for buffer in dict.fromkeys(x.buffer for x in reads if x.is_scratch):
        is_aligned = all(x.address == written.address for x in reads if x.buffer == buffer)
        is_dead = all(x.buffer != buffer for stage in later for x in stage.reads)
        is_once = stages[first].loops <= {x.name for x in sizes.symbols(written.address)}
        is_alike = buffer != written.buffer and buffer.type == written.buffer.type
        if written.is_scratch and is_aligned and is_dead and is_once and is_alike:
            return written.buffer, buffer
    return None


class Scratch:
    def __init__(self, nests: Sequence[Nest]) -> None:
        self.lengths: dict[ir.Value, Size] = {}
        for nest in nests:
            for access in (x for stage in nest.kernel.stages for x in stage.outputs):
                if access.is_scratch and nest.fused:
                    length = nest.stride(access, nest[nest.fused[-1]])
                    assert length is not None
                    self.lengths[access.buffer] = length
                elif access.is_scratch or (access.is_temporary and nest.k_blocks):
                    self.lengths[access.buffer] = sizes.product(shape_of(access.buffer))
        self.offsets: dict[ir.Value, Size] = {}
        self.bytes: Size = 0
        overwritten = dict(filter(None, (_overwrites(nest, nests) for nest in nests)))
        for buffer, length in self.lengths.items():
            if (source := overwritten.get(buffer)) and self.lengths[source] == length:
                self.offsets[buffer] = self.offsets[source]
                continue
            self.add(buffer, length)

    def add(self, buffer: ir.Value, length: Size) -> None:
        self.lengths[buffer], self.offsets[buffer] = length, self.bytes
        self.bytes += sizes.ceildiv(length * element_bytes(buffer.type), ALIGNMENT) * ALIGNMENT

    def allocate(self, writer: VectorWriter) -> None:
        if not self.lengths:
            return
        block = allocate_scratch(writer.write(self.bytes))
        for buffer, length in self.lengths.items():
            place = writer.write_all([self.offsets[buffer], length])
            row = ir.MemRefType.get([DYNAMIC], element_type(buffer.type))
            writer.place(buffer, emit("memref.view", block, *place, to=row))
