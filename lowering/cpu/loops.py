"""Applies a kernel's schedule: generates its loops, with a register tile innermost."""

from collections.abc import Sequence
from functools import partial

from mlir import ir

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.locations import located
from dlcomp.errors import DlcompError
from dlcomp.lowering.codegen.scratch import Scratch
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.cpu.addresses import AddressWriter
from dlcomp.lowering.cpu.band_prefetch import emit_band_prefetches
from dlcomp.lowering.cpu.epilogues import StoredTile, should_roll
from dlcomp.lowering.cpu.key_ranges import find_key_range
from dlcomp.lowering.cpu.loop_writer import Body, LoopWriter, State
from dlcomp.lowering.cpu.packing import PackedPanel
from dlcomp.lowering.cpu.tile_writer import TileWriter
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.replace import replace_by_loops
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import Target, find_target


@register_pass("apply-schedules")
def apply_schedules(root: ir.Operation, *, target: str = "host") -> None:
    """Turns each kernel or script that has a schedule into loops over vectors."""
    for script in functions.scripts(root):
        if SCHEDULE in script.attributes:
            from dlcomp.lowering.script.codegen.apply import apply_to_script  # It needs islpy.

            with located(script.location):
                apply_to_script(script, find_target(target))
    replace_by_loops(root, partial(_generate, find_target(target)))


def _generate(target: Target, nests: list[Nest]) -> None:
    if any(nest.mapping for nest in nests):
        raise DlcompError("this schedule is for a GPU")
    writer, scratch = AddressWriter(target), Scratch(nests)
    parts = [LoopWriter(nest, writer) for nest in nests]
    if not nests[0].fused:
        scratch.allocate(writer)
        for part in parts:
            _write_alone(part)
        return

    def one_block() -> None:
        scratch.allocate(writer)
        if nests[0].key_range:
            find_key_range(writer, nests)
        for part in parts:
            for own, first in zip(part.parallel, parts[0].parallel, strict=True):
                writer.written[own.counter.expr] = writer.write(first.counter.expr)
            _write_serial_loops(part, nests)

    writer.write(scratch.bytes)  # The runtime must know it before the threads start.
    parts[0].in_parallel(one_block)


def _write_alone(part: LoopWriter) -> None:
    def all_tiles(state: State) -> State:
        part.in_parallel(partial(_write_serial_loops, part))
        return state

    if outermost := part.nest.k_blocks:
        part.repeat(outermost.counter, (0, outermost.extent, 1), {}, all_tiles)
    else:
        all_tiles({})


def _write_serial_loops(part: LoopWriter, nests: Sequence[Nest] = ()) -> None:
    nest, tiles = part.nest, TileWriter(part)
    loops = nest.shared[len(part.parallel) :]
    tile: Body = tiles.tile
    if should_roll(nest):
        loops = [x for x in loops if x.mode is not Mode.UNROLLED]
        tile = partial(tiles.rolled_tile, StoredTile(nest, part.writer))
    if not nest.packs_panel:
        serial = [x for x in loops if not x.is_expanded]

        def fetching(points: list[Point], state: State) -> State:
            emit_band_prefetches(part, nests)
            return part.nested(loops[len(serial) :], points, state, tile)

        part.nested(serial, [Point()], {}, fetching)
        return
    panel = PackedPanel.allocate(nest, part.writer)
    part.bodies[nest.kernel.stages[0].body] = panel.update
    changing = [x for x in loops if not x.is_expanded and panel.operand.varies(nest, x)]
    outside = loops.index(changing[-1]) + 1 if changing else 0

    def with_panel(points: list[Point], state: State) -> State:
        panel.fill(part)
        return part.nested(loops[outside:], points, state, tile)

    part.nested(loops[:outside], [Point()], {}, with_panel)
