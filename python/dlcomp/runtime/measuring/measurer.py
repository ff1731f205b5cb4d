"""Times tuning candidates in a child process, and restarts it if a candidate crashes.

The workers of a Dask pool need only this.
"""

import fcntl
import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.runtime import host
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.children import Child, Crash
from dlcomp.runtime.measuring import runner
from dlcomp.runtime.measuring.trials import (
    CRASHED,
    HUNG,
    Comparison,
    Harness,
    Outcome,
    Request,
    Trials,
)
from dlcomp.version import __version__


class Died(DlcompError):
    """The runner has died. `culprit` is the number of the candidate at fault, if that is known."""

    status: str = CRASHED
    culprit: int | None = None


@dataclass(frozen=True)
class Machine:
    cpu: str
    threads: int
    can_run: bool
    version: str = __version__


def describe(machine: str, features: Sequence[str]) -> Machine:
    return Machine(host.cpu_name(), default_threads(), host.supports(machine, features))


@contextmanager
def using_the_cores(*, alone: bool) -> Iterator[None]:
    """Among this user's tuners and workers on the machine: many may compile, or one may measure."""
    path = Path(tempfile.gettempdir(), f"dlcomp-cores-{os.getuid()}.lock")
    try:
        lock = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise DlcompError(f"cannot open {path}: {error.strerror}", "set TMPDIR") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
    finally:
        fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough if a fork has the file too.
        os.close(lock)


class Measurer:
    def __init__(self) -> None:
        self._runner: Child | None = None
        self._loaded: set[str] = set()
        self._busy = threading.Lock()

    def measure(self, request: Request, harnesses: Sequence[Harness]) -> list[Any]:
        with self._busy, using_the_cores(alone=True):
            if isinstance(request, Comparison):
                return self._ask(request, harnesses)
            return self._try(request, harnesses)

    def close(self) -> None:
        if self._runner:
            self._runner.stop()
        self._runner, self._loaded = None, set()

    def _try(self, trials: Trials, harnesses: Sequence[Harness]) -> list[Outcome]:
        def of(start: int, stop: int) -> list[Outcome]:
            some = trials.candidates[start:stop]
            return self._try(replace(trials, candidates=some), harnesses) if some else []

        try:
            return self._ask(trials, harnesses)
        except Died as death:
            count = len(trials.candidates)
            if (at := 0 if count == 1 else death.culprit) is None:
                return of(0, count // 2) + of(count // 2, count)
            return [*of(0, at), Outcome(death.status), *of(at + 1, count)]

    def _ask(self, request: Request, harnesses: Sequence[Harness]) -> list[Any]:
        child = self._runner = self._runner or Child()
        sent = [x.key if x.key in self._loaded else x for x in harnesses]
        self._loaded = {x.key for x in harnesses}
        try:
            return list(child.call(partial(runner.answer, request, sent)))
        except BaseException as error:
            self.close()
            if not isinstance(error, Crash):
                raise
            is_hung, cause = error.signal == signal.SIGALRM, error.traceback or error.cause
            death = Died(f"the model {'hung' if is_hung else 'died'} ({cause})")
            death.status, death.culprit = (
                HUNG if is_hung else CRASHED,
                next(iter(child.last_report), None),
            )
            raise death from None


_of_this_worker = Measurer()


def measure(request: Request, *harnesses: Harness) -> list[Any] | DlcompError:
    """A task for a pool. A refusal is returned, so that whatever is raised is the pool's."""
    try:
        return _of_this_worker.measure(request, harnesses)
    except DlcompError as error:
        return error
