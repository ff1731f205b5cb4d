"""Shares work among forks of this process, which find the IR and the weights already there."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from dlcomp.runtime import _native

T = TypeVar("T")

_inherited: Sequence[Callable[[], Any]] = ()
"""In a fork: the jobs, which could not be pickled."""


def run_in_forks(jobs: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Gives the results in order. The jobs must not change anything that another one reads."""
    done, processes = 0, min(len(jobs), _native.available_cpus())
    if processes > 1:
        with suppress(BrokenExecutor, OSError, NotImplementedError):
            pool = ProcessPoolExecutor(
                processes, multiprocessing.get_context("fork"), _begin, (jobs,)
            )
            try:
                for result in pool.map(_run, range(len(jobs))):
                    yield result
                    done += 1
            finally:
                pool.shutdown(cancel_futures=True)
    # If a fork has crashed, the crash now happens here, where it is reported with its cause.
    yield from (job() for job in jobs[done:])


def _begin(jobs: Sequence[Callable[[], Any]]) -> None:
    global _inherited
    _inherited = jobs
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A fork holds its parent's pipes open, and so would hide that the parent has died."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _run(number: int) -> Any:
    return _inherited[number]()
