"""The 25 problems of Gulwani's set from Hacker's Delight, each written the plain way.

The arguments are 32 bits wide. A problem's docstring is all that its code was written from.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from random import Random

from dlcomp.superoptimizer.ir.snippets import Builder, Snippet


@dataclass(frozen=True)
class Word:
    """Without a sign. Comparisons and `>>` are too."""

    builder: Builder
    number: int

    def op(self, name: str, *others: Word | int, width: int = 0) -> Word:
        own = self.builder[self.number].width
        numbers = (
            x.number if isinstance(x, Word) else self.builder.constant(x, own) for x in others
        )
        return Word(self.builder, self.builder.op(name, self.number, *numbers, width=width))

    def test(self, predicate: str, other: Word | int) -> Word:
        return self.op(predicate, other, width=1)

    def pick(self, then: Word | int, otherwise: Word | int) -> Word:
        sides = (x if isinstance(x, Word) else self.literal(x) for x in (then, otherwise))
        return self.op("select", *sides)

    def literal(self, value: int, width: int = 32) -> Word:
        return Word(self.builder, self.builder.constant(value, width))

    def to(self, width: int) -> Word:
        return Word(self.builder, self.builder.resized(self.number, width))

    def __add__(self, other: Word | int) -> Word:
        return self.op("addi", other)

    def __sub__(self, other: Word | int) -> Word:
        return self.op("subi", other)

    def __mul__(self, other: Word | int) -> Word:
        return self.op("muli", other)

    def __and__(self, other: Word | int) -> Word:
        return self.op("andi", other)

    def __or__(self, other: Word | int) -> Word:
        return self.op("ori", other)

    def __xor__(self, other: Word | int) -> Word:
        return self.op("xori", other)

    def __lshift__(self, other: Word | int) -> Word:
        return self.op("shli", other)

    def __rshift__(self, other: Word | int) -> Word:
        return self.op("shrui", other)

    def __invert__(self) -> Word:
        return self ^ -1


def _lowest_one(x: Word) -> Word:
    return x.test("eq", 0).pick(0, x.literal(1) << x.op("cttz"))


def _trailing_zeros(x: Word) -> Word:
    """As a mask."""
    return x.test("eq", 0).pick(-1, (x.literal(1) << x.op("cttz")) - 1)


def p01(x: Word) -> Word:
    """Turn off the rightmost 1."""
    return x & ~_lowest_one(x)


def p02(x: Word) -> Word:
    """Test for the form 2^n - 1: give 0 for it, by clearing the trailing ones."""
    return x & ~_trailing_zeros(~x)


def p03(x: Word) -> Word:
    """Isolate the rightmost 1."""
    return _lowest_one(x)


def p04(x: Word) -> Word:
    """Mask the rightmost 1 and the zeros after it."""
    return _lowest_one(x) | _trailing_zeros(x)


def p05(x: Word) -> Word:
    """Propagate the rightmost 1 to the right."""
    return x | _trailing_zeros(x)


def p06(x: Word) -> Word:
    """Turn on the rightmost 0."""
    return x | _lowest_one(~x)


def p07(x: Word) -> Word:
    """Isolate the rightmost 0."""
    return _lowest_one(~x)


def p08(x: Word) -> Word:
    """Mask the trailing zeros."""
    return _trailing_zeros(x)


def p09(x: Word) -> Word:
    """The absolute value."""
    return x.test("slt", 0).pick(x.literal(0) - x, x)


def p10(x: Word, y: Word) -> Word:
    """Whether two numbers have as many leading zeros."""
    return x.op("ctlz").test("eq", y.op("ctlz")).to(32)


def p11(x: Word, y: Word) -> Word:
    """Whether the first has fewer leading zeros."""
    return x.op("ctlz").test("ult", y.op("ctlz")).to(32)


def p12(x: Word, y: Word) -> Word:
    """Whether the first has no more leading zeros."""
    return x.op("ctlz").test("ule", y.op("ctlz")).to(32)


def p13(x: Word) -> Word:
    """The sign: -1, 0 or 1."""
    return x.test("slt", 0).pick(-1, x.test("sgt", 0).pick(1, 0))


def p14(x: Word, y: Word) -> Word:
    """The average, rounded down, without overflow."""
    return (x >> 1) + (y >> 1) + (x & y & 1)


def p15(x: Word, y: Word) -> Word:
    """The average, rounded up, without overflow."""
    return (x >> 1) + (y >> 1) + ((x | y) & 1)


def p16(x: Word, y: Word) -> Word:
    """The greater."""
    return x.test("sgt", y).pick(x, y)


def p17(x: Word) -> Word:
    """Turn off the rightmost run of ones."""
    return x & ~_trailing_zeros(~(x | _trailing_zeros(x)))


def p18(x: Word) -> Word:
    """Whether it is a power of two."""
    return (x.test("ne", 0) & x.test("eq", _lowest_one(x))).to(32)


def p19(x: Word, m: Word, k: Word) -> Word:
    """Swap the field under the mask m with the field k bits to its left."""
    difference = (x & m) ^ ((x >> k) & m)
    return x ^ difference ^ (difference << k)


def p20(x: Word) -> Word:
    """The next higher number with as many ones."""
    lowest = x & (x.literal(0) - x)
    carried = x + lowest
    return carried | ((x ^ carried) >> 2).op("divui", lowest)


def p21(x: Word, a: Word, b: Word, c: Word) -> Word:
    """Cycle through three values: from a to b, from b to c, and from c to a."""
    return x.test("eq", a).pick(b, x.test("eq", c).pick(a, c))


def p22(x: Word) -> Word:
    """The parity."""
    for shift in (1, 2, 4, 8, 16):
        x = x ^ (x >> shift)
    return x & 1


def p23(x: Word) -> Word:
    """The number of ones."""
    for shift, mask in enumerate((0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF)):
        x = (x & mask) + ((x >> (1 << shift)) & mask)
    return x


def p24(x: Word) -> Word:
    """Round up to a power of two."""
    x = x - 1
    for shift in (1, 2, 4, 8, 16):
        x = x | (x >> shift)
    return x + 1


def p25(x: Word, y: Word) -> Word:
    """The upper half of the product."""
    return ((x.to(64) * y.to(64)) >> 32).to(32)


def montgomery(n: Word, high: Word, low: Word, c0: Word, c1: Word) -> tuple[Word, Word]:
    """The 128 bits of n * high:low + c0 + c1, by halves, as portable C has it."""
    n0, n1, m0, m1 = n & 0xFFFFFFFF, n >> 32, low.to(64), high.to(64)
    inner, bottom = n1 * m0, n0 * m0
    middle = inner + n0 * m1
    upper = n1 * m1 + (middle.test("ult", inner).to(64) << 32) + (middle >> 32)
    lower = bottom
    for term in (middle << 32, c0, c1):
        lower = lower + term
        upper = upper + lower.test("ult", term).to(64)
    return lower, upper


Problem = Callable[..., Word | tuple[Word, ...]]
PROBLEMS: dict[str, Problem] = {f"p{n:02}": globals()[f"p{n:02}"] for n in range(1, 26)}


def snippet_of(problem: Problem) -> Snippet:
    builder, count = Builder(), len(signature(problem).parameters)
    widths = (64, 32, 32, 64, 64) if problem is montgomery else (32,) * count
    results = problem(*(Word(builder, builder.input(width)) for width in widths))
    return builder.finish(
        [x.number for x in (results if isinstance(results, tuple) else [results])]
    )


_DETOURS: list[Callable[[Word], Word]] = [
    lambda x: x + 0,
    lambda x: x * 1,
    lambda x: ~~x,
    lambda x: x | x,
    lambda x: x + 8 - 8,
    lambda x: x & -1,
]


def padded(snippet: Snippet, seed: int = 0) -> Snippet:
    """With steps that change nothing after each input, and after every third instruction."""
    builder, random, values = Builder(), Random(seed), list[int]()

    def add(value: int, is_padded: bool) -> None:
        values.append(random.choice(_DETOURS)(Word(builder, value)).number if is_padded else value)

    for width in snippet.inputs:
        add(builder.input(width), True)
    count = 0
    for instruction in snippet.instructions:
        count += (is_work := instruction.name != "constant" and instruction.width > 1)
        operands = tuple(values[x] for x in instruction.operands)
        add(builder.add(instruction._replace(operands=operands)), is_work and count % 3 == 1)
    return builder.finish([values[x] for x in snippet.outputs])
