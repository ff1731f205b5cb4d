"""Applies the GPU's schedules: each part of a kernel is a launch, unless parts are fused."""

from collections.abc import Sequence
from functools import partial

from mlir import ir

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.lowering.codegen.scratch import Scratch
from dlcomp.lowering.emit import Values, element_type
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.attention.flash import Attending
from dlcomp.lowering.gpu.blocks import OUTSIDE, Block, Launch, Place
from dlcomp.lowering.gpu.indices import DeviceWriter
from dlcomp.lowering.gpu.matmul.pipeline import Multiplying
from dlcomp.lowering.gpu.spreading import Spreading
from dlcomp.lowering.gpu.steps import Attend, Multiply, Spread
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.lowering.schedule.planner import iterations
from dlcomp.lowering.schedule.replace import replace_by_loops
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import find_target
from dlcomp.target.gpus import gpu_of

Part = Spreading | Multiplying


@register_pass("apply-gpu-schedules")
def apply_gpu_schedules(root: ir.Operation, *, target: str = "cuda:sm_80") -> None:
    """Turns each scheduled kernel into launches, and each scheduled script into marked loops."""
    grid.load_dialects()
    for script in functions.scripts(root):
        if SCHEDULE in script.attributes:
            from dlcomp.lowering.script.codegen.apply import apply_to_script  # It needs islpy.
            from dlcomp.lowering.script.codegen.marked import MarkingGenerator

            with located(script.location):
                apply_to_script(script, find_target(target), MarkingGenerator)
    replace_by_loops(root, partial(_generate, target))


def shared_bytes(nests: Sequence[Nest]) -> Size:
    """Of parts that are fused row-wise."""
    matmuls = (x for x in map(_part, nests) if isinstance(x, Multiplying))
    partial_sums = 256 * len(nests)
    return (
        Scratch(nests).bytes
        + sum(x.step.shared_bytes(x.matmul.element) for x in matmuls)
        + partial_sums
    )


def _part(nest: Nest) -> Part:
    if isinstance(nest.mapping, Multiply):
        return Multiplying(nest, nest.mapping)
    if isinstance(nest.mapping, Spread):
        return Spreading(nest, nest.mapping)
    raise DlcompError("on a GPU, each part's schedule must end with spread, or a matmul's step")


def _check_instructions(step: Multiply, target: str) -> None:
    require(step.runs_on(gpu_of(target)), f"{target} has no instructions for {step.stored_as}")


def _generate(target: str, nests: list[Nest]) -> None:
    if isinstance(step := nests[0].mapping, Attend):
        attending = Attending(nests, step)
        _check_instructions(attending.scoring, target)
        attending.launch().build(DeviceWriter())
        return
    writer, scratch, parts = DeviceWriter(), Scratch(nests), [*map(_part, nests)]
    for matmul in (x for x in parts if isinstance(x, Multiplying)):
        _check_instructions(matmul.step, target)
    if not nests[0].fused:
        for buffer, length in (x for part in parts for x in part.partial_results.items()):
            scratch.add(buffer, length)
        scratch.allocate(writer)
        for launch in (x for part in parts for x in part.launches()):
            launch.build(writer)
        return
    if len({x.threads for x in parts}) > 1 or not isinstance(scratch.bytes, int):
        raise DlcompError(
            "parts that are fused row-wise need one count of threads, and scratch of one size"
        )
    count = iterations(nests[0][name] for name in nests[0].fused)
    Launch(count, parts[0].threads, partial(_fused_parts, parts, scratch)).build(writer)


def _fused_parts(parts: Sequence[Part], scratch: Scratch, block: Block, number: Size) -> None:
    """One block takes its rows through all the parts, which hand them on in shared memory."""
    buffers: dict[Size, ir.Value] = {}
    for buffer, length in scratch.lengths.items():
        if (offset := scratch.offsets[buffer]) not in buffers:
            buffers[offset] = grid.shared_memory(
                element_type(buffer.type), [sizes.bounds(length)[1]]
            )
        block.writer.place(buffer, buffers[offset])

    def all_blocks(part: Part, band: Place) -> None:
        def one(at: Size, _: Values) -> Values:
            part.run(block, at, band)
            return []

        block.repeat(part.blocks, [], one)

    for part in parts:
        fused = [part.nest[x] for x in part.nest.fused]
        block.at(number, fused, OUTSIDE, partial(all_blocks, part))
