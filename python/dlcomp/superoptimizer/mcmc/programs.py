"""The programs that a chain walks over, and the way between them and snippets.

A program has no types: every value is a word, and each opcode works on the lowest `width` bits of
its operands. So any operand fits anywhere. Shifts use the low bits of their count, so no program
makes poison.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dlcomp.superoptimizer.ir.snippets import Builder, Snippet

UNUSED = "unused"
"""A slot with it passes its first operand on."""
COMPARISONS = ("eq", "ne", "ult", "ule", "slt", "sle")
DIVISIONS = ("divui", "remui", "divsi", "remsi")
SHIFTS = ("shli", "shrui", "shrsi")
_UNARY = (UNUSED, "extsi", "trunci", "not", "neg", "absi", "ctpop", "ctlz", "cttz")
_BINARY = (
    *("addi", "subi", "muli", "mulhui", "mulhsi", "andi", "andn", "ori", "xori", "rotl"),
    *("minui", "maxui", "minsi", "maxsi", *SHIFTS, *COMPARISONS, *DIVISIONS),
)
ARITIES = dict.fromkeys(_UNARY, 1) | dict.fromkeys(_BINARY, 2) | {"select": 3}
_MIRRORED = {"ugt": "ult", "uge": "ule", "sgt": "slt", "sge": "sle"}


class Opcode(NamedTuple):
    kind: str
    width: int


class Operand(NamedTuple):
    source: str
    """One of "slot", "input" and "constant"."""
    number: int


class Line(NamedTuple):
    opcode: Opcode
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Program:
    """Without its unused slots."""

    lines: tuple[Line, ...]
    outputs: tuple[Operand, ...]

    @property
    def constants(self) -> list[int]:
        operands = [*(x for line in self.lines for x in line.operands), *self.outputs]
        return [*dict.fromkeys(x.number for x in operands if x.source == "constant")]


def word_of(snippet: Snippet) -> int:
    return max(32, *snippet.inputs, *(x.width for x in snippet.instructions))


def to_program(snippet: Snippet) -> Program:
    """It gives the same wherever the snippet is defined and is not poison."""
    values, lines = [Operand("input", n) for n in range(len(snippet.inputs))], list[Line]()

    def add(kind: str, width: int, *operands: Operand) -> Operand:
        lines.append(Line(Opcode(kind, width), operands))
        return Operand("slot", len(lines) - 1)

    for name, width, used, number, _ in snippet.instructions:
        operands = [values[x] for x in used]
        if name in ("constant", "extui"):
            values.append(operands[0] if operands else Operand("constant", number))
        elif name == "extsi":
            whole = add(name, snippet.width(used[0]), *operands)
            values.append(whole if width == word_of(snippet) else add("trunci", width, whole))
        elif name in _MIRRORED or name in COMPARISONS:
            ordered = operands[:: -1 if name in _MIRRORED else 1]
            values.append(add(_MIRRORED.get(name, name), snippet.width(used[0]), *ordered))
        else:
            values.append(add(name, width, *operands))
    return Program(tuple(lines), tuple(values[x] for x in snippet.outputs))


def to_snippet(
    program: Program, inputs: Sequence[int], outputs: Sequence[int], word: int
) -> Snippet:
    """`inputs` and `outputs` are widths."""
    builder = Builder()
    values = {Operand("input", n): builder.input(width) for n, width in enumerate(inputs)}

    def read(operand: Operand, width: int) -> int:
        if operand.source == "constant":
            return builder.constant(operand.number, width)
        return builder.resized(values[operand], width)

    for number, ((kind, width), operands) in enumerate(program.lines):
        widths = [1 if kind == "select" else width, width, width]
        made = _expand(builder, kind, width, word, *map(read, operands, widths))
        values[Operand("slot", number)] = made
    return builder.finish([*map(read, program.outputs, outputs)])


def _expand(builder: Builder, kind: str, width: int, word: int, *operands: int) -> int:
    def shifted(name: str, count: int) -> int:
        if builder[count].name == "constant":
            return builder.op(
                name, operands[0], builder.constant(builder[count].number % width, width)
            )
        return builder.op(
            name, operands[0], builder.op("andi", count, builder.constant(width - 1, width))
        )

    def negated(value: int) -> int:
        if builder[value].name == "constant":
            return builder.constant(-builder[value].number, width)
        return builder.op("subi", builder.constant(0, width), value)

    match kind:
        case "trunci":
            return operands[0]
        case "extsi":
            return builder.resized(operands[0], word, "extsi")
        case "neg":
            return negated(operands[0])
        case "not" | "andn":
            inverse = builder.op("xori", operands[-1], builder.constant(-1, width))
            return inverse if kind == "not" else builder.op("andi", operands[0], inverse)
        case "rotl":
            halves = shifted("shli", operands[1]), shifted("shrui", negated(operands[1]))
            return builder.op("ori", *halves)
    if kind in SHIFTS:
        return shifted(kind, operands[1])
    return builder.op(kind, *operands, width=1 if kind in COMPARISONS else width)
