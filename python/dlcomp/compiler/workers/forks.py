"""Shares work among forks of this process, which find the IR and the weights already there."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import TypeVar, cast

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.children import Child, Crash

T = TypeVar("T")


def run_in_forks(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Gives the results in order. The jobs must not change anything that another one reads."""
    done, processes, idle = 0, min(len(jobs), _native.available_cpus()), SimpleQueue[Child]()

    def run(number: int) -> T:
        try:
            return cast(T, (fork := idle.get()).call(number))
        finally:
            idle.put(fork)

    if processes > 1:
        with suppress(Crash, DlcompError, OSError), ExitStack() as stack:
            for _ in range(processes):
                idle.put(fork := Child(lambda number, _: _in_fork(jobs[number])))
                stack.callback(fork.stop)
            for result in stack.enter_context(ThreadPoolExecutor(processes)).map(
                run, range(len(jobs))
            ):
                yield result
                done += 1
    # If a job has failed in a fork, it now fails here, where that is reported with its cause.
    yield from (job() for job in jobs[done:])


def _in_fork(job: Callable[[], T]) -> T:
    """Its garbage goes while it is in the cache. A look at older objects would copy their pages."""
    gc.freeze()
    result = job()
    gc.collect()
    return result
