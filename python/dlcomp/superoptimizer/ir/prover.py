"""Proves that one snippet may stand for another, or finds inputs on which it may not.

It may if, wherever the original is defined, it is too, and gives and stores the same bits wherever
the original's are not poison.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dlcomp.superoptimizer import clock
from dlcomp.superoptimizer.ir.semantics import Term, Terms, Value
from dlcomp.superoptimizer.ir.snippets import ADDRESS, Snippet

_HARD = {"muli", "mulhui", "mulhsi", "divui", "divsi", "remui", "remsi"}


@dataclass(frozen=True)
class Proof:
    """With neither field set, the solver ran out of time, or only poison tells the two apart."""

    holds: bool = False
    counterexample: tuple[int, ...] | None = None


def prove(original: Snippet, rewrite: Snippet, seconds: float) -> Proof:
    widths = [[*map(x.width, x.outputs)] for x in (original, rewrite)]
    if original.inputs != rewrite.inputs or widths[0] != widths[1]:
        return Proof()
    deadline = clock.now() + seconds
    if all(any(y.name in _HARD for y in x.instructions) for x in (original, rewrite)):
        # Most rewrites are wrong, which is quicker to find with the true operations.
        if (quick := _decide(Terms(seconds / 8), original, rewrite)) is not None:
            return quick
        abstract = _decide(Terms(seconds / 2, abstracts=True), original, rewrite)
        if abstract is not None and abstract.holds:  # Its counterexamples mean nothing.
            return abstract
    return _decide(Terms(deadline - clock.now()), original, rewrite) or Proof()


def _decide(terms: Terms, original: Snippet, rewrite: Snippet) -> Proof | None:
    inputs, solver = [terms.unknown(width) for width in original.inputs], terms.solver
    before, after = (terms.meaning(x, inputs) for x in (original, rewrite))
    pairs = list(zip(before.outputs, after.outputs, strict=True))
    anywhere = terms.unknown(ADDRESS).bits
    for number in (before.memories | after.memories).keys() - original.private:
        memories = (x.memories.get(number, terms.memory(number)) for x in (before, after))
        old, new = (terms.cell(memory, anywhere) for memory in memories)
        pairs.append((old, new))
    solver.assert_formula(
        terms("NOT", before.undefined),
        terms.any([after.undefined, *(_differs(terms, *pair) for pair in pairs)]),
    )
    # A counterexample without poison can be a test case, so that is looked for first.
    poisons = [x.poison for x in inputs]
    if can_differ := terms.is_satisfiable(*(terms("NOT", x) for x in poisons)):
        return Proof(counterexample=tuple(_as_int(solver.get_value(x.bits)) for x in inputs))
    if can_differ is False and poisons:
        can_differ = terms.is_satisfiable()
    return None if can_differ is None else Proof(holds=not can_differ)


def _differs(terms: Terms, old: Value, new: Value) -> Term:
    is_other = terms.any([new.poison, terms("DISTINCT", old.bits, new.bits)])
    return terms("AND", terms("NOT", old.poison), is_other)


def evaluate(
    snippet: Snippet, cases: Sequence[Sequence[int]]
) -> list[tuple[int | None, ...] | None]:
    """Of one without memory. An output that is poison is None, and so is an undefined case."""
    terms, found = Terms(), []
    for case in cases:
        inputs = [Value(terms.number(*x), terms.false) for x in zip(case, snippet.inputs)]
        meaning, folded = terms.meaning(snippet, inputs), terms.solver.simplify_term
        outputs = tuple(
            None if folded(x.poison).value() else _as_int(folded(x.bits)) for x in meaning.outputs
        )
        found.append(None if folded(meaning.undefined).value() else outputs)
    return found


def _as_int(value: Term) -> int:
    return int(value.value(10))
