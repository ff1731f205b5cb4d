"""The superoptimizer on the Hacker's Delight problems, on Montgomery's step, and on kernels.

python bench/superopt.py problems               # padded, against LLVM's best of the unpadded
python bench/superopt.py synthesis p19 p20 p24 --method paper
python bench/superopt.py kernels
"""

import ctypes
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import numpy as np

import dlcomp
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.dtypes import Array
from dlcomp.lowering.toolchain.tools import c_compiler, run_tool
from dlcomp.script import output_tensor, script, uint32
from dlcomp.superoptimizer import costs
from dlcomp.superoptimizer.driver import improve
from dlcomp.superoptimizer.ir.snippets import Snippet
from dlcomp.superoptimizer.mcmc.runners import Runners
from dlcomp.superoptimizer.mcmc.search import Search
from dlcomp.superoptimizer.results import METHODS, Effort
from hackers_delight import PROBLEMS, montgomery, padded, snippet_of
from scripts import in_turns

ALL = PROBLEMS | {"montgomery": montgomery}
names_argument = click.argument("names", nargs=-1, type=click.Choice([*ALL]))
seconds_option = click.option("--seconds", default=120.0, show_default=True, help="At most.")
threads_option = click.option("--threads", type=int)

_CALLS = 2_000_000
_TIMER = """
typedef unsigned function(unsigned, unsigned, unsigned, unsigned);
function f0, f1;
unsigned chain(int which, long count) {
  function *f = which ? f1 : f0;
  unsigned x = 1;
  for (unsigned a = 12345; count--; a = a * 1664525 + 1013904223) {
    x = (x ^ a) | 16;
    x = f(x, x ^ 0x5555, x & 7, a);
  }
  return x;
}
"""


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@names_argument
@seconds_option
@threads_option
@click.option("--patience", type=float, help="Leave a problem after so long without a gain.")
def problems(names: tuple[str, ...], seconds: float, threads: int, patience: float) -> None:
    print(
        "| Problem | Padded | Result | LLVM | Result | Hill climbing | Timed |\n|---|" + "--:|" * 6
    )
    with Context(), closing(Runners(threads)) as runners:
        for name in names or ALL:
            plain, effort = snippet_of(ALL[name]), Effort(seconds, patience=patience, cache=False)
            given, (llvm,) = padded(plain), costs.timings([plain], (), "host")
            ours, hill = (
                improve(given, (), replace(effort, method=x), seconds, runners) for x in METHODS[:2]
            )
            is_faster = ours.rewrite and ours.after.cycles < llvm.cycles and name in PROBLEMS
            timed = f"{_speed(plain, ours.rewrite):.2f}×" if ours.rewrite and is_faster else ""
            sizes = [x.rewrite.size if x.rewrite else "none" for x in (ours, hill)]
            print(
                f"| {name} | {given.size} | {sizes[0]} | {llvm.cycles:g} | {ours.after.cycles:g} "
                f"| {hill.after.cycles:g} ({sizes[1]}) | {timed} |",
                flush=True,
            )


def _speed(plain: Snippet, rewrite: Snippet) -> float:
    """Each call waits for the one before."""
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "both.o"), Path(folder, "both.so")
        code.write_bytes(costs.compile_functions([plain, rewrite], (), "host", "obj"))
        flags = ["-O2", "-shared", "-fPIC", "-o", str(library), str(code), "-xc", "-"]
        run_tool([*c_compiler(), *flags], _TIMER.encode())
        chain = ctypes.CDLL(str(library)).chain
    if chain(0, ctypes.c_long(_CALLS)) != chain(1, ctypes.c_long(_CALLS)):
        raise click.ClickException("a proved rewrite gives another result")

    def seconds(which: int) -> float:
        start = time.thread_time()
        chain(which, ctypes.c_long(_CALLS))
        return time.thread_time() - start

    return statistics.median(seconds(0) / seconds(1) for _ in range(25))


@main.command()
@names_argument
@seconds_option
@threads_option
@click.option("--method", type=click.Choice(METHODS), default=METHODS[0], show_default=True)
def synthesis(names: tuple[str, ...], seconds: float, threads: int, method: str) -> None:
    """From random programs, with only the types, the results and the prover."""
    print("| Problem | Solved in, s | Counterexamples | Rate a core |\n|---|--:|--:|--:|")
    with closing(Runners(threads)) as runners:
        for name in names or PROBLEMS:
            search = Search(snippet_of(ALL[name]), {}, runners, method=method, is_blind=True)
            start, tally = time.monotonic(), search.tally
            search.synthesize(start + seconds)
            took = time.monotonic() - start
            rate = f"{tally.proposals / took / runners.count / 1e6:.1f} million" * (took > 2)
            solved = f"{took:.1f}" if tally.is_synthesized else "no"
            print(f"| {name} | {solved} | {tally.counterexamples} | {rate} |", flush=True)


@script
def hamming_distances(codes: Array, query: Array) -> Array:
    """Of binary embeddings, with the bits counted as portable code does."""
    distances = output_tensor(len(codes), "uint32")
    for i in range(len(codes)):
        total = uint32(0)
        for j in range(len(query)):
            x = codes[i, j] ^ query[j]
            x = (x & 0x55555555) + ((x >> 1) & 0x55555555)
            x = (x & 0x33333333) + ((x >> 2) & 0x33333333)
            x = (x & 0x0F0F0F0F) + ((x >> 4) & 0x0F0F0F0F)
            x = (x & 0x00FF00FF) + ((x >> 8) & 0x00FF00FF)
            total += (x & 0x0000FFFF) + (x >> 16)
        distances[i] = total
    return distances


@main.command()
@click.option("--seconds", default=20.0, show_default=True)
def kernels(seconds: float) -> None:
    codes = np.random.default_rng(0).integers(0, 2**32, (20_000, 24), np.uint32)
    plain = hamming_distances.compile(codes, codes[0], threads=1)
    best = dlcomp.superopt(hamming_distances, codes, codes[0], seconds=seconds, cache=False)
    click.echo(best.findings, err=True)
    if not np.array_equal(plain(codes, codes[0]), best(codes, codes[0])):
        raise click.ClickException("a proved rewrite gives another result")
    runs: list[Callable[[], object]] = [partial(x, codes, codes[0]) for x in (plain, best)]
    before, after = in_turns(runs, 8)
    print(
        f"Hamming distances: {before:.3f} ms, and {after:.3f} with the pass: {before / after:.2f}×"
    )


if __name__ == "__main__":
    main()
