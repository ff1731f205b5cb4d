"""Executes instructions, counts its cycles, and stops at what hardware would get wrong."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dlcomp import DlcompError
from dlcomp_accelerator.machine import (
    BLOCK,
    ENTRIES,
    POPS,
    PUSHES,
    Flag,
    Instruction,
    Operand,
    Pad,
    Unit,
)


@dataclass(frozen=True)
class Timing:
    cycles: int = 0
    busy: int = 0
    """The cycles in which the matrix unit multiplied."""


@dataclass
class _Clock:
    """What a unit knows to be finished. A token carries a copy."""

    cycle: int = 0
    done: np.ndarray = field(default_factory=lambda: np.full(len(Unit), -1))
    """The number of the last such instruction of each unit."""


def _addresses(counts: Sequence[int], operand: Operand) -> np.ndarray:
    """With an axis for each loop, of size 1 if the address does not change along it."""
    counters = np.ix_(*(np.arange(n if step else 1) for n, step in zip(counts, operand.strides)))
    return operand.start + sum(x * step for x, step in zip(counters, operand.strides))


def simulate(stream: Sequence[Instruction], memory: Sequence[np.ndarray]) -> Timing:
    """`memory` has an array of entries for each scratchpad. The last is written to."""
    return _Simulator(stream, memory).run()


class _Simulator:
    def __init__(self, stream: Sequence[Instruction], memory: Sequence[np.ndarray]) -> None:
        self.stream, self.memory = stream, memory
        self.queues = {u: deque(n for n, x in enumerate(stream) if x.unit == u) for u in Unit}
        self.tokens = {(a, b): deque[_Clock]() for a in Unit for b in range(-1, len(Unit) + 1)}
        self.clocks = {unit: _Clock() for unit in Unit}
        self.pads = [np.zeros((ENTRIES[x], *memory[x].shape[1:]), memory[x].dtype) for x in Pad]
        self.touched = [np.full((len(Unit), ENTRIES[pad]), -1) for pad in Pad]
        """For each unit and entry, the last instruction that used it. Of two units, one writes."""

    def run(self) -> Timing:
        while heads := [queue[0] for queue in self.queues.values() if queue]:
            if not (ready := [n for n in heads if all(self._awaited(self.stream[n]))]):
                raise DlcompError(f"missing token: {self._name(min(heads))} waits for ever")
            self._step(min(ready))
        busy = sum(int(np.prod(x.counts)) for x in self.stream if x.unit == Unit.COMPUTE)
        return Timing(max(clock.cycle for clock in self.clocks.values()), busy)

    def _name(self, number: int) -> str:
        return f"instruction {number} ({self.stream[number].unit.name})"

    def _awaited(self, x: Instruction) -> list[deque[_Clock]]:
        senders = (x.unit + side for side, flag in POPS.items() if flag in x.flags)
        return [self.tokens[x.unit, sender] for sender in senders]

    def _step(self, number: int) -> None:
        x = self.stream[number]
        clock = self.clocks[x.unit]
        for token in (queue.popleft() for queue in self._awaited(x)):
            clock.cycle, clock.done = (
                max(clock.cycle, token.cycle),
                np.maximum(clock.done, token.done),
            )
        places = [self._claim(number, pad, operand, clock) for pad, operand in x.accesses()]
        self._execute(x, places)
        clock.cycle += x.cycles
        clock.done[x.unit] = self.queues[x.unit].popleft()
        for side in (side for side, flag in PUSHES.items() if flag in x.flags):
            self.tokens[Unit(x.unit + side), x.unit].append(_Clock(clock.cycle, clock.done.copy()))

    def _claim(self, number: int, pad: Pad, operand: Operand, clock: _Clock) -> np.ndarray:
        places = _addresses(self.stream[number].counts, operand)
        if places.min() < 0 or places.max() >= ENTRIES[pad]:
            raise DlcompError(
                f"overfull scratchpad: {self._name(number)} reaches entry {places.max()} of "
                f"{pad.name}, which has {ENTRIES[pad]}"
            )
        last = self.touched[pad][:, places.ravel()].max(axis=1)
        if unordered := last[last > clock.done].tolist():
            raise DlcompError(
                f"missing token: {self._name(number)} races with {self._name(unordered[0])} "
                f"in {pad.name}"
            )
        self.touched[pad][self.stream[number].unit, places] = number
        return places

    def _execute(self, x: Instruction, places: list[np.ndarray]) -> None:
        if x.unit == Unit.LOAD:
            self.pads[x.pad][places[0]] = self.memory[x.pad][_addresses(x.counts, x.operands[0])]
        elif x.unit == Unit.STORE:
            self.memory[x.pad][_addresses(x.counts, x.operands[0])] = self.pads[x.pad][places[0]]
        else:
            # Doubles hold these sums exactly, and have the fast matrix product.
            inputs, weights = (self.pads[pad][places[pad]].astype(float) for pad in (0, 1))
            terms = np.einsum("yxfrsci,yxfrscoi->yxfo", inputs, weights, optimize=True)
            sums = places[Pad.SUMS].reshape(x.counts[:3])
            earlier = np.zeros(BLOCK, int) if Flag.RESET in x.flags else self.pads[Pad.SUMS][sums]
            self.pads[Pad.SUMS][sums] = (earlier + terms.astype(np.int64)).astype(np.int32)
