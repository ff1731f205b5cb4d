"""The native chain: its moves, its rule of acceptance, and what its opcodes compute."""

import ctypes
import math
from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest

from dlcomp.superoptimizer.ir.prover import prove
from dlcomp.superoptimizer.mcmc import cases
from dlcomp.superoptimizer.mcmc.chains import Case, Encoded, Job, Settings, library, run_chain
from dlcomp.superoptimizer.mcmc.programs import (
    ARITIES,
    UNUSED,
    Line,
    Opcode,
    Operand,
    Program,
    to_program,
    to_snippet,
)

X = Operand("input", 0)
NOT, NEG, ADD, IDLE = (Opcode(x, 32) for x in ("not", "neg", "addi", UNUSED))


def job(opcodes, length, tests, **changes):
    fields = {"word": 32, "output_widths": [32], "latencies": {}, "constants": [], "start": None}
    fields |= {"settings": Settings(), "seed": 0, "proposals": 0} | changes
    return Job(cases=tests, opcodes=opcodes, length=length, **fields)


def proposals(encoded, state, length, count):
    """A state is the bytes of its slots, and then its output."""
    code = encoded.start()
    code[: 4 * length], code[256] = state[:-1], state[-1]
    found = np.zeros((count, len(code)), np.uint8)
    pointers = map(ctypes.byref, (encoded.problem, encoded.settings))
    seed, out = ctypes.c_uint64(hash(state) % 2**64), ctypes.c_void_p(found.ctypes.data)
    library(32).dlcomp_propose(*pointers, code, seed, ctypes.c_int64(count), out)
    return Counter(map(tuple, found[:, [*range(4 * length), 256]].tolist()))


@pytest.mark.parametrize("move", range(4))
def test_each_move_is_as_likely_as_its_reverse(move):
    weights = tuple(float(n == move) for n in range(4))
    tiny = job([IDLE, NOT, ADD], 2, [Case((0,), (0,))], settings=Settings(move_weights=weights))
    encoded, random, count, pairs = Encoded(tiny), Random(move), 20_000, 0
    for _ in range(4):
        state = tuple(random.randrange(3) for _ in range(9))
        forth = proposals(encoded, state, 2, count)
        for other in random.sample([*forth], min(3, len(forth))):
            back = proposals(encoded, other, 2, count)[state]
            assert abs(forth[other] - back) < 5 * math.sqrt(forth[other] + back)
            pairs += other != state
    assert pairs >= 2


def test_every_program_can_be_reached_from_any():
    """Moves can be undone, so it is enough that all are reached from one."""
    encoded = Encoded(job([IDLE, ADD], 1, [Case((0,), (0,))]))
    reached = [(0,) * 5]
    for state in reached:
        reached += proposals(encoded, state, 1, 1000).keys() - set(reached)
    assert set(reached) == set(product(range(2), repeat=5))


@pytest.mark.parametrize("beta", [0.1, 0.5, math.inf])
def test_a_dearer_program_is_accepted_as_metropolis_has_it(beta):
    """`not 0` is right, and `neg 0` is wrong in 4 bits. The opcode move flips between them."""
    settings = Settings(beta, (1, 0, 0, 0), latency_weight=1)
    start = Program((Line(Opcode("not", 4), (X,)),), (Operand("slot", 0),))
    opcodes = [Opcode("not", 4), Opcode("neg", 4)]
    flips = job(opcodes, 1, [Case((0,), (15,))], start=start, settings=settings, proposals=400_000)
    report, uphill = run_chain(flips), math.exp(-beta * 4)
    # It is at the top for a share uphill / (1 + uphill), and only a way up is ever refused.
    refused = 0.5 * (1 - uphill) / (1 + uphill)
    assert 1 - report.accepted / report.proposals == pytest.approx(refused, abs=0.005)


def test_synthesis_credits_a_right_value_in_the_wrong_place():
    lines = Line(NEG, (X,)), Line(NOT, (X,))
    start = Program(lines, (Operand("slot", 1),))
    tests = [Case((n,), (-n % 2**32,)) for n in (1, 77, 64)]
    report = run_chain(job([NEG, NOT], 2, tests, start=start))
    assert report.lowest_error == Settings.misplacement_cost
    assert report.finds[0].program == Program(lines[:1], (Operand("slot", 0),))
    in_place = job([NEG, NOT], 2, tests, start=start, settings=Settings(latency_weight=1))
    assert run_chain(in_place).lowest_error == 1 + 1 + 7


@pytest.mark.parametrize("word", [32, 64])
def test_the_chain_and_the_prover_agree_on_every_opcode(word):
    random = Random(word)
    for kind, width in product([x for x in ARITIES if x != UNUSED], (8, word)):
        operands = tuple(Operand("input", n) for n in range(ARITIES[kind]))
        program = Program((Line(Opcode(kind, width), operands),), (Operand("slot", 0),))
        snippet = to_snippet(program, [word] * 3, [word], word)
        corners = [0, 1, 2**word - 1, 1 << width - 1, random.getrandbits(word)]
        tests = cases.cases_of(snippet, [(a, b, a ^ 5) for a, b in product(corners, corners)])
        again = to_program(snippet)
        for each in (program, again) if again.lines else (program,):
            run = job([IDLE], len(each.lines), tests, word=word, output_widths=[word], start=each)
            run = replace(run, settings=Settings(latency_weight=1))
            assert run_chain(run).lowest_error == 0, (kind, width)
        if width == 8:
            assert prove(snippet, to_snippet(again, [word] * 3, [word], word), 20).holds
