"""Shares work on large arrays among threads. NumPy, zlib and files let go of the GIL for it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

from dlcomp.runtime import _native

T = TypeVar("T")

_BYTES_PER_THREAD = 1 << 19
_MOST_THREADS = 8
"""More would only wait for memory."""


def side_by_side(jobs: Sequence[Callable[[], T]], size: int) -> list[T]:
    """Gives their results. They work on `size` bytes. No thread is left, so a fork may follow."""
    if _threads_for(size) == 1:
        return [job() for job in jobs]
    from concurrent.futures import ThreadPoolExecutor  # Loading a model need not wait for it.

    with ThreadPoolExecutor(len(jobs)) as pool:
        others = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(other.result() for other in others)]


def in_parts(work: Callable[[slice], object], count: int, size: int) -> None:
    """Calls `work` on parts of `range(count)`, which stands for `size` bytes."""
    threads = _threads_for(size)
    ends = pairwise(n * count // threads for n in range(threads + 1))
    side_by_side([partial(work, slice(*x)) for x in ends], size)


def _threads_for(size: int) -> int:
    wanted = min(size // _BYTES_PER_THREAD, _MOST_THREADS)
    return min(wanted, _native.available_cpus()) if wanted > 1 else 1
