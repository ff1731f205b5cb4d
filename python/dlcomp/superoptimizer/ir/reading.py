"""Finds the pieces of straight-line integer code in MLIR, and reads each as a snippet."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.core import OpSet, walk
from dlcomp.lowering.emit import element_type
from dlcomp.superoptimizer.ir.snippets import ADDRESS, WIDTHS, Builder, Snippet
from dlcomp.superoptimizer.mcmc.chains import MOST_OUTPUTS

MOST_INSTRUCTIONS = 44
"""In a piece. A chain needs some slots to spare."""
IN_MATH = ("absi", "ctpop", "ctlz", "cttz")

_AS_THEY_ARE = (
    *("addi", "subi", "muli", "andi", "ori", "xori", "shli", "shrui", "shrsi", "select"),
    *("divui", "divsi", "remui", "remsi", "minui", "maxui", "minsi", "maxsi"),
    *("extui", "extsi", "trunci"),
)
_ROUNDED = {"ceildivui": 6, "ceildivsi": 9, "floordivsi": 9}
_EXTENDED = {"mului_extended": 2, "mulsi_extended": 2, "addui_extended": 2}
_SIZES = {f"math.{x}": 1 for x in IN_MATH} | {
    f"arith.{name}": size
    for name, size in (
        dict.fromkeys((*_AS_THEY_ARE, "cmpi", "index_cast", "index_castui"), 1)
        | {"extsi": 2, "index_cast": 2, **_ROUNDED, **_EXTENDED}
    ).items()
}
"""The ops that are modelled, and the most lines of a program that each becomes."""


@dataclass(frozen=True)
class Piece:
    """Ops of one block that nothing else uses before the last of them."""

    operations: Sequence[ir.Operation]
    inputs: Sequence[ir.Value]
    outputs: Sequence[ir.Value]
    snippet: Snippet
    shape: tuple[int, ...]
    """Of its vectors, in each lane of which it does the same. Empty for scalars."""


def width_of(value_type: ir.Type) -> int | None:
    element = element_type(value_type) if isinstance(value_type, ir.VectorType) else value_type
    if isinstance(element, ir.IndexType):
        return ADDRESS
    is_modelled = isinstance(element, ir.IntegerType) and element.is_signless
    return int(element.width) if is_modelled and element.width in WIDTHS else None


def refusal(operation: ir.Operation) -> str | None:
    """Why it cannot be in a piece."""
    types = [x.type for x in (*operation.operands, *operation.results)]
    if any(isinstance(element_type(x), ir.FloatType) for x in types):
        return "it works on floating-point numbers"
    if operation.name not in _SIZES:
        return "the op is not modelled"
    if unknown := [x for x in types if width_of(x) is None]:
        return f"{unknown[0]} is no integer of 1, 8, 16, 32 or 64 bits"
    if len({_shape(x) for x in types}) > 1 or any(getattr(x, "scalable", False) for x in types):
        return "its operands do not all have one fixed shape"
    return None


def pieces_of(block: ir.Block) -> Iterator[Piece]:
    """A piece comes after those whose values it uses."""
    waiting: list[ir.Operation] = []
    for operation in walk.operations(block):
        if refusal(operation) is None:
            waiting.append(operation)
        elif waiting:
            used = [*operation.operands, *(walk.captures(operation) if operation.regions else ())]
            sources = OpSet(map(walk.defining, used))
            closed = _connected([x for x in waiting if x in sources], waiting)
            waiting = [x for x in waiting if x not in closed]
            yield from _pieces(closed)
    yield from _pieces(waiting)


def _connected(found: list[ir.Operation], among: list[ir.Operation]) -> list[ir.Operation]:
    for operation in found:
        users = (user for result in operation.results for user in walk.users(result))
        for other in (*map(walk.defining, operation.operands), *users):
            if other is not None and other in among and other not in found:
                found.append(other)
    return [x for x in among if x in found]


def _pieces(operations: list[ir.Operation]) -> Iterator[Piece]:
    by_shape = defaultdict(list)
    for operation in operations:
        by_shape[_shape(operation.results[0].type)].append(operation)
    for shape, rest in by_shape.items():
        while rest:
            count = min(len(rest), MOST_INSTRUCTIONS)
            while count > 1 and not _fits(rest[:count]):
                count -= 1
            own, rest = rest[:count], rest[count:]
            reader, outputs = Reader(), _escaping(own)
            for operation in own:
                reader.read(operation)
            snippet = reader.builder.finish([*map(reader.value, outputs)])
            yield Piece(own, reader.inputs, outputs, snippet, shape)


def _fits(operations: list[ir.Operation]) -> bool:
    size = sum(_SIZES[x.name] for x in operations)
    return size <= MOST_INSTRUCTIONS and len(_escaping(operations)) <= MOST_OUTPUTS


def _escaping(operations: Sequence[ir.Operation]) -> list[ir.Value]:
    inside, results = OpSet(operations), (x for op in operations for x in op.results)
    return [x for x in results if not OpSet(walk.users(x)) <= inside]


def _shape(value_type: ir.Type) -> tuple[int, ...]:
    return tuple(value_type.shape) if isinstance(value_type, ir.VectorType) else ()


class Reader:
    """A value that none of the ops which it has read gives is an input, unless it is constant."""

    def __init__(self) -> None:
        self.builder = Builder()
        self.inputs: list[ir.Value] = []
        self.values: dict[ir.Value, int] = {}

    def value(self, value: ir.Value) -> int:
        if value not in self.values:
            width = width_of(value.type) or ADDRESS
            if (number := _literal(value)) is None:
                self.inputs.append(value)
                self.values[value] = self.builder.input(width)
            else:
                self.values[value] = self.builder.constant(number, width)
        return self.values[value]

    def read(self, operation: ir.Operation) -> None:
        operands = [*map(self.value, operation.operands)]
        self.values.update(zip(operation.results, self._results(operation, operands), strict=True))

    def _results(self, operation: ir.Operation, operands: list[int]) -> list[int]:
        name, op = operation.name.partition(".")[2], self.builder.op
        width = width_of(operation.results[0].type) or ADDRESS
        match name:
            case "cmpi":
                predicate = arith.CmpIPredicate(operation.attributes["predicate"].value)
                return [op(predicate.name, *operands, width=1)]
            case "index_cast" | "index_castui":
                extension = "extsi" if name == "index_cast" else "extui"
                return [self.builder.resized(operands[0], width, extension)]
            case "mului_extended" | "mulsi_extended":
                return [op("muli", *operands), op(f"mulh{name[3:5]}", *operands)]
            case "addui_extended":
                return [total := op("addi", *operands), op("ult", total, operands[0], width=1)]
        if name in _ROUNDED:
            return [self._rounded(name, *operands, width=width)]
        return [op(name, *operands, width=width, flags=_flags(operation))]

    def _rounded(self, name: str, dividend: int, divisor: int, *, width: int) -> int:
        op, zero, sign = self.builder.op, self.builder.constant(0, width), name[-2:]
        moves = op("ne", op(f"rem{sign}", dividend, divisor), zero, width=1)
        if sign == "si":
            signs = op("xori", dividend, divisor)
            moves = op("andi", moves, op("sge" if "ceil" in name else "slt", signs, zero, width=1))
        quotient, step = op(f"div{sign}", dividend, divisor), self.builder.resized(moves, width)
        return op("addi" if "ceil" in name else "subi", quotient, step)


def _flags(operation: ir.Operation) -> tuple[str, ...]:
    attributes = operation.attributes
    overflows = str(attributes["overflowFlags"]) if "overflowFlags" in attributes else ""
    return (*re.findall("n[su]w", overflows), *["exact"] * ("isExact" in attributes))


def _literal(value: ir.Value) -> int | None:
    source = walk.defining(value)
    if source is not None and source.name == "vector.broadcast":
        return _literal(source.operands[0])
    if source is None or source.name != "arith.constant":
        return None
    attribute = source.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr):
        attribute = attribute.get_splat_value() if attribute.is_splat else None
    return int(attribute.value) if isinstance(attribute, ir.IntegerAttr | ir.BoolAttr) else None
