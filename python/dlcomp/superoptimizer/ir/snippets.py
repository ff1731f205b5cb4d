"""Straight-line integer code with MLIR's meaning, as a value to hash, store and send."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTHS = (1, 8, 16, 32, 64)
ADDRESS = 64
"""The width of an `index`."""


class Instruction(NamedTuple):
    """Named as in `arith` and `math`. Beside those there are:

    - the predicates of `cmpi`, such as "ult";
    - "mulhui" and "mulhsi", the upper half of a product;
    - "load" of an address, and "store" of a value at one, in the memory numbered `number`.
    """

    name: str
    width: int
    operands: tuple[int, ...] = ()
    number: int = 0
    """Of a "constant": its value, without a sign."""
    flags: tuple[str, ...] = ()
    """Promises that make the result poison if they are broken: "nsw", "nuw" and "exact"."""


@dataclass(frozen=True)
class Snippet:
    """Values are numbered: first the inputs, which are given by width, then the instructions."""

    inputs: tuple[int, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    private: frozenset[int] = frozenset()
    """The memories that nothing reads afterwards."""

    def width(self, value: int) -> int:
        count = len(self.inputs)
        return self.inputs[value] if value < count else self.instructions[value - count].width

    @property
    def size(self) -> int:
        return sum(x.name != "constant" for x in self.instructions)


def ones(width: int) -> int:
    return (1 << width) - 1


class Builder:
    """Equal pure instructions are made once."""

    def __init__(self) -> None:
        self._made: list[Instruction] = []
        self._numbers: dict[Instruction, int] = {}

    def __getitem__(self, value: int) -> Instruction:
        return self._made[value]

    def input(self, width: int) -> int:
        return self.add(Instruction("input", width, number=len(self._made)))

    def constant(self, number: int, width: int) -> int:
        return self.add(Instruction("constant", width, number=number & ones(width)))

    def op(self, name: str, *operands: int, width: int = 0, flags: tuple[str, ...] = ()) -> int:
        """By default, as wide as its last operand."""
        return self.add(Instruction(name, width or self[operands[-1]].width, operands, 0, flags))

    def add(self, instruction: Instruction) -> int:
        if instruction.name in ("load", "store") or instruction not in self._numbers:
            self._numbers[instruction] = len(self._made)
            self._made.append(instruction)
        return self._numbers[instruction]

    def resized(self, value: int, width: int, extension: str = "extui") -> int:
        made = self[value]
        if made.width == width:
            return value
        if made.name == "constant" and extension == "extui":
            return self.constant(made.number, width)
        if made.name in ("extui", "extsi") and (width < made.width or made.name == extension):
            return self.resized(made.operands[0], width, made.name)
        return self.op("trunci" if width < made.width else extension, value, width=width)

    def finish(
        self, outputs: Sequence[int], without: int | None = None, private: Sequence[int] = ()
    ) -> Snippet:
        """With all the inputs and stores, but for the store `without`, and what is needed."""
        needed = set(outputs)
        for value, made in reversed([*enumerate(self._made)]):
            if made.name != "input" and (value in needed or made.name == "store"):
                needed |= {value, *made.operands} if value != without else set()
        inputs = [n for n, x in enumerate(self._made) if x.name == "input"]
        others = sorted(needed.difference(inputs))
        numbers = {old: new for new, old in enumerate(inputs + others)}
        return Snippet(
            tuple(self[x].width for x in inputs),
            tuple(
                self[x]._replace(operands=tuple(numbers[y] for y in self[x].operands))
                for x in others
            ),
            tuple(numbers[x] for x in outputs),
            frozenset(private),
        )
