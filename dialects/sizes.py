"""Symbolic integers: sizes of tensors and indices into them.

A size is an `int` or an `Expr`: a polynomial over atoms, in canonical form, so that `==` means
"equal for all values". `!=` only means "not known to be equal".
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TypeVar

LARGEST_SIZE = 2**48
"""No axis is longer than the address space."""

_PROOF_DEPTH = 4
_ages = itertools.count()


class Atom:
    """A factor of a term. Atoms are unique, so they compare by identity."""

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.age = next(_ages)
        self.applications: dict[tuple[str, tuple[Size, ...]], Apply] = {}

    @cached_property
    def expr(self) -> Expr:
        return Expr({(self,): 1})


class Symbol(Atom):
    """An unknown. `origin` says where its value is found; it is less than `limit`, if given."""

    def __init__(
        self,
        name: str,
        origin: object = None,
        *,
        low: int = 0,
        high: int = LARGEST_SIZE,
        limit: Size | None = None,
    ) -> None:
        super().__init__(low, high if limit is None else max(low, bounds(limit)[1] - 1))
        self.name, self.origin, self.limit = name, origin, limit

    def __repr__(self) -> str:
        return self.name


class Apply(Atom):
    """One of `FUNCTIONS`, on arguments that do not let it simplify."""

    def __init__(self, function: str, arguments: tuple[Size, ...], low: int, high: int) -> None:
        super().__init__(low, high)
        self.function, self.arguments = function, arguments

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*map(symbols, self.arguments))

    def __repr__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"


AtomT = TypeVar("AtomT", bound=Atom)
Monomial = tuple[Atom, ...]


class Expr:
    """A sum of terms, at least one of which is not constant."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: [a.age for a in term[0]]))
        self._hash = hash(tuple(self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, (int, Expr, Integral)):
            return NotImplemented
        return from_terms([*self.terms.items(), *terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, (int, Expr, Integral)):
            return NotImplemented
        return from_terms(
            (tuple(sorted(left + right, key=lambda atom: atom.age)), a * b)
            for left, a in self.terms.items()
            for right, b in terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        # With no atom of its own, `x // n * n + x % n` cancels to `x` as any polynomial does.
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is known only at run time")

    def __repr__(self) -> str:
        parts = [
            "*".join([str(factor)] * (factor != 1 or not atoms) + [str(atom) for atom in atoms])
            for atoms, factor in sorted(self.terms.items(), key=lambda term: not term[0])
        ]
        return " + ".join(parts).replace("+ -", "- ")


Size = int | Expr


def terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): int(size)}


def from_terms(items: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, factor in items:
        total[monomial] = total.get(monomial, 0) + factor
    total = {monomial: factor for monomial, factor in total.items() if factor}
    return Expr(total) if any(total) else total.get((), 0)


def atoms(size: Size) -> Iterator[Atom]:
    return iter(dict.fromkeys(atom for monomial in terms(size) for atom in monomial))


def as_atom(size: Size) -> Atom | None:
    atom = next(atoms(size), None)
    return atom if atom is not None and atom.expr == size else None


def symbols(size: Size) -> frozenset[Symbol]:
    found: set[Symbol] = set()
    for atom in atoms(size):
        if isinstance(atom, Apply):
            found |= atom.symbols
        elif isinstance(atom, Symbol):
            found.add(atom)
    return frozenset(found)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def dot(left: Sequence[Size], right: Sequence[Size]) -> Size:
    return from_terms(t for a, b in zip(left, right, strict=True) for t in terms(a * b).items())


def row_major_strides(shape: Sequence[Size]) -> list[Size]:
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


def substitute(size: Size, values: Mapping[AtomT, Size]) -> Size:
    """`size` with some atoms replaced, simplified anew."""
    known: dict[Atom, Size] = dict(values.items())

    def of_atom(atom: Atom) -> Size:
        if atom not in known:
            known[atom] = atom.expr
            if isinstance(atom, Apply):
                arguments = tuple(map(of_size, atom.arguments))
                if arguments != atom.arguments:
                    known[atom] = FUNCTIONS[atom.function](*arguments)
        return known[atom]

    def of_size(size: Size) -> Size:
        if isinstance(size, int):
            return size
        return dot([product(map(of_atom, term)) for term in size.terms], [*size.terms.values()])

    return of_size(size)


def slope(size: Size, symbol: Symbol) -> Size | None:
    """By how much `size` grows when `symbol` grows by 1; None unless it is linear in `symbol`."""
    scale, rest = _divide_terms(size, symbol.expr)
    return None if symbol in symbols(scale) | symbols(rest) else scale


def bounds(size: Size) -> tuple[int, int]:
    """The least and the greatest value that `size` can have, or wider."""
    low = high = 0
    for monomial, factor in terms(size).items():
        least = greatest = factor
        for atom in monomial:
            corners = [x * y for x in (least, greatest) for y in (atom.low, atom.high)]
            least, greatest = min(corners), max(corners)
        low, high = low + least, high + greatest
    return low, high


def at_most(left: Size, right: Size) -> bool:
    """Whether `left <= right` can be proved."""
    return _is_nonnegative(right - left, _PROOF_DEPTH)


def _is_nonnegative(size: Size, depth: int) -> bool:
    low, high = bounds(size)
    if low >= 0 or high < 0 or depth == 0:
        return low >= 0
    for monomial, factor in terms(size).items():
        for position, atom in enumerate(monomial):
            others = monomial[:position] + monomial[position + 1 :]
            if any(other.low < 0 for other in others):
                continue
            scale = from_terms([(others, factor)])
            limits = _upper_limits(atom) if factor < 0 else _lower_limits(atom)
            if any(_is_nonnegative(size + scale * (x - atom.expr), depth - 1) for x in limits):
                return True
    return False


def _upper_limits(atom: Atom) -> Sequence[Size]:
    if isinstance(atom, Symbol) and isinstance(atom.limit, Expr):
        return [atom.limit - 1]
    return atom.arguments if isinstance(atom, Apply) and atom.function == "min" else ()


def _lower_limits(atom: Atom) -> Sequence[Size]:
    return atom.arguments if isinstance(atom, Apply) and atom.function == "max" else ()


def _apply(function: str, arguments: tuple[Size, ...], low: int, high: int) -> Size:
    if low == high:
        return low
    # The youngest atom keeps the table, which then lives exactly as long as it can be asked.
    table = max((a for x in arguments for a in atoms(x)), key=lambda atom: atom.age).applications
    if (function, arguments) not in table:
        table[function, arguments] = Apply(function, arguments, low, high)
    return table[function, arguments].expr


def _ordered(*sizes: Size) -> tuple[Size, ...]:
    def key(size: Size) -> list[tuple[list[int], int]]:
        return [([atom.age for atom in term], factor) for term, factor in terms(size).items()]

    return tuple(sorted(sizes, key=key, reverse=True))


def _divide_terms(dividend: Size, divisor: Size) -> tuple[Size, Size]:
    """The quotient of the terms that `divisor` divides exactly, and the other terms."""
    if len(terms(divisor)) > 1:
        # Long division by the term with the youngest atom; it counts only if it removes terms.
        leading = from_terms([list(terms(divisor).items())[-1]])
        quotient, _ = _divide_terms(dividend, leading)
        rest = dividend - quotient * divisor
        return (
            (quotient, rest)
            if terms(rest).keys() - {()} < terms(dividend).keys()
            else (0, dividend)
        )
    ((below, scale),) = terms(divisor).items()
    exact = []
    for monomial, factor in terms(dividend).items():
        if factor % scale == 0 and all(monomial.count(a) >= below.count(a) for a in below):
            left = list(monomial)
            for atom in below:
                left.remove(atom)
            exact.append((tuple(left), factor // scale))
    quotient = from_terms(exact)
    return quotient, dividend - quotient * divisor


def floordiv(dividend: Size, divisor: Size) -> Size:
    """Rounds down. A divisor below 1 is an error that a check must catch; it does not trap."""
    if isinstance(divisor, int):
        divisor = max(divisor, 1)
        if isinstance(dividend, int):
            return dividend // divisor
    quotient, rest = _divide_terms(dividend, divisor)
    if at_most(0, rest) and (rest == 0 or at_most(rest + 1, divisor)):
        return quotient
    low, high = bounds(rest)
    if isinstance(divisor, Expr):
        return quotient + _apply("floordiv", (rest, divisor), min(low, 0), max(high, 0))
    if isinstance(rest, int):
        return quotient + rest // divisor
    for factor in sorted({abs(x) for x in rest.terms.values()}, reverse=True):
        if 1 < factor < divisor and divisor % factor == 0:
            whole, part = _divide_terms(rest, factor)
            if at_most(0, part) and at_most(part, factor - 1):
                return quotient + floordiv(whole, divisor // factor)
    inner = as_atom(rest - rest.terms.get((), 0))
    if isinstance(inner, Apply) and inner.function == "floordiv":
        above, below = inner.arguments
        if isinstance(below, int):
            return quotient + floordiv(above + rest.terms.get((), 0) * below, below * divisor)
    return quotient + _apply("floordiv", (rest, divisor), low // divisor, high // divisor)


def ceildiv(dividend: Size, divisor: Size) -> Size:
    return floordiv(dividend + divisor - 1, divisor)


def minimum(left: Size, right: Size) -> Size:
    if at_most(left, right):
        return left
    if at_most(right, left):
        return right
    return _apply("min", _ordered(left, right), *map(min, bounds(left), bounds(right)))


def maximum(left: Size, right: Size) -> Size:
    if at_most(left, right):
        return right
    if at_most(right, left):
        return left
    return _apply("max", _ordered(left, right), *map(max, bounds(left), bounds(right)))


def less_equal(left: Size, right: Size) -> Size:
    """1 or 0. Conditions combine by `*` (and), `maximum` (or) and `1 - x` (not)."""
    if at_most(left, right):
        return 1
    return 0 if at_most(right + 1, left) else _apply("le", (left, right), 0, 1)


def equal(left: Size, right: Size) -> Size:
    """1 or 0."""
    if left == right:
        return 1
    if at_most(left + 1, right) or at_most(right + 1, left):
        return 0
    return _apply("eq", _ordered(left, right), 0, 1)


def select(condition: Size, then: Size, otherwise: Size) -> Size:
    """`then` unless `condition` is 0."""
    if isinstance(condition, int) or then == otherwise:
        return otherwise if condition == 0 else then
    limits = (*bounds(then), *bounds(otherwise))
    return _apply("select", (condition, then, otherwise), min(limits), max(limits))


FUNCTIONS: Mapping[str, Callable[..., Size]] = {
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
    "le": less_equal,
    "eq": equal,
    "select": select,
}
