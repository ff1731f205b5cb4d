"""The superoptimizer as a whole: the command, scripts, models, the cache and a pool."""

import json
import signal
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import dlcomp
import programs
from dlcomp.script import output_tensor, script, uint32
from dlcomp.superoptimizer import clock
from dlcomp.superoptimizer.ir.prover import Proof
from dlcomp.superoptimizer.ir.snippets import Builder
from dlcomp.superoptimizer.mcmc import search
from dlcomp.superoptimizer.mcmc.runners import Runners
from dlcomp.support.folders import cache_folder
from onnx_text import parse
from programs import invoke

DETOUR = """
func.func @clear_lowest(%x: i32, %f: f32) -> (i32, f32) {
  %zero = arith.constant 0 : i32
  %0 = arith.subi %zero, %x : i32
  %1 = arith.andi %x, %0 : i32
  %2 = arith.xori %x, %1 : i32
  %3 = arith.addi %2, %zero : i32
  %g = arith.negf %f : f32
  return %3, %g : i32, f32
}
"""
MORE_SECONDS = (4, 16, 64)
"""These count work, not time. What is needed varies with the count of CPUs and their latencies."""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.mlir").write_text(DETOUR)


def superopt(line, status=0):
    return invoke(f"superopt {line}", status)


def test_the_command_shortens_a_function_and_remembers_it():
    for seconds in (1, *MORE_SECONDS):
        line = f"f.mlir -o best.mlir --seconds {seconds} --seed 3 --json"
        first = json.loads(superopt(line).stdout)
        if first["pieces"][0]["instructions_after"] == 2:
            break
    (piece,), best = first["pieces"], Path("best.mlir").read_text()
    assert (piece["reason"], piece["instructions_before"], piece["instructions_after"]) == (
        "proved",
        4,
        2,
    )
    assert [(x["op"], x["first_place"]) for x in first["left_alone"]] == [
        ("arith.negf", "f.mlir:8:8")
    ]
    assert "arith.negf" in best
    again = json.loads(superopt(line).stdout)
    assert (again["pieces"][0]["is_cached"], again["proposals"]) == (True, 0)
    assert Path("best.mlir").read_text() == best


def test_without_patience_each_phase_has_one_round():
    line = "f.mlir --seconds 20 --patience 0 --threads 1 --no-cache --json"
    assert 0 < json.loads(superopt(line).stdout)["proposals"] <= 2 * next(search.restart_lengths())


def test_counted_seconds_give_the_same_search_each_time():
    line = "f.mlir --seconds 0.5 --threads 1 --no-cache --json"
    first, second = (json.loads(superopt(line).stdout) for _ in range(2))
    assert first["proposals"] == pytest.approx(second["proposals"], abs=8)  # Budgets are rounded.
    assert 0 < first["proposals"] * clock.PROPOSAL <= first["seconds"]


def test_what_was_proved_before_an_interrupt_is_kept(monkeypatch):
    monkeypatch.delenv("DLCOMP_SUPEROPT_COUNTS_WORK")  # As users run it; the interrupt ends it.
    Path("f.mlir").write_text(DETOUR.replace("i32", "i16"))
    cache = cache_folder("superopt")
    known = set(cache.glob("*.json"))
    command = [programs.script("dlcomp"), "superopt", "f.mlir", "-o", "best.mlir", "--seconds=600"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # Background jobs ignore it.
    with subprocess.Popen(command, preexec_fn=heed) as process:
        while not (new := set(cache.glob("*.json")) - known):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, Path("best.mlir").exists()) == (130, False)
    assert "proved before, 4 ->" in superopt("f.mlir -o best.mlir --seconds 0").stdout
    (entry,) = new
    entry.write_text(entry.read_text().replace('"andi"', '"ori"').replace("16", "8"))
    assert "proved before" not in superopt("f.mlir -o best.mlir --seconds 0").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.mlir", "cannot read"),
        ("f.mlir --target z80", "unknown target"),
        ("bad.mlir", "bad.mlir:1"),
    ],
)
def test_bad_input_is_refused(line, message):
    Path("bad.mlir").write_text("func.func @")
    assert message in superopt(f"{line} -o best.mlir", 1).stderr
    assert not Path("best.mlir").exists()


def rarely_other():
    """x + 0, but for one input."""
    builder = Builder()
    x, zero = builder.input(32), builder.constant(0, 32)
    hashed = builder.op("muli", x, builder.constant(0x9E3779B1, 32))
    is_it = builder.op("eq", hashed, builder.constant(0x12345678, 32), width=1)
    return builder.finish([builder.op("select", is_it, zero, builder.op("addi", x, zero))])


def searched(snippet, runners, rounds):
    found, count = search.Search(snippet, {}, runners), iter(range(rounds - 1, -1, -1))
    found.synthesize(clock.now() + 60, lambda: not next(count))
    return found


def test_a_counterexample_becomes_a_test_case():
    with closing(Runners(1)) as runners:
        found = searched(rarely_other(), runners, 1)
    assert not found.proved
    assert found.cases[0] == ((0x12345678 * pow(0x9E3779B1, -1, 2**32) % 2**32,), (0,))


def test_nothing_is_accepted_while_the_solver_times_out(monkeypatch):
    monkeypatch.setattr(search, "prove", lambda *_: Proof())
    with closing(Runners(1)) as runners:
        found = searched(rarely_other(), runners, 2)
    assert found.tally.undecided
    assert not found.finalists


def test_chains_run_on_a_pool_too():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        closing(Runners(1, cluster.scheduler_address)) as runners,
    ):
        assert runners.count == 3
        assert searched(rarely_other(), runners, 2).tally.proposals > runners.remote_proposals > 0


@script
def ones(a):
    counts = output_tensor(len(a), "uint32")
    for i in range(len(a)):
        x = a[i]
        x = (x & 0x55555555) + ((x >> 1) & 0x55555555)
        x = (x & 0x33333333) + ((x >> 2) & 0x33333333)
        x = (x & 0x0F0F0F0F) + ((x >> 4) & 0x0F0F0F0F)
        counts[i] = (x * uint32(0x01010101)) >> 24
    return counts


def test_a_script_gives_the_same_with_faster_code():
    a = np.random.default_rng(0).integers(0, 2**32, 1000, np.uint32)
    for seconds in (2, *MORE_SECONDS):
        best = dlcomp.superopt(ones, a, seconds=seconds)
        np.testing.assert_array_equal(best(a), np.bitwise_count(a))
        if (sizes := [x.instructions_after for x in best.findings.pieces if x.is_replaced]) == [1]:
            break
    assert sizes == [1]
    np.testing.assert_array_equal(dlcomp.superopt(ones, a, seconds=0, cache=False)(a), best(a))


def test_the_pass_on_the_vectors_of_a_model():
    text = """(uint32[n] x, uint32[n] y) => (z) {
        a = BitwiseAnd(x, y)  o = BitwiseOr(x, y)  d = Sub(o, a)  m = Mul(d, x)  z = Add(m, a) }"""
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 1003), np.uint32)
    known = set(cache_folder("superopt").glob("*.json"))
    model = dlcomp.compile(parse(text), superopt=1)
    assert set(cache_folder("superopt").glob("*.json")) > known, "no piece was searched"
    np.testing.assert_array_equal(model(x, y), (x ^ y) * x + (x & y))


def test_pieces_that_use_each_others_values_across_blocks():
    Path("f.mlir").write_text("""
func.func @f(%x: index) -> index {
  %zero = arith.constant 0 : index
  cf.br ^first
^second:
  %1 = arith.ori %0, %zero : index
  return %1 : index
^first:
  %0 = arith.addi %x, %zero : index
  cf.br ^second
}""")
    for seconds in (1, *MORE_SECONDS):
        best = superopt(f"f.mlir --seconds {seconds}").stdout
        if "arith.ori" not in best and "arith.addi" not in best:
            break
    assert "arith.ori" not in best
    assert "arith.addi" not in best
