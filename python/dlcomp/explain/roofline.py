"""Measures how fast this machine can multiply and add, and how fast it can read."""

import ctypes
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import cycle, islice

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.explain.findings import Ceilings
from dlcomp.lowering.toolchain.tools import c_compiler, run_tool
from dlcomp.runtime import _native
from dlcomp.support.folders import scratch_folder
from dlcomp.target.cpu import find_target

_STEPS = 20_000_000
_TRIES = 7
_BEYOND_CACHES = 256 << 20
_LOOPS = """
typedef float vector __attribute__((vector_size(BYTES), aligned(4)));
#define EACH(count) _Pragma("GCC unroll 32") for (int i = 0; i < count; i++)

float multiply_and_add(long steps, float factor) {
  vector sums[CHAINS];
  EACH(CHAINS) sums[i] = factor * i - (vector){0};
  for (long step = 0; step < steps; step++) EACH(CHAINS) sums[i] = sums[i] * factor + factor;
  for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
  return sums[0][0];
}

float read_through(const volatile vector *data, long bytes, long times) {
  vector sums[8] = {0};
  while (times--)
    for (long at = 0; at + 8 <= bytes / BYTES; at += 8) EACH(8) sums[i] += data[at + i];
  for (int i = 1; i < 8; i++) sums[0] += sums[i];
  return sums[0][0];
}
"""


def measure_ceilings(threads: int) -> Ceilings:
    sizes = {"L2 cache": find_target("host").l2_bytes // 2, "memory": _BEYOND_CACHES // threads}
    rates = {place: _gigabytes(threads, size) for place, size in sizes.items()}
    return Ceilings(peak_gflops(threads), rates)


def peak_gflops(threads: int) -> float:
    """Of independent float32 multiply-adds on the widest vectors, with no loads."""
    loop = _loops().multiply_and_add
    seconds = _best_time(threads, lambda _: loop(ctypes.c_long(_STEPS), ctypes.c_float(0.5)))
    return threads * _STEPS * _chains() * find_target("host").vector_bytes / 2 / seconds / 1e9


def _gigabytes(threads: int, size: int) -> float:
    line, loop = find_target("host").line_bytes, _loops().read_through
    blocks = [np.ones((size + line) // 4, np.float32) for _ in range(threads)]
    times = max(1, _BEYOND_CACHES // threads // size)

    def read(thread: int) -> None:
        start = -(-blocks[thread].ctypes.data // line) * line
        loop(ctypes.c_void_p(start), ctypes.c_long(size), ctypes.c_long(times))

    return threads * size * times / _best_time(threads, read) / 1e9


def _chains() -> int:
    return find_target("host").registers * 3 // 4


@cache
def _loops() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    macros = [f"-DBYTES={find_target('host').vector_bytes}", f"-DCHAINS={_chains()}"]
    with scratch_folder() as folder:
        library = str(folder / "loops.so")
        run_tool([*c_compiler(), *flags, *macros, "-o", library, "-xc", "-"], _LOOPS.encode())
        try:
            return ctypes.CDLL(library)
        except OSError as error:
            raise DlcompError(
                f"cannot load the code that measures this machine: {error}",
                "set TMPDIR to a folder from which programs may run",
            ) from None


def _best_time(threads: int, work: Callable[[int], object]) -> float:
    cpus = list(islice(cycle(_native.process_cpus()), threads))

    def run(thread: int) -> None:
        # New threads may share a CPU for longer than this takes.
        os.sched_setaffinity(0, [cpus[thread]])
        work(thread)

    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            list(pool.map(run, range(threads)))
            times.append(time.perf_counter() - start)
    return min(times)
