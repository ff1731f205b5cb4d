"""Sizes in the IR: `arith` ops on `index` values, written from and read back into the algebra."""

import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Apply, Atom, Size, Symbol

_PREDICATE = arith.CmpIPredicate
_LONGEST_ROW = 32


@dataclass(frozen=True)
class AxisOf:
    """The origin of a symbol that stands for a size of a tensor. Others stem from an `index`."""

    tensor: ir.Value
    axis: int


def origin_of(symbol: Symbol) -> ir.Value:
    """The tensor or the `index` that it is read from."""
    return symbol.origin.tensor if isinstance(symbol.origin, AxisOf) else symbol.origin


def sources(size: Size) -> set[ir.Value | None]:
    """The values that `size` is computed from, and None for a symbol that has none."""
    return set(map(origin_of, sizes.symbols(size)))


def atoms_read(size: Size) -> Iterable[Atom]:
    """Those from whose values `SizeWriter` computes `size`."""
    match sizes.as_atom(size):
        case Symbol():
            return ()
        case Apply(function=function, arguments=arguments):
            test = sizes.as_atom(arguments[0])
            if function == "select" and isinstance(test, Apply) and test.function in ("le", "eq"):
                arguments = (*test.arguments, *arguments[1:])
            return [atom for argument in arguments for atom in sizes.atoms(argument)]
    return sizes.atoms(size)


def opaque(value: ir.Value) -> Size:
    """An `index` as a size of which nothing is known."""
    return Symbol("value", value).expr


def emit(
    name: str, *operands: ir.Value, to: ir.Type | None = None, **attributes: ir.Attribute
) -> ir.Value:
    """Inserts an op with one result, of type `to` or else of its last operand's type."""
    return ir.Operation.create(name, [to or operands[-1].type], operands, attributes).result


def index_constant(value: int) -> ir.Value:
    index = ir.IndexType.get()
    wrapped = (value + 2**63) % 2**64 - 2**63
    return emit("arith.constant", to=index, value=ir.IntegerAttr.get(index, wrapped))


class SizeWriter:
    """Computes sizes at the current insertion point, each part once."""

    def __init__(self) -> None:
        self.written: ChainMap[Hashable, ir.Value] = ChainMap()

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        """Builds in a nested block, whose values must not be reused after it."""
        self.written = self.written.new_child()
        try:
            with ir.InsertionPoint(block):
                yield
        finally:
            self.written = self.written.parents

    def write_all(self, all_sizes: Iterable[Size]) -> list[ir.Value]:
        return [self.write(size) for size in all_sizes]

    def write(self, size: Size) -> ir.Value:
        # Not through `once`: a long sum recurses here for each term, so frames are scarce.
        if (value := self._find(size)) is None:
            self.written.maps[0][size] = value = self._write_new(size)
        return value

    def once(self, key: Hashable, build: Callable[[], ir.Value]) -> ir.Value:
        """What was built for `key` in this block or around it, or else `build()`."""
        if (value := self._find(key)) is None:
            self.written.maps[0][key] = value = build()
        return value

    def _find(self, key: Hashable) -> ir.Value | None:
        for scope in self.written.maps:  # ChainMap's own lookup raises at each scope that misses.
            if (value := scope.get(key)) is not None:
                return value
        return None

    def condition(self, size: Size) -> ir.Value:
        """An `i1` that is true unless `size` is 0."""
        match sizes.as_atom(size):
            case Apply(function="le" | "eq" as function, arguments=arguments):
                predicate = _PREDICATE.sle if function == "le" else _PREDICATE.eq
                return self.compare(predicate, *self.write_all(arguments))
        return self.compare(_PREDICATE.ne, self.write(size), self.write(0))

    def _write_new(self, size: Size) -> ir.Value:
        if isinstance(size, int):
            return index_constant(size)
        if (atom := sizes.as_atom(size)) is not None:
            return self.symbol(atom) if isinstance(atom, Symbol) else self._write_application(atom)
        (monomial, factor), *others = size.terms.items()
        if len(others) > _LONGEST_ROW:  # Term by term, it would overflow the stack.
            halves = [(monomial, factor), *others[1::2]], others[::2]
            return self.combine("arith.addi", *self.write_all(map(sizes.from_terms, halves)))
        if others:
            # The constant comes first in `terms`, so it is added last: addresses share the rest.
            head = sizes.from_ordered_terms({monomial: factor}) if monomial else factor
            rest = sizes.from_ordered_terms(dict(others))
            return self.combine("arith.addi", self.write(rest), self.write(head))
        if factor != 1:
            unscaled = sizes.from_ordered_terms({monomial: 1})
            return self.combine("arith.muli", self.write(unscaled), self.write(factor))
        leading = sizes.from_ordered_terms({monomial[:-1]: 1})
        return self.combine("arith.muli", self.write(leading), self.write(monomial[-1].expr))

    def _write_application(self, atom: Atom) -> ir.Value:
        assert isinstance(atom, Apply)
        match atom.function, atom.arguments:
            case "floordiv", (dividend, divisor):
                name = "arith.divui" if sizes.at_most(0, dividend) else "arith.floordivsi"
                above, below = self.write_all([dividend, sizes.maximum(divisor, 1)])
                if sizes.bounds(divisor)[1] >= 2**63:  # Until it is checked, it may wrap to 0.
                    below = self.combine("arith.maxsi", below, self.write(1))
                return self.combine(name, above, below)
            case "min" | "max", arguments:
                return self.combine(f"arith.{atom.function}si", *self.write_all(arguments))
            case "select", (condition, *choices):
                return self.combine(
                    "arith.select", self.condition(condition), *self.write_all(choices)
                )
        return self.combine("arith.select", self.condition(atom.expr), *self.write_all([1, 0]))

    def symbol(self, symbol: Symbol) -> ir.Value:
        if isinstance(origin := symbol.origin, AxisOf):
            name = "memref.dim" if isinstance(origin.tensor.type, ir.MemRefType) else "tensor.dim"
            return emit(name, origin.tensor, self.write(origin.axis))
        assert isinstance(origin, ir.Value), f"{symbol} has no value here"
        if origin.type == ir.IntegerType.get_signless(1):  # a comparison too deep to follow
            return self.combine("arith.select", origin, *self.write_all([1, 0]))
        return origin

    def combine(self, name: str, *operands: ir.Value) -> ir.Value:
        return emit(name, *operands)

    def compare(self, predicate: arith.CmpIPredicate, *operands: ir.Value) -> ir.Value:
        return arith.CmpIOp(predicate, *operands).result


def _divide(dividend: Size, divisor: Size) -> Size:
    match sizes.as_atom(divisor):
        case Apply(function="max", arguments=(unguarded, 1)):
            return sizes.floordiv(dividend, unguarded)
    return sizes.floordiv(dividend, divisor)


def _differ(left: Size, right: Size) -> Size:
    is_flag = right == 0 and sizes.bounds(left) == (0, 1)
    return left if is_flag else 1 - sizes.equal(left, right)


def _select(condition: Size, then: Size, otherwise: Size) -> Size:
    if (then, otherwise) == (1, 0):
        return condition
    match sizes.as_atom(1 - condition):
        case Apply(function="eq", arguments=(tested, 0)):
            condition = tested
    return sizes.select(condition, then, otherwise)


_MEANINGS: dict[str, Callable[..., Size]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divui": _divide,
    "arith.floordivsi": _divide,
    "arith.minsi": sizes.minimum,
    "arith.maxsi": sizes.maximum,
    "arith.select": _select,
}
_COMPARISONS: dict[int, Callable[[Size, Size], Size]] = {
    _PREDICATE.eq: sizes.equal,
    _PREDICATE.ne: _differ,
    _PREDICATE.sle: sizes.less_equal,
    _PREDICATE.slt: lambda left, right: sizes.less_equal(left + 1, right),
    _PREDICATE.sge: lambda left, right: sizes.less_equal(right, left),
    _PREDICATE.sgt: lambda left, right: sizes.less_equal(right + 1, left),
}


def size_rule(operation: ir.Operation) -> Callable[..., Size] | None:
    """The function that `operation` computes from its operands, if it is index arithmetic."""
    name = operation.name
    if name == "arith.constant":
        if isinstance(to := operation.result.type, ir.IndexType):
            return lambda: ir.IntegerAttr(operation.attributes["value"]).value
        is_flag = to == ir.IntegerType.get_signless(1)
        return (lambda: int(ir.BoolAttr(operation.attributes["value"]).value)) if is_flag else None
    if name != "arith.cmpi" and name not in _MEANINGS:
        return None
    if not isinstance(operation.operands[-1].type, ir.IndexType):
        return None
    if name == "arith.cmpi":
        return _COMPARISONS.get(ir.IntegerAttr(operation.attributes["predicate"]).value)
    return _MEANINGS.get(name)
