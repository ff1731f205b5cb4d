"""The machine: three units that run ahead of each other, and pass data through scratchpads.

    memory --> LOAD --> inputs, weights --> COMPUTE --> sums --> STORE --> memory

Each unit takes instructions from a queue of its own. Nothing interlocks: an instruction waits only
if it pops a token, which an instruction of a neighbouring unit pushes when it is done.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

BLOCK = 16
"""In each cycle, the matrix unit multiplies 16 bytes by 16 × 16 bytes, and adds to 16 int32."""
LATENCY, BYTES_PER_CYCLE = 64, 8
"""Of a transfer from or to memory."""
PIPELINE_DEPTH = 8
LOOPS = 6


class Unit(enum.IntEnum):
    LOAD, COMPUTE, STORE = range(3)


class Pad(enum.IntEnum):
    """A scratchpad. Addresses count its entries: vectors, or for the weights matrices."""

    INPUTS, WEIGHTS, SUMS = range(3)


ENTRIES = {Pad.INPUTS: 2048, Pad.WEIGHTS: 1024, Pad.SUMS: 2048}
ENTRY_BYTES = {Pad.INPUTS: BLOCK, Pad.WEIGHTS: BLOCK * BLOCK, Pad.SUMS: 4 * BLOCK}


class Flag(enum.IntFlag):
    POP_PREVIOUS, POP_NEXT, PUSH_PREVIOUS, PUSH_NEXT = 1, 2, 4, 8
    RESET = 16
    """The sums start from 0."""


POPS = {-1: Flag.POP_PREVIOUS, 1: Flag.POP_NEXT}
PUSHES = {-1: Flag.PUSH_PREVIOUS, 1: Flag.PUSH_NEXT}
"""By the other unit's number, less this one's."""


@dataclass(frozen=True)
class Operand:
    """The entries at `start` plus each loop's counter times its stride."""

    start: int = 0
    strides: Sequence[int] = (0,) * LOOPS


@dataclass
class Instruction:
    """A nest of loops. LOAD and STORE copy between memory and `pad`, which are their operands.

    COMPUTE has one operand in each scratchpad, and does `sums += weights @ inputs`. Its first
    three loops go over the sums, and the others over their terms.
    """

    unit: Unit
    pad: Pad
    flags: Flag
    counts: Sequence[int]
    operands: Sequence[Operand]

    @property
    def cycles(self) -> int:
        count = math.prod(self.counts)
        return count + PIPELINE_DEPTH if self.unit == Unit.COMPUTE else transfer(self.pad, count)

    def accesses(self) -> list[tuple[Pad, Operand]]:
        if self.unit == Unit.COMPUTE:
            return [(pad, self.operands[pad]) for pad in Pad]
        return [(self.pad, self.operands[1])]


def transfer(pad: Pad, entries: int) -> int:
    """In cycles."""
    return LATENCY + entries * ENTRY_BYTES[pad] // BYTES_PER_CYCLE


def encode(stream: Sequence[Instruction]) -> bytes:
    rows = []
    for x in stream:
        operands = map(astuple, [*x.operands, Operand()][:3])
        places = (word for start, strides in operands for word in (start, *strides))
        rows.append([x.unit, x.pad, x.flags, *x.counts, *places])
    return np.array(rows, "<i8").tobytes()


def decode(code: bytes) -> list[Instruction]:
    stream = []
    for unit, pad, flags, *words in np.frombuffer(code, "<i8").reshape(-1, 6 + 4 * LOOPS).tolist():
        parts = (words[at : at + 1 + LOOPS] for at in range(LOOPS, len(words), 1 + LOOPS))
        operands = [Operand(start, strides) for start, *strides in parts]
        stream.append(Instruction(Unit(unit), Pad(pad), Flag(flags), words[:LOOPS], operands))
    return stream
