"""Plain ints that come from sizes and loop counters. They stay symbolic, so that schedules and
proofs can reason about them."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from dlcomp.dialects.symbolic import LARGEST_SIZE, Size, sizes
from dlcomp.script.semantics import arithmetic, keywords

LARGEST_SIZE_ARGUMENT = 2**31 - 1
"""Of an integer argument that is used as a size, so that the product of two cannot overflow."""


@dataclass(frozen=True)
class Index:
    size: Size
    is_condition: bool = False
    """Whether it is a bool, which `size` gives as 0 or 1."""


def index(size: Size, is_condition: bool = False) -> Index | int:
    if isinstance(size, int):
        return bool(size) if is_condition else size
    return Index(size, is_condition)


def size_of(x: object) -> Size | None:
    return x.size if isinstance(x, Index) else int(x) if isinstance(x, int) else None


def _is_condition(x: object) -> bool:
    return x.is_condition if isinstance(x, Index) else isinstance(x, bool)


def _floor_divide(a: Size, b: Size) -> Size:
    """As `arithmetic.floor_divide`, where the algebra's own division needs a positive divisor."""
    if sizes.at_most(1, b):
        return a // b
    otherwise = 0 if sizes.at_most(0, b) else sizes.select(sizes.equal(b, 0), 0, -a // -b)
    return sizes.select(sizes.less_equal(1, b), a // b, otherwise)


def _modulo(a: Size, b: Size) -> Size:
    return sizes.select(sizes.equal(b, 0), 0, a - _floor_divide(a, b) * b)


def _ceil_div(a: Size, b: Size) -> Size:
    return sizes.ceildiv(a, b) if sizes.at_most(1, b) else -_floor_divide(-a, b)


def _power_of_two(count: Size) -> Size | None:
    return 2**count if isinstance(count, int) and 0 <= count < 62 else None


_NUMBERS: dict[Any, Callable[..., Size | None]] = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.FloorDiv: _floor_divide,
    ast.Mod: _modulo,
    ast.Pow: lambda a, b: sizes.product([a] * b) if b in range(4) else None,
    ast.LShift: lambda a, b: (scale := _power_of_two(b)) and a * scale,
    ast.RShift: lambda a, b: (scale := _power_of_two(b)) and a // scale,
    ast.USub: lambda a: -a,
    ast.UAdd: lambda a: a,
    arithmetic.ceil_div: _ceil_div,
    keywords.ON_NUMBERS[int]: lambda a: a,
    keywords.ON_NUMBERS[max]: lambda *x: reduce(sizes.maximum, x),
    keywords.ON_NUMBERS[min]: lambda *x: reduce(sizes.minimum, x),
    arithmetic.absolute: lambda a: sizes.maximum(a, -a),
}
_CONDITIONS: dict[Any, Callable[..., Size]] = {
    ast.Eq: sizes.equal,
    ast.NotEq: lambda a, b: 1 - sizes.equal(a, b),
    ast.Lt: lambda a, b: 1 - sizes.less_equal(b, a),
    ast.LtE: sizes.less_equal,
    ast.Gt: lambda a, b: 1 - sizes.less_equal(a, b),
    ast.GtE: lambda a, b: sizes.less_equal(b, a),
    ast.Not: lambda a: sizes.equal(a, 0),
    keywords.ON_NUMBERS[bool]: lambda a: 1 - sizes.equal(a, 0),
}
_LOGIC: dict[Any, Callable[..., Size]] = {
    ast.BitAnd: lambda a, b: a * b,
    ast.BitOr: sizes.maximum,
    ast.Not: lambda a: 1 - a,
    keywords.ON_NUMBERS[bool]: lambda a: a,
}


def keeps_sizes(operation: object) -> bool:
    """Whether a result that is needed as a size calls for operands that are sizes.

    What is taken modulo something may well be too large for one.
    """
    return operation in _NUMBERS and operation is not ast.Mod


def apply(operation: object, *operands: object) -> Index | int | None:
    """None unless the result is an index too. `operation` is an operator's class or a function."""
    given = [size for x in operands if (size := size_of(x)) is not None]
    if len(given) < len(operands) or not any(isinstance(x, Index) for x in operands):
        return None
    if not all(map(_cannot_overflow, given)):
        return None
    if operation in _LOGIC and all(map(_is_condition, operands)):
        return index(_LOGIC[operation](*given), is_condition=True)
    if operation in _CONDITIONS:
        return index(_CONDITIONS[operation](*given), is_condition=True)
    result = _NUMBERS[operation](*given) if operation in _NUMBERS else None
    return index(result) if result is not None and _cannot_overflow(result) else None


def _cannot_overflow(size: Size) -> bool:
    """The algebra does not wrap around. What has no known limit is taken to be below 2**31."""
    magnitudes = {atom: max(-atom.low, atom.high) for atom in sizes.atoms(size)}
    likely = {
        x: n if n < LARGEST_SIZE - 1 else LARGEST_SIZE_ARGUMENT for x, n in magnitudes.items()
    }
    terms = sizes.terms(size).items()
    return (
        sum(abs(n) * reduce(int.__mul__, map(likely.__getitem__, x), 1) for x, n in terms) < 2**63
    )
