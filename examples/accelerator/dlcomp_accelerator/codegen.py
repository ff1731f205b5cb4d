"""Turns a scheduled nest into instructions, and hides the memory's latency with virtual threads.

The parallel tiles are dealt to threads, each with its own part of the scratchpads. Their turns
are interleaved in one stream, so that one thread's load overlaps another's multiplication.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from mlir import ir

from dlcomp.extend import Patterns, Tensor, loop_nest, offload, register_pass, steps
from dlcomp_accelerator.machine import (
    ENTRIES,
    LOOPS,
    POPS,
    PUSHES,
    Flag,
    Instruction,
    Operand,
    Pad,
    Unit,
    encode,
)
from dlcomp_accelerator.ops import BlockedConv
from dlcomp_accelerator.tiling import KEPT, SUMMED, Extents, Layer, schedule

PASS = "generate-accelerator-code"
VIRTUAL_THREADS = 2

patterns = Patterns("accelerator")


@register_pass(PASS)
def generate(root: ir.Operation) -> None:
    """Replaces each op of the accelerator by a call of its instructions."""
    patterns.apply(root)


@patterns.pattern
def blocked_conv(op: BlockedConv) -> Tensor:
    extents = dict(zip(KEPT + SUMMED, op.result.shape[2:5] + op.filters.shape[2:5]))
    layer = Layer(extents, op.images.shape[3], op.strides, op.dilations)
    return offload(op, encode(instructions(layer, VIRTUAL_THREADS)))


def instructions(layer: Layer, threads: int) -> list[Instruction]:
    nest = steps.apply_steps(loop_nest(layer.extents, SUMMED), schedule(layer, threads))
    tiles: dict[tuple[int, ...], list[tuple[Extents, Extents]]] = {}
    for start, size in nest.tiles():
        tiles.setdefault(tuple(start[loop] for loop in KEPT), []).append((start, size))
    dealt = ([*tiles.values()][number::threads] for number in range(threads))
    programs = (_turns(layer, own, number, threads) for number, own in enumerate(dealt))
    stream = [x for turns in zip_longest(*programs, fillvalue=[]) for turn in turns for x in turn]
    insert_tokens(stream)
    return stream


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _turns(
    layer: Layer, tiles: Sequence[list[tuple[Extents, Extents]]], thread: int, threads: int
) -> Iterator[list[Instruction]]:
    """Each loads one part of a tile's sum, and adds it. The last stores the tile."""
    bases = {pad: thread * (ENTRIES[pad] // threads) for pad in Pad}
    for parts in tiles:
        for number, (start, size) in enumerate(parts):
            *loads, store = (_transfer(layer, pad, start, size, bases[pad]) for pad in Pad)
            multiply = _multiply(layer, size, bases, Flag(0) if number else Flag.RESET)
            yield [*loads, multiply, *[store] * (number == len(parts) - 1)]


def _transfer(layer: Layer, pad: Pad, start: Extents, size: Extents, base: int) -> Instruction:
    part, whole = layer.parts(size)[pad], layer.parts(layer.extents)[pad]
    first = [count - 1 for count in layer.parts({x: y + 1 for x, y in start.items()})[pad]]
    if pad == Pad.INPUTS:
        whole[1] = layer.width
    spare, strides = LOOPS - len(part), _strides(whole)
    memory = Operand(sum(at * step for at, step in zip(first, strides)), strides + [0] * spare)
    scratch = Operand(base, _strides(part) + [0] * spare)
    unit = Unit.STORE if pad == Pad.SUMS else Unit.LOAD
    return Instruction(unit, pad, Flag(0), part + [1] * spare, [memory, scratch])


def _multiply(layer: Layer, size: Extents, bases: dict[Pad, int], flags: Flag) -> Instruction:
    (row, column, _), weights, sums = map(_strides, layer.parts(size).values())
    (down, across), (row_gap, column_gap) = layer.strides, layer.dilations
    strides = {
        Pad.INPUTS: [row * down, column * across, 0, row * row_gap, column * column_gap, 1],
        Pad.WEIGHTS: [0, 0, *weights],
        Pad.SUMS: [*sums, 0, 0, 0],
    }
    operands = [Operand(bases[pad], strides[pad]) for pad in Pad]
    return Instruction(Unit.COMPUTE, Pad.SUMS, flags, [size[x] for x in KEPT + SUMMED], operands)


def insert_tokens(stream: Sequence[Instruction]) -> None:
    """Each instruction waits for the last of another unit that used one of its buffers.

    Tokens have no names, but none is sent for an instruction older than one that has sent one.
    So they arrive in the order in which they are waited for.
    """
    last_use: dict[tuple[Unit, Pad, int], int] = {}
    awaited = {(a, b): -1 for a in Unit for b in Unit}
    for number, x in enumerate(stream):
        buffers = [(pad, operand.start) for pad, operand in x.accesses()]
        for other in (unit for unit in Unit if abs(unit - x.unit) == 1):
            needed = max(last_use.get((other, *buffer), -1) for buffer in buffers)
            if needed > awaited[x.unit, other]:
                awaited[x.unit, other] = needed
                x.flags |= POPS[other - x.unit]
                stream[needed].flags |= PUSHES[x.unit - other]
        last_use |= {(x.unit, *buffer): number for buffer in buffers}
