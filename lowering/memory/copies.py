"""Turns copies into views: of the source if that can stay, or else of the destination."""

from mlir import ir

from dlcomp.dialects.core import OpSet, functions, walk
from dlcomp.dialects.symbolic import Size, SizeWriter, sizes
from dlcomp.lowering.emit import element_bytes, element_type
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.extents import Extents
from dlcomp.lowering.memory.in_place import take_over
from dlcomp.lowering.memory.kernels import Callee, Callees
from dlcomp.lowering.memory.liveness import Buffer, Liveness, Part, Use
from dlcomp.lowering.memory.roles import Role
from dlcomp.lowering.memory.timeline import Timeline
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import DEVICE_ALIGNMENT
from dlcomp.target.instruction_sets import is_gpu


@register_pass("expose-copies")
def expose_copies(root: ir.Operation) -> None:
    """Replaces each kernel that only copies adjacent elements by a memref.copy between views."""
    replaced = OpSet()
    for host in functions.hosts(root):
        callees, extents = Callees(host), Extents(host, Timeline(host))
        for call in walk.nested(host, "func.call"):
            if (callee := callees.of(call)) and callee.copied:
                with ir.InsertionPoint(call), call.location:
                    _copy_as(callee, list(call.operands), extents)
                erase(call)
                replaced.add(callee.function)
    if root.name == "builtin.module":
        for kernel in replaced:
            erase(kernel)


def _copy_as(callee: Callee, operands: list[ir.Value], extents: Extents) -> None:
    assert callee.copied and callee.written
    read, written = (callee.at_call(x, operands, extents) for x in (callee.copied, callee.written))
    source, out, writer = operands[read.argument], operands[-1], SizeWriter()
    is_whole = callee.roles[-1] is Role.OUT
    shape = extents.shape(out) if is_whole else (written.count,)

    def part(buffer: ir.Value, start: Size) -> ir.Value:
        to = views.buffer_type(shape, element_type(out.type), views.space_of(buffer))
        shift = writer.write(start * element_bytes(to))
        return views.view(buffer, shift, to, views.dynamic_sizes(to, shape, writer))

    views.copy(part(source, read.start), out if is_whole else part(out, written.start))


@register_pass("elide-copies")
def elide_copies(root: ir.Operation, *, target: str = "host") -> None:
    """Removes each memref.copy whose two sides can be the same memory."""
    alignment = DEVICE_ALIGNMENT if is_gpu(target) else 1
    for host in functions.hosts(root):
        if not (copies := walk.nested(host, "memref.copy")):
            continue
        liveness = Liveness(host)
        aligned = (x for x in copies if _is_aligned(x, alignment, liveness))
        elided = [x for x in aligned if _keep_source(x, liveness) or _fill_directly(x, liveness)]
        for operation in elided:
            erase(operation)
        views.remove_unused(host)


def _is_aligned(copy: ir.Operation, alignment: int, liveness: Liveness) -> bool:
    starts = (part.start for side in copy.operands for part in liveness.parts[side])
    return all(x % alignment == 0 for start in starts for x in sizes.terms(start).values())


def _keep_source(copy: ir.Operation, liveness: Liveness) -> bool:
    """A copy into a new buffer is needless if neither side changes while the other is in use."""
    source, destination = copy.operands
    fresh, now = liveness.fresh_at(destination, copy), liveness.timeline.start[copy]
    if fresh is None or views.space_of(source) != views.space_of(destination):
        return False
    for part in liveness.parts[source]:
        needed_until = part.buffer.last if part.buffer.is_owned else fresh.last
        if part.buffer.is_written(now, fresh.last) or fresh.is_written(now, needed_until):
            return False
    take_over(fresh, source, copy, liveness)
    return True


def _fill_directly(copy: ir.Operation, liveness: Liveness) -> bool:
    """The source can be computed where it is copied to, if that place is free until then."""
    (source, place), timeline = map(liveness.sole_part, copy.operands), liveness.timeline
    if source is None or place is None or not source.is_whole or source.buffer is place.buffer:
        return False
    piece, whole, now = source.buffer, place.buffer, timeline.start[copy]
    allocation = piece.allocation
    if allocation is None or allocation.block != copy.block or piece.is_written(now, piece.last):
        return False
    if views.space_of(piece.value) != views.space_of(whole.value):
        return False
    in_the_way = [use for use in whole.uses if piece.first <= use.time < now]
    in_the_way += [use for use in whole.writes if now < use.time <= piece.last]
    if not all(_misses(use, place, liveness) for use in in_the_way):
        return False
    if not timeline.is_known(place.start, timeline.start[allocation]):
        return False
    if not _define_before(whole, allocation, liveness):
        return False
    value = whole.value
    shapes = [liveness.extents.shape(x) for x in (value, piece.value)]
    if not place.is_whole or value.type != piece.value.type or shapes[0] != shapes[1]:
        with ir.InsertionPoint(allocation), allocation.location:
            start = SizeWriter().write(place.start)
            value = views.view(value, start, piece.value.type, list(allocation.operands))
    liveness.replace(piece, value, [place])
    return True


def _misses(use: Use, place: Part, liveness: Liveness) -> bool:
    """Whether `use` certainly leaves `place` alone."""
    if (part := liveness.sole_part(use.value)) is None:
        return False
    start, size, callee = part.start, part.size, liveness.callees.of(use.operation)
    if use.writes and callee and callee.written:
        run = callee.at_call(callee.written, list(use.operation.operands), liveness.extents)
        width = element_bytes(use.value.type)
        start, size = start + run.start * width, run.count * width
    is_before = sizes.at_most(start + size, place.start)
    return is_before or sizes.at_most(place.start + place.size, start)


def _define_before(buffer: Buffer, operation: ir.Operation, liveness: Liveness) -> bool:
    """Moves the allocation of `buffer` up if need be. False if that cannot be done."""
    timeline, allocation = liveness.timeline, buffer.allocation
    time = timeline.start[operation]
    if timeline.birth(buffer.value) < time:
        return True
    if allocation is None or allocation.block != operation.block:
        return False
    if not liveness.extents.is_known(buffer.value, time):
        return False
    with ir.InsertionPoint(operation), allocation.location:
        shape = liveness.extents.shape(buffer.value)
        for number, size in enumerate(views.dynamic_sizes(buffer.value.type, shape, SizeWriter())):
            allocation.operands[number] = size
    allocation.move_before(operation)
    # Nothing else can stand at this time: `operation` is about to go.
    timeline.start[allocation] = timeline.end[allocation] = time
    return True
