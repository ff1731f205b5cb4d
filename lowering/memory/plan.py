"""Places buffers in one workspace, where those that are never alive together share memory."""

from collections.abc import Iterable, Sequence
from functools import reduce

from mlir import ir

from dlcomp.dialects.attributes import DONATED, WORKSPACE
from dlcomp.dialects.core import Sizes, address, functions, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import MOST_REPORTED_VALUES
from dlcomp.dialects.dltensor.memory import Measure
from dlcomp.dialects.symbolic import Size, SizeWriter, Symbol, sizes
from dlcomp.dialects.symbolic.shape_analysis import is_too_long
from dlcomp.lowering.emit import element_bytes, integer_type, op
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.liveness import Buffer, Liveness, is_handover
from dlcomp.lowering.memory.packing import Item, pack
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import WEIGHT_ALIGNMENT as ALIGNMENT

ASSUMED_SIZE = 128
"""What dynamic sizes are taken to be while buffers are arranged. The plan is right for any."""
SURELY_FITS = 2**28
"""In bytes. A larger buffer is measured like a dynamic one, so that a failure names its node."""
WORTH_FREEING = 2**25
"""Where inputs are donated to save memory, so large a buffer is freed after its last use too."""
_MOST_COMPARED = 16


@register_pass("plan-memory")
def plan_memory(root: ir.Operation) -> None:
    """Gives an offset in the workspace to each buffer whose size is known when the run begins."""
    for host in functions.hosts(root):
        if any(WORKSPACE in x.attributes for x in walk.nested(host, "memref.alloc")):
            continue
        liveness, entry = Liveness(host), walk.operations(walk.body(host))[0]
        arenas: dict[tuple[int, int], tuple[ir.Operation, list[Buffer]]] = {}
        ports = range(len(walk.body(host).arguments))
        is_frugal = any(DONATED in functions.port_attributes(host, "arg", n) for n in ports)
        for buffer in liveness.buffers:
            if buffer.allocation is None or not buffer.uses or leaves_the_plan(buffer, liveness):
                continue
            if is_frugal and _assumed(buffer.size) >= WORTH_FREEING:
                continue
            # Sizes that depend on data may still be the same throughout a loop.
            for place in (entry, *liveness.timeline.loops[buffer.allocation]):
                if liveness.extents.is_known(buffer.value, liveness.timeline.start[place]):
                    key = address(place), views.space_of(buffer.value)
                    arenas.setdefault(key, (place, []))[1].append(buffer)
                    break
        for (_, space), (place, buffers) in arenas.items():
            arena = _Arena(liveness).fill(buffers, place)
            if place == entry and space == 0:
                arena.attributes[WORKSPACE] = ir.UnitAttr.get()
        views.remove_unused(host)


def leaves_the_plan(buffer: Buffer, liveness: Liveness) -> bool:
    """Whether the caller gets the buffer, or a loop that may drop it or keep it for any time."""
    return any(
        is_handover(use.operation)
        or (
            use.operation.name == "func.return"
            and any(x.buffer is buffer and x.is_whole for x in liveness.parts[use.value])
        )
        for use in buffer.uses
    )


def _aligned(size: int) -> int:
    return max(-(-size // ALIGNMENT), 1) * ALIGNMENT


class _Arena:
    def __init__(self, liveness: Liveness) -> None:
        self.extents, self.writer = liveness.extents, SizeWriter()
        self.measured: dict[tuple[Sizes, int], Size] = {}
        """For a shape and a width, the bytes that it takes, or -1."""
        self.highest: dict[frozenset[Size], Size] = {}
        self.checked: set[tuple[Size, ir.Block]] = set()

    def fill(self, buffers: Sequence[Buffer], before: ir.Operation) -> ir.Operation:
        """Allocates the arena, and turns `buffers` into views of it."""
        items = {Item(_aligned(_assumed(x.size)), x.first, x.last): x for x in buffers}
        starts: dict[Buffer, ir.Value] = {}
        ends: dict[Item, Size] = {}
        largest = items[max(items, key=lambda item: item.size)]
        with ir.InsertionPoint(before), largest.value.location:
            stack = pack(list(items))
            for item, below in stack.items():
                start = self._highest(ends[each] for each in below)
                starts[items[item]] = self.writer.write(start)
                ends[item] = self._shortened(start + self._room(items[item]))
            covered = {each for below in stack.values() for each in below}
            total = self._highest(end for item, end in ends.items() if item not in covered)
            to = views.buffer_type((total,), integer_type(8), views.space_of(largest.value))
            arena = views.allocate(to, views.dynamic_sizes(to, (total,), self.writer))
        for buffer in buffers:
            allocation = buffer.value.owner.operation
            with ir.InsertionPoint(allocation), allocation.location:
                self._check_room(buffer, allocation.block)
                part = views.view(arena, starts[buffer], buffer.value.type, [*allocation.operands])
            buffer.value.replace_all_uses_with(part)
        return arena.owner.operation

    def _measure(self, buffer: Buffer) -> Size:
        if isinstance(buffer.size, int) and 0 <= buffer.size <= SURELY_FITS:
            return _aligned(buffer.size)
        key = self.extents.shape(buffer.value), element_bytes(buffer.value.type)
        if key not in self.measured:
            result = Measure(*key).create().result
            self.measured[key] = Symbol("bytes", result, low=-1).expr
        return self.measured[key]

    def _room(self, buffer: Buffer) -> Size:
        """A buffer that cannot be had takes none: the run may never get to it."""
        return sizes.maximum(self._measure(buffer), 0)

    def _check_room(self, buffer: Buffer, block: ir.Block) -> None:
        if (key := (self._measure(buffer), block)) not in self.checked:
            self.checked.add(key)
            shape = self.extents.shape(buffer.value)
            shown = shape if len(shape) <= MOST_REPORTED_VALUES else ()
            what = f"a tensor of shape {'x'.join(['{}'] * len(shown))}" if shown else "a tensor"
            message = f"out of memory: cannot allocate {what}"
            build.check(sizes.less_equal(0, key[0]), message, *shown)

    def _shortened(self, end: Size) -> Size:
        return Symbol("offset", self.writer.write(end)).expr if is_too_long(end) else end

    def _highest(self, ends: Iterable[Size]) -> Size:
        """A maximum that the algebra cannot decide is computed, and goes on as a new symbol."""
        candidates: list[Size] = []
        for end in dict.fromkeys(ends):
            recent = candidates[-_MOST_COMPARED:]
            if not any(_never_above(end, other) for other in recent):
                candidates[-_MOST_COMPARED:] = [x for x in recent if not _never_above(x, end)]
                candidates.append(end)
        if len(candidates) <= 1:
            return candidates[0] if candidates else 0
        if (key := frozenset(candidates)) not in self.highest:
            values = self.writer.write_all(candidates)
            value = reduce(lambda a, b: op("arith.maxsi", a, b), values)
            self.highest[key] = Symbol("offset", value).expr
        return self.highest[key]


def _never_above(left: Size, right: Size) -> bool:
    return sizes.bounds(right - left)[0] >= 0


def _assumed(size: Size) -> int:
    return sizes.bounds(sizes.substitute(size, dict.fromkeys(sizes.symbols(size), ASSUMED_SIZE)))[1]
