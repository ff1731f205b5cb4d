"""Searches for rewrites of one snippet: chains suggest them, and the prover accepts or refutes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from dlcomp.superoptimizer import clock
from dlcomp.superoptimizer.ir.prover import prove
from dlcomp.superoptimizer.ir.snippets import Snippet
from dlcomp.superoptimizer.mcmc import cases, chains
from dlcomp.superoptimizer.mcmc.programs import (
    ARITIES,
    DIVISIONS,
    UNUSED,
    Opcode,
    Program,
    to_program,
    to_snippet,
    word_of,
)
from dlcomp.superoptimizer.mcmc.runners import Runners

SHORTEST_CHAIN, LONGEST_CHAIN = 100_000, 6_400_000
"""In proposals."""
MOST_CASES = 96
_SLACK = 3
"""In latency and depth together. A rewrite within it of the best may yet be faster in fact."""
_VARIANTS, _DOUBTS, _PROOFS_PER_ROUND = 3, 2, 12
_STRICT = 1000
"""With such a cost for a wrong case, a chain stays among right programs, and only tidies them."""
_COMMON = {"addi": 2, "subi": 2, "andi": 2, "ori": 2, "xori": 2, "shli": 2, "shrui": 2, UNUSED: 2}
_LOGIC = ("andi", "ori", "xori", "not", "select")


def opcodes_for(snippet: Snippet) -> list[Opcode]:
    """At each width that it computes in. Division is slow to try, and so only if it divides."""
    own = [x.opcode for x in to_program(snippet).lines]
    widths = {*snippet.inputs, *(x.width for x in snippet.instructions)}
    divides, word = any(x.kind in DIVISIONS for x in own), word_of(snippet)
    found = [
        Opcode(kind, width)
        for width in sorted(widths)
        for kind in (ARITIES if width > 1 else _LOGIC)
        if divides or kind not in DIVISIONS
        if width < word or kind not in ("extsi", "trunci")
        for _ in range(_COMMON.get(kind, 1))
    ]
    extra = [Opcode(UNUSED, word), Opcode("extsi", 1), *own]
    return found + [x for x in dict.fromkeys(extra) if x not in found]


def restart_lengths() -> Iterator[int]:
    """Luby's sequence, which is near the best there is when nothing is known of a search."""
    position, length = 1, 1
    while True:
        yield min(SHORTEST_CHAIN * length, LONGEST_CHAIN)
        position, length = (
            (position + 1, 1) if position & -position == length else (position, 2 * length)
        )


@dataclass
class Tally:
    proposals: int = 0
    counterexamples: int = 0
    undecided: int = 0
    """Neither proved nor refuted by a test case."""
    is_synthesized: bool = False


class Search:
    """With `is_blind`, nothing of the snippet is used but its types and what it gives."""

    def __init__(
        self,
        snippet: Snippet,
        latencies: Mapping[Opcode, int],
        runners: Runners,
        seed: int = 0,
        method: str = "mcmc",
        proof_seconds: float = 10.0,
        is_blind: bool = False,
    ) -> None:
        self._snippet, self._latencies, self._runners = snippet, latencies, runners
        self._random, self._method, self._proof_seconds = Random(seed), method, proof_seconds
        self._word, self._widths = word_of(snippet), [*map(snippet.width, snippet.outputs)]
        self._opcodes = opcodes_for(snippet)
        seen = {*snippet.inputs, *self._widths}
        self._plain_opcodes = [x for x in self._opcodes if x.width in seen or x.kind == UNUSED]
        self._constants = cases.constants_for(snippet, self._word, is_blind)
        self._is_blind = is_blind
        self.cases = cases.first_cases(snippet, self._random, is_uniform=method == "paper")
        self.tally, self.original = Tally(), self._as_find(snippet)
        self.proved: dict[Snippet, chains.Find] = {}
        self._judged, self._doubts = {snippet}, Counter[tuple[int, int]]()
        self._rate = 1e6

    def remember(self, rewrite: Snippet) -> None:
        """One that was proved before."""
        self._judged.add(rewrite)
        self.proved[rewrite] = self._as_find(rewrite)

    @property
    def price(self) -> int:
        """Of the best that is proved."""
        return min(x.latency + x.depth for x in (self.original, *self.proved.values()))

    @property
    def least_latency(self) -> int:
        return min(x.latency for x in (self.original, *self.proved.values()))

    @property
    def finalists(self) -> list[Snippet]:
        return [x for x, y in self.proved.items() if y.latency + y.depth <= self.price + _SLACK]

    def synthesize(self, deadline: float, after_round: Callable[[], bool] = bool) -> None:
        """From random programs, on correctness alone, until one is proved or `after_round` says."""
        for length in restart_lengths():
            self._round(partial(self._synthesis, length), deadline, is_synthesis=True)
            if self.tally.is_synthesized or after_round() or clock.now() > deadline:
                return

    def optimize(self, deadline: float, after_round: Callable[[], bool] = bool) -> None:
        """From what is proved. Some chains go on synthesizing, since they find other algorithms."""
        for length in restart_lengths():
            is_synthesis = self._random.random() < 0.25
            job = self._synthesis if is_synthesis else self._optimization
            self._round(partial(job, length), deadline, is_synthesis)
            if after_round() or clock.now() > deadline or self.price == 0:
                return

    def _synthesis(self, proposals: int) -> chains.Job:
        random, settings = self._random, chains.Settings()
        if self._method != "paper":
            settings = chains.Settings(
                beta=random.choice([0.05, 0.1, 0.1, 0.2, 0.4]),
                distance=random.choice(
                    [chains.HAMMING, chains.HAMMING, chains.MAGNITUDE, chains.DIFFERENCE]
                ),
                wrong_case_cost=random.choice([0, 2, 4, 12]),
            )
        is_plain = self._is_blind or random.random() < 0.5
        opcodes = self._plain_opcodes if is_plain else self._opcodes
        length = random.choice([4, 6, 8, 12]) + 2 * (len(self._widths) - 1)
        return self._job(opcodes, length, None, settings, proposals)

    def _optimization(self, proposals: int) -> chains.Job:
        random, finds = self._random, (self.original, *self.proved.values())
        known = [x for x in finds if len(x.program.lines) <= chains.MOST_SLOTS]
        start = min(random.choices(known, k=random.choice([1, 4, 16])), key=lambda x: x.latency)
        settings = chains.Settings(latency_weight=1)
        if self._method != "paper":
            settings = chains.Settings(
                beta=random.choice([0.05, 0.1, 0.1, 0.2]),
                wrong_case_cost=random.choice([2, 8, 24, _STRICT, _STRICT]),
                latency_weight=random.choice([4, 8, 16]),
            )
        lines = len(start.program.lines)
        length = min(lines + random.choice([2, 4, 8]), chains.MOST_SLOTS)
        return self._job(self._opcodes, length, start.program, settings, proposals)

    def _job(
        self,
        opcodes: list[Opcode],
        length: int,
        start: Program | None,
        settings: chains.Settings,
        proposals: int,
    ) -> chains.Job:
        settings = replace(settings, beta=math.inf) if self._method == "hill" else settings
        problem = self._word, self._widths, self.cases, opcodes, self._latencies, self._constants
        return chains.Job(
            *problem, length, start, settings, self._random.getrandbits(64), proposals
        )

    def _round(
        self, new_job: Callable[[], chains.Job], deadline: float, is_synthesis: bool
    ) -> None:
        start = clock.now()
        most = max(SHORTEST_CHAIN // 4, int((deadline - start) * self._rate))
        jobs = [new_job() for _ in range(self._runners.count)]
        reports = self._runners.run([replace(x, proposals=min(x.proposals, most)) for x in jobs])
        clock.spend(clock.PROPOSAL * (1 + (longest := max(x.proposals for x in reports))))
        self._rate = longest / (clock.now() - start)
        self.tally.proposals += sum(x.proposals for x in reports)
        finds = [x for report in reports for x in report.finds]
        count = 0
        for find in sorted(finds, key=lambda x: x.latency + x.depth):
            is_first = is_synthesis and not self.tally.is_synthesized
            if count < _PROOFS_PER_ROUND and self._is_wanted(find, is_first):
                rewrite = to_snippet(find.program, self._snippet.inputs, self._widths, self._word)
                if rewrite not in self._judged:
                    self._judge(find, rewrite)
                    count += 1 if clock.now() < deadline else _PROOFS_PER_ROUND // 3
                is_right = rewrite == self._snippet or rewrite in self.proved
                self.tally.is_synthesized |= is_synthesis and is_right

    def _is_wanted(self, find: chains.Find, is_first: bool) -> bool:
        alike = sum(x[:2] == find[:2] for x in self.proved.values())
        is_good = find.latency + find.depth <= self.price + _SLACK and alike < _VARIANTS
        return is_first or (is_good and self._doubts[find[:2]] < _DOUBTS)

    def _judge(self, find: chains.Find, rewrite: Snippet) -> None:
        self._judged.add(rewrite)
        proof = prove(self._snippet, rewrite, self._proof_seconds)
        if proof.holds:
            self.proved[rewrite] = find
        elif proof.counterexample is None:
            self.tally.undecided += 1
            self._doubts[find[:2]] += 1
        else:
            self.tally.counterexamples += 1
            new = cases.cases_of(self._snippet, [proof.counterexample])
            # It goes first, where it rejects soonest. The oldest counterexample makes room.
            self.cases = [*new, *(x for x in self.cases if x not in new)]
            del self.cases[MOST_CASES - cases.FIRST_CASES : -cases.FIRST_CASES]

    def _as_find(self, snippet: Snippet) -> chains.Find:
        program, depths = to_program(snippet), list[int]()
        costs = [self._latencies.get(x.opcode, 1) for x in program.lines]
        for line, cost in zip(program.lines, costs):
            earlier = (depths[x.number] for x in line.operands if x.source == "slot")
            depths.append(cost + max(earlier, default=0))
        return chains.Find(sum(costs), max(depths, default=0), program)
