"""Groups the K axis by 4 (8 bits) or 2 (16 bits), so that a matmul maps to a dot instruction."""

from dataclasses import replace

from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.schedule.matmul import operands_of
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.target.microkernels import LANE_BYTES, MicroKernel


def with_packed_operands(nest: Nest, loop: Loop, kernel: MicroKernel) -> Nest | None:
    """Without `loop`, if its iterations are the elements of one lane of each operand."""
    first, *others = nest.kernel.stages
    if len(first.reads) != 2 or loop not in nest.private(first) or first.writes:
        return None
    if loop.extent != (group := LANE_BYTES // max(x.size for x in first.reads)) or group < 2:
        return None
    operands = [x for x in operands_of(first) if x.is_read_as_stored]
    is_lane = [element_bytes(x.buffer.type) for x in first.outputs] == [LANE_BYTES]
    if not is_lane or len(operands) != 2:
        return None
    if operands[0].narrow != kernel.data or not kernel.takes(operands[1].narrow):
        return None
    reads, shorter = [x.reads[0] for x in operands], nest.replacing([loop], [], {loop.counter: 0})
    if any(nest.stride(x, loop) != 1 or shorter.address(x) % group != 0 for x in reads):
        return None
    packed = {x: replace(x, address=x.address // group, group=group) for x in reads}
    accesses = {value: packed.get(access, access) for value, access in first.accesses.items()}
    stage = replace(first, accesses=accesses, dot=(kernel, *packed.values()))
    return replace(shorter, kernel=replace(nest.kernel, stages=[stage, *others]))
