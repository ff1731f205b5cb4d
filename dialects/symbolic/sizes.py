"""Symbolic integers: sizes of tensors and indices into them.

A size is an `int` or an `Expr`: a polynomial over atoms, in canonical form, so that `==` means
"equal for all values". `!=` only means "not known to be equal".
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from operator import attrgetter
from typing import TypeVar

from dlcomp.support.lazy import lazy

LARGEST_SIZE = 2**48
"""No axis is longer than the address space."""

_PROOF_DEPTH = 4
_PROOF_TERMS = 400
"""A proof gives up once it has looked at this many terms."""
_LONGEST_TEXT = 200
"""Sizes share their parts, so written out in full they can be exponentially long."""
_ages = itertools.count()
_age = attrgetter("age")


class Atom:
    """A factor of a term. Atoms are unique, so they compare by identity."""

    symbols: frozenset[Symbol]
    depth = 0

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.age = next(_ages)
        self.applications: dict[tuple[str, tuple[Size, ...]], Apply] = {}
        self.sums: dict[tuple[tuple[Monomial, int], ...], Expr] = {}
        """Those that end in this atom."""

    @lazy
    def expr(self) -> Expr:
        return from_ordered_terms({(self,): 1})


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
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.name


class Apply(Atom):
    """One of `FUNCTIONS`, on arguments that do not let it simplify."""

    def __init__(self, function: str, arguments: tuple[Size, ...], low: int, high: int) -> None:
        super().__init__(low, high)
        self.function, self.arguments = function, arguments
        self.symbols = frozenset().union(*map(symbols, arguments))
        self.depth = 1 + max(map(depth, arguments))

    def __repr__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"


AtomT = TypeVar("AtomT", bound=Atom)
Monomial = tuple[Atom, ...]


class Expr:
    """A sum of terms, at least one of which is not constant.

    `from_terms` makes each just once. So they compare by identity, and what one has worked out
    serves all who ask: passes do the same few sums again and again.
    """

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = terms
        self._plus: dict[Size, Size] = {0: self}
        self._times: dict[Size, Size] = {0: 0, 1: self}

    @lazy
    def quotients(self) -> dict[Size, Size]:
        """By their divisors."""
        return {}

    @lazy
    def is_nonnegative(self) -> bool:
        """Whether that can be proved."""
        low, high = self.bounds
        return low >= 0 or (high >= 0 and _is_nonnegative(self))

    @lazy
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*[atom.symbols for monomial in self.terms for atom in monomial])

    @lazy
    def parts(self) -> frozenset[Atom]:
        """Its atoms, and those inside them."""
        own = frozenset().union(*self.terms)
        inside = (x for atom in own if isinstance(atom, Apply) for x in atom.arguments)
        return own.union(*[x.parts for x in inside if isinstance(x, Expr)])

    @lazy
    def depth(self) -> int:
        return max(atom.depth for monomial in self.terms for atom in monomial)

    @lazy
    def factors(self) -> int:
        return sum(map(len, self.terms))

    @lazy
    def bounds(self) -> tuple[int, int]:
        low, high = _bounds_by_term(self.terms)
        if len(self.terms) > 1 and self.depth and (closer := _bounds_by_remainders(self)):
            return max(low, closer[0]), min(high, closer[1])
        return low, high

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if (known := self._plus.get(other)) is None:
            known = self._plus[other] = self._sum(other)
        return known

    def _sum(self, other: Size) -> Size:
        if isinstance(other, Expr):
            return from_terms([*self.terms.items(), *other.terms.items()])
        shifted = {(): 0, **self.terms}  # The constant is the first term, so the order holds.
        shifted[()] += int(other)
        if not shifted[()]:
            del shifted[()]
        return from_ordered_terms(shifted)

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if (known := self._times.get(other)) is None:
            known = self._times[other] = self._product(other)
        return known

    def _product(self, other: Size) -> Size:
        if not isinstance(other, Expr):
            factor = int(other)
            return from_ordered_terms({x: a * factor for x, a in self.terms.items()})
        return from_terms(
            (tuple(sorted(left + right, key=_age)), a * b)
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
        return self._text

    @lazy
    def _text(self) -> str:
        parts = [
            "*".join([str(factor)] * (factor != 1 or not atoms) + [str(atom) for atom in atoms])
            for atoms, factor in sorted(self.terms.items(), key=lambda term: not term[0])
        ]
        text = " + ".join(parts).replace("+ -", "- ")
        return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


Size = int | Expr
_OPERANDS = int, Expr, Integral


def terms(size: Size) -> Mapping[Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): int(size)}


def from_terms(items: Iterable[tuple[Monomial, int]]) -> Size:
    summed: dict[Monomial, int] = {}
    for monomial, factor in items:
        summed[monomial] = summed.get(monomial, 0) + factor
    if 0 in summed.values():
        summed = {monomial: factor for monomial, factor in summed.items() if factor}
    if not any(summed):
        return summed.get((), 0)
    if len(summed) > 1:
        summed = dict(sorted(summed.items(), key=_ages_in))
    return from_ordered_terms(summed)


def _ages_in(term: tuple[Monomial, int]) -> list[int]:
    return [*map(_age, term[0])]


def from_ordered_terms(ordered: Mapping[Monomial, int]) -> Expr:
    """Such as some of another's terms. They must not be just a constant."""
    key = tuple(ordered.items())
    table = key[-1][0][-1].sums
    if (known := table.get(key)) is None:
        known = table[key] = Expr(ordered)
    return known


def atoms(size: Size) -> Iterator[Atom]:
    return iter({atom: None for monomial in terms(size) for atom in monomial})


def as_atom(size: Size) -> Atom | None:
    if not isinstance(size, Expr) or len(size.terms) > 1:
        return None
    ((monomial, factor),) = size.terms.items()
    return monomial[0] if factor == len(monomial) == 1 else None


def symbols(size: Size) -> frozenset[Symbol]:
    return size.symbols if isinstance(size, Expr) else frozenset()


def depth(size: Size) -> int:
    """How deeply functions are nested in `size`."""
    return size.depth if isinstance(size, Expr) else 0


def total(sizes: Iterable[Size]) -> Size:
    """As `sum`, which would sort the terms again after each."""
    return from_terms(term for size in sizes for term in terms(size).items())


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
    if not isinstance(size, Expr) or size.parts.isdisjoint(values):
        return size
    return _substituted(size, dict(values.items()))


def _substituted(size: Size, known: dict[Atom, Size]) -> Size:
    """Adds to `known` what each function's value becomes."""
    if isinstance(size, int) or size.parts.isdisjoint(known):
        return size
    items: list[tuple[Monomial, int]] = []
    is_changed = False
    for monomial, factor in size.terms.items():
        kept: Monomial = ()
        replaced: Size = factor
        for atom in monomial:
            if (value := known.get(atom)) is None and isinstance(atom, Apply):
                value = known[atom] = _reapplied(atom, known)
            if value is None or value is atom.expr:
                kept += (atom,)
            else:
                replaced, is_changed = value * replaced, True
        if isinstance(replaced, int):
            items.append((kept, replaced))
        else:
            items += terms(replaced * from_ordered_terms({kept: 1}) if kept else replaced).items()
    return from_terms(items) if is_changed else size


def _reapplied(atom: Apply, known: dict[Atom, Size]) -> Size:
    arguments = tuple([_substituted(argument, known) for argument in atom.arguments])
    return atom.expr if arguments == atom.arguments else FUNCTIONS[atom.function](*arguments)


def slope(size: Size, symbol: Symbol) -> Size | None:
    """By how much `size` grows when `symbol` grows by 1; None unless it is linear in `symbol`."""
    if symbol not in symbols(size):
        return 0
    scale = []
    for monomial, factor in terms(size).items():
        holders = [atom for atom in monomial if symbol in atom.symbols]
        if holders == [symbol]:
            scale.append((tuple(atom for atom in monomial if atom is not symbol), factor))
        elif holders:
            return None
    return from_terms(scale)


def bounds(size: Size) -> tuple[int, int]:
    """The least and the greatest value that `size` can have, or wider."""
    return size.bounds if isinstance(size, Expr) else (int(size), int(size))


def _bounds_by_term(summed: Mapping[Monomial, int]) -> tuple[int, int]:
    low = high = 0
    for monomial, factor in summed.items():
        least = greatest = factor
        for atom in monomial:
            corners = least * atom.low, least * atom.high, greatest * atom.low, greatest * atom.high
            least, greatest = min(corners), max(corners)
        low, high = low + least, high + greatest
    return low, high


def _bounds_by_remainders(size: Expr) -> tuple[int, int] | None:
    """Writes each `x // n` as `(x - remainder) / n`, so that what cancels in `x % n` is seen to."""
    if len({factor > 0 for monomial, factor in size.terms.items() if monomial}) < 2:
        return None
    scaled, scale, low, high = dict(size.terms), 1, 0, 0
    while quotients := _quotients(scaled):
        term = max(quotients, key=lambda x: (x[0].depth, quotients[x][1]))
        dividend, divisor = quotients.pop(term)
        for (finer,), (above, below) in quotients.items():  # x // 8 is x // 4 // 2
            shift = dividend - above
            if isinstance(shift, int) and shift % below == divisor % below == 0:
                dividend, divisor = finer.expr + shift // below, divisor // below
                break
        factor = scaled.pop(term)
        scaled = {monomial: x * divisor for monomial, x in scaled.items()}
        for monomial, x in terms(dividend).items():
            scaled[monomial] = scaled.get(monomial, 0) + x * factor
        spread = -factor * (divisor - 1)
        low, high = low * divisor + min(spread, 0), high * divisor + max(spread, 0)
        scale *= divisor
    least, greatest = _bounds_by_term(scaled)
    return -(-(least + low) // scale), (greatest + high) // scale


def _quotients(summed: Mapping[Monomial, int]) -> dict[Monomial, tuple[Size, int]]:
    """The dividend and the divisor of each term that is a quotient by a constant."""
    found = {}
    for monomial, factor in summed.items():
        match monomial:
            case (Apply(function="floordiv", arguments=(dividend, int(divisor))),) if factor:
                found[monomial] = dividend, divisor
    return found


def at_most(left: Size, right: Size) -> bool:
    """Whether `left <= right` can be proved."""
    (left_low, left_high), (right_low, right_high) = bounds(left), bounds(right)
    if left_high <= right_low or right_high < left_low:
        return left_high <= right_low
    gap = right - left
    return gap.is_nonnegative if isinstance(gap, Expr) else gap >= 0


def _is_nonnegative(size: Size) -> bool:
    """Searches, breadth first, for something smaller that plainly is."""
    if _is_product_of_sizes(size):
        return True
    level, seen, budget = [size], {size}, _PROOF_TERMS
    for _ in range(_PROOF_DEPTH):
        level, candidates = [], (x for each in level for x in _lowered(each))
        for smaller in candidates:
            low, high = bounds(smaller)
            if low >= 0 or (budget := budget - len(terms(smaller))) < 0:
                return low >= 0
            if high >= 0 and smaller not in seen:
                seen.add(smaller)
                level.append(smaller)
    return False


def _is_product_of_sizes(size: Size) -> bool:
    """Multiplied out, `(a + 1) * (b + 1)` hides that it is not negative where a and b may be -1."""
    factors = {
        atom for term in terms(size) if len(term) > 1 for atom in term if -(2**16) < atom.low < 0
    }
    if not factors:
        return False
    shifted: dict[Atom, Size] = {atom: atom.expr for atom in atoms(size)}
    shifted |= {x: Symbol("shifted", high=x.high - x.low).expr + x.low for x in factors}
    return bounds(_substituted(size, shifted))[0] >= 0


def _lowered(size: Size) -> Iterator[Size]:
    """`size` with one atom replaced by a limit of it, in each way that cannot make it larger."""
    for monomial, factor in terms(size).items():
        for position, atom in enumerate(monomial):
            others = monomial[:position] + monomial[position + 1 :]
            if all(other.low >= 0 for other in others):
                for limit in _upper_limits(atom) if factor < 0 else _lower_limits(atom):
                    yield size + from_terms([(others, factor)]) * (limit - atom.expr)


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
    table = max((a for x in arguments for a in atoms(x)), key=_age).applications
    if (function, arguments) not in table:
        table[function, arguments] = Apply(function, arguments, low, high)
    return table[function, arguments].expr


def _ordered(*sizes: Size) -> tuple[Size, ...]:
    def key(size: Size) -> list[tuple[list[int], int]]:
        return [([atom.age for atom in term], factor) for term, factor in terms(size).items()]

    return tuple(sorted(sizes, key=key, reverse=True))


def _exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """Divides polynomials, as `(h + 1) * (w + 1)` does the count of an image's elements."""

    def leading(size: Size) -> Size:
        highest = max(terms(size), key=lambda term: (len(term), [*map(_age, reversed(term))]))
        return from_terms([(highest, terms(size)[highest])])

    quotient: Size = 0
    while dividend != 0:
        part, rest = _divide_terms(leading(dividend), leading(divisor))
        if rest != 0:
            return None
        quotient, dividend = quotient + part, dividend - part * divisor
    return quotient


def _divide_terms(dividend: Size, divisor: Size) -> tuple[Size, Size]:
    """The quotient of the terms that `divisor` divides exactly, and the other terms."""
    if len(terms(divisor)) > 1:
        if (whole := _exact_quotient(dividend, divisor)) is not None:
            return whole, 0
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
    if not isinstance(dividend, Expr):
        return _new_quotient(dividend, divisor)
    if (known := dividend.quotients.get(divisor)) is None:
        known = dividend.quotients[divisor] = _new_quotient(dividend, divisor)
    return known


def _new_quotient(dividend: Size, divisor: Size) -> Size:
    if isinstance(divisor, int):
        divisor = max(divisor, 1)
        if isinstance(dividend, int):
            return dividend // divisor
        if dividend.bounds[0] >= 0 and dividend.bounds[1] < divisor:
            return 0
    quotient, rest = _divide_terms(dividend, divisor)
    if at_most(0, rest) and (rest == 0 or at_most(rest + 1, divisor)):
        return quotient
    low, high = bounds(rest)
    if isinstance(divisor, Expr):
        return quotient + _apply("floordiv", (rest, divisor), min(low, 0), max(high, 0))
    if isinstance(rest, int):
        return quotient + rest // divisor
    if all(factor < 0 for monomial, factor in rest.terms.items() if monomial):
        return quotient - ceildiv(-rest, divisor)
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
    gap = terms(left - right)
    if gap.get((), 0) % math.gcd(*(factor for term, factor in gap.items() if term)):
        return 0  # as 2n - 1 is never 0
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
