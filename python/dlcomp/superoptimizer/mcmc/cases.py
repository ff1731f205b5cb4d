"""Test cases and constants for the search, from the code that it is to match."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest
from random import Random

from dlcomp.superoptimizer.ir.prover import evaluate
from dlcomp.superoptimizer.ir.snippets import Snippet, ones
from dlcomp.superoptimizer.mcmc.chains import Case

FIRST_CASES = 32
_DRAWN = 160
_MOST_DERIVED = 12


def first_cases(snippet: Snippet, random: Random, is_uniform: bool = False) -> list[Case]:
    """Uniform inputs would almost never be small, equal or a power of two.

    So they are drawn in many ways, and those are kept whose outputs differ most.
    """
    drawn = [_inputs(snippet, random, is_uniform) for _ in range(_DRAWN)]
    by_outputs = defaultdict(list)
    for case in cases_of(snippet, [*dict.fromkeys(drawn)]):
        by_outputs[None if is_uniform else case.outputs].append(case)
    if is_uniform and not by_outputs:  # A shift by a uniform number is poison.
        return first_cases(snippet, random)
    return [*filter(None, chain(*zip_longest(*by_outputs.values())))][:FIRST_CASES]


def cases_of(snippet: Snippet, inputs: Sequence[tuple[int, ...]]) -> list[Case]:
    """Without those that any program would pass."""
    pairs = zip(inputs, evaluate(snippet, inputs), strict=True)
    return [Case(x, y) for x, y in pairs if y is not None and set(y) != {None}]


def _inputs(snippet: Snippet, random: Random, is_uniform: bool) -> tuple[int, ...]:
    literals = [x.number for x in snippet.instructions if x.name == "constant"]
    values: list[int] = []
    for width in snippet.inputs:
        bits, shift = random.getrandbits(width), random.randrange(width)
        near = random.choice([-1, 0, 0, 1])
        kinds = [
            *[bits] * 4,
            *[bits >> shift] * 2,
            bits << shift,
            ~(bits << shift),
            bits & random.getrandbits(width) & random.getrandbits(width),
            (1 << shift) + near,
            shift,
            random.choice([0, 1 << width - 1]) + near,
            random.choice(literals or [0]) + near,
        ]
        if values:
            kinds += [random.choice(values) ^ (bits >> shift) * abs(near)] * 3
        values.append((bits if is_uniform else random.choice(kinds)) & ones(width))
    return tuple(values)


def constants_for(snippet: Snippet, word: int, is_blind: bool = False) -> list[int]:
    """The likelier ones are listed more often. If `is_blind`, only the types are looked at."""
    seen = (snippet.width(x) for x in (*range(len(snippet.inputs)), *snippet.outputs))
    widths = sorted({x for x in seen if x > 1})
    usual = [0, 1, 1, 1, -1, -1, 2, *(y for x in widths for y in (x - 1, x - 1, x, 1 << x - 1))]
    own = [] if is_blind else [x.number for x in snippet.instructions if x.name == "constant"]
    own = [*dict.fromkeys(own)]
    # What a linear function would need, and what two steps in a row come to.
    probes = cases_of(snippet, [(n,) * len(snippet.inputs) for n in (0, 1)])
    outputs = [[y or 0 for y in x.outputs] for x in probes]
    derived = [*chain(*outputs[:1]), *(b - a for x, y in pairwise(outputs) for a, b in zip(x, y))]
    derived += [x.bit_length() - 1 for x in own if x.bit_count() == 1]
    derived += [y for a, b in pairwise(own) for y in (a + b, a * b, a & b, a | b, a ^ b, a - b)]
    derived += [y for x in own for y in (x - 1, -x, ~x, x + 1)]
    known = [x & ones(word) for x in usual + own]
    new = [x for x in dict.fromkeys(x & ones(word) for x in derived) if x not in known]
    return known + new[:_MOST_DERIVED]
