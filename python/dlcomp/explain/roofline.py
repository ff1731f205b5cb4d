"""Measures this machine's roofline: its peak FLOP/s, and the bandwidth of L2 and of memory."""

import ctypes
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from dlcomp.explain.findings import Roofline
from dlcomp.lowering.toolchain.tools import compile_c
from dlcomp.runtime import _native
from dlcomp.runtime.loader import load_library
from dlcomp.target.cpu import find_target

_STEPS = 20_000_000
_TRIES = 7
_BEYOND_CACHES = 256 << 20


def measure_roofline(threads: int) -> Roofline:
    sizes = {"L2 cache": find_target("host").l2_bytes // 2, "memory": _BEYOND_CACHES // threads}
    rates = {place: _gigabytes(threads, size) for place, size in sizes.items()}
    return Roofline(peak_gflops(threads), rates)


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
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared"]
    macros = [f"-DBYTES={find_target('host').vector_bytes}", f"-DCHAINS={_chains()}"]
    return load_library(compile_c(Path(__file__).with_suffix(".c"), *flags, *macros), ctypes.CDLL)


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
