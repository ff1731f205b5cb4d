"""Superoptimizes a module: shares the time among its pieces, and puts in what is proved."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from mlir import ir

from dlcomp.dialects.core import functions, locations, walk
from dlcomp.superoptimizer import costs
from dlcomp.superoptimizer.cache import Entry
from dlcomp.superoptimizer.ir import writing
from dlcomp.superoptimizer.ir.prover import evaluate, prove
from dlcomp.superoptimizer.ir.reading import Piece, pieces_of, refusal
from dlcomp.superoptimizer.ir.snippets import Builder, Snippet
from dlcomp.superoptimizer.mcmc.runners import Runners
from dlcomp.superoptimizer.mcmc.search import Search, Tally, opcodes_for
from dlcomp.superoptimizer.memory import is_access, simplify_memory
from dlcomp.superoptimizer.results import Effort, Findings, LeftAlone, PieceResult

T = TypeVar("T")

LEAST_SECONDS = 0.25
"""For a piece. With less, measuring the target's latencies would take it all."""
SYNTHESIS_SHARE, MEMORY_SHARE = 0.3, 0.2
_ITERATIONS = 16
"""What a loop is taken to run for."""
_STRUCTURE = ("func.func", "func.return", "builtin.module", "arith.constant", "linalg.yield")
_STRUCTURE_DIALECTS = ("scf.", "cf.")
_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for", "linalg.generic")


@dataclass(frozen=True)
class Outcome:
    rewrite: Snippet | None
    """The fastest that is proved, unless the original is faster still."""
    before: costs.Timing
    after: costs.Timing
    tally: Tally
    is_cached: bool = False


def superoptimize(
    roots: Sequence[ir.Operation],
    effort: Effort,
    must_gain: bool = False,
    progress: Callable[[str, float], None] = lambda *_: None,
) -> Findings:
    """With `must_gain`, code is not replaced by what is shorter but compiles to no fewer cycles."""
    start, blocks = time.monotonic(), [x for root in roots for x in walk.nested_blocks(root)]
    memory_ends = start + max(MEMORY_SHARE * effort.seconds, 2 * LEAST_SECONDS)
    accesses = sum(simplify_memory(block, memory_ends) for block in blocks)
    left_alone, pieces = _left_alone(roots), [x for block in blocks for x in pieces_of(block)]
    weights: dict[tuple[Snippet, tuple[int, ...]], float] = defaultdict(float)
    for piece in pieces:
        loops = sum(x.name in _LOOPS for x in walk.ancestors(piece.operations[0]))
        weights[piece.snippet, piece.shape] += piece.snippet.size**2 * _ITERATIONS**loops

    outcomes, shares = {}, _shares(weights, effort.seconds)
    with closing(Runners(effort.threads, effort.scheduler)) as runners:
        for number, ((snippet, shape), seconds) in enumerate(shares.items(), 1):

            def report(doing: str, number: int = number) -> None:
                done = (time.monotonic() - start) / max(effort.seconds, LEAST_SECONDS)
                progress(f"piece {number} of {len(shares)}: {doing}", min(done, 1))

            outcomes[snippet, shape] = improve(snippet, shape, effort, seconds, runners, report)
    results, rewrites = [], []
    for piece in pieces:
        outcome = outcomes.get((piece.snippet, piece.shape))
        results.append(result := _result(piece, outcome, must_gain))
        if outcome and outcome.rewrite and result.is_replaced:
            rewrites.append((piece, outcome.rewrite))
    writing.replace(rewrites)
    proposals = sum(x.tally.proposals for x in outcomes.values())
    return Findings(results, accesses, left_alone, proposals, time.monotonic() - start)


def _shares(weights: dict[T, float], seconds: float) -> dict[T, float]:
    """The heaviest first. They all get the least that is of use, as far as the time goes."""
    ranked = sorted((x for x in weights if weights[x]), key=lambda x: -weights[x])
    ranked = ranked[: max(1, int(seconds / (2 * LEAST_SECONDS)))]
    spare, total = max(0, seconds - LEAST_SECONDS * len(ranked)), sum(weights[x] for x in ranked)
    return {x: min(seconds, LEAST_SECONDS) + spare * weights[x] / total for x in ranked}


def improve(
    snippet: Snippet,
    shape: tuple[int, ...],
    effort: Effort,
    seconds: float,
    runners: Runners,
    report: Callable[[str], None] = lambda _: None,
) -> Outcome:
    """Needs a current context."""
    entry = Entry(snippet, shape, effort.target, effort.method) if effort.cache else None
    rewrites, spent = entry.load() if entry else ([], 0.0)
    tally, is_cached = Tally(), spent >= seconds and spent > 0
    if not snippet.inputs:
        rewrites = _folded(snippet)
    elif not is_cached:
        table = costs.latencies(opcodes_for(snippet), shape, effort.target)
        limit = (
            min(max(seconds / 10, 1.0), 30.0)
            if effort.proof_seconds is None
            else effort.proof_seconds
        )
        search = Search(snippet, table, runners, effort.seed, effort.method, limit)
        for rewrite in rewrites:
            search.remember(rewrite)
        if search.cases:
            _run(search, effort, entry, spent, seconds - spent, report)
        rewrites, tally = search.finalists, search.tally
    before, *others = costs.timings([snippet, *rewrites], shape, effort.target)
    # Of those that compile alike, the shortest. The original is first, and so wins a tie.
    after, _, best = min(
        (x, y.size, n) for n, (x, y) in enumerate(zip([before, *others], [snippet, *rewrites]))
    )
    return Outcome(rewrites[best - 1] if best else None, before, after, tally, is_cached)


def _run(
    search: Search,
    effort: Effort,
    entry: Entry | None,
    spent: float,
    seconds: float,
    report: Callable[[str], None],
) -> None:
    start = gained = time.monotonic()
    price, count = search.price, len(search.proved)

    def save(searched: float) -> None:
        if entry:
            entry.store(search.finalists, spent + searched)

    def after_round(patience: float) -> bool:
        nonlocal price, count, gained
        report(f"latency {search.original.latency}, best proved {search.least_latency}")
        if len(search.proved) > count:
            save(
                min(time.monotonic() - start, seconds / 2)
            )  # An interrupt must not look like the end.
        if search.price < price:
            gained = time.monotonic()
        price, count = search.price, len(search.proved)
        return time.monotonic() - gained > patience

    patience = math.inf if effort.patience is None else effort.patience
    search.synthesize(start + SYNTHESIS_SHARE * seconds, lambda: after_round(patience / 2))
    gained = time.monotonic()
    search.optimize(start + seconds, lambda: after_round(patience))
    save(seconds if effort.patience is None else time.monotonic() - start)


def _folded(snippet: Snippet) -> list[Snippet]:
    (outputs,), builder = evaluate(snippet, [()]), Builder()
    if outputs is None:
        return []
    widths = map(snippet.width, snippet.outputs)
    rewrite = builder.finish([builder.constant(x or 0, y) for x, y in zip(outputs, widths)])
    return [rewrite] if prove(snippet, rewrite, 1).holds else []


def _result(piece: Piece, outcome: Outcome | None, must_gain: bool) -> PieceResult:
    last = piece.operations[-1]
    function = next((x for x in walk.ancestors(last) if x.name == "func.func"), None)
    where = functions.name_of(function) if function else "", locations.describe(last.location)
    if outcome is None:
        reason = (
            "there was no time for it" if piece.snippet.size else "it computes nothing that is used"
        )
        return PieceResult(*where, False, reason, piece.snippet.size, piece.snippet.size)
    tally, reason = outcome.tally, "proved"
    if outcome.rewrite is None:
        reason = (
            "no rewrite that could be proved is better"
            if tally.undecided
            else "no better rewrite was found"
        )
    elif must_gain and outcome.after.cycles >= outcome.before.cycles:
        reason = "LLVM makes it as fast as the best rewrite"
    is_replaced = reason == "proved"
    return PieceResult(
        *where,
        is_replaced,
        reason,
        piece.snippet.size,
        (outcome.rewrite if outcome.rewrite and is_replaced else piece.snippet).size,
        outcome.before.cycles,
        (outcome.after if is_replaced else outcome.before).cycles,
        tally.counterexamples,
        tally.undecided,
        outcome.is_cached,
    )


def _left_alone(roots: Sequence[ir.Operation]) -> list[LeftAlone]:
    counts, places = Counter[tuple[str, str]](), dict[tuple[str, str], str]()
    for operation in (x for root in roots for x in walk.nested(root)):
        name = operation.name
        is_structure = name in _STRUCTURE or name.startswith(_STRUCTURE_DIALECTS)
        if not (is_structure or is_access(operation)) and (reason := refusal(operation)):
            counts[name, reason] += 1
            places.setdefault((name, reason), locations.describe(operation.location))
    return [LeftAlone(*key, count, places[key]) for key, count in counts.items()]
