"""Compiles in worker processes, so that an abort in MLIR or LLVM cannot hurt the caller.

Workers are kept warm between jobs. Imports neither MLIR nor onnx.
"""

import atexit
import faulthandler
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from dlcomp.compiler.cache.fingerprint import compiler_digest
from dlcomp.compiler.options import Progress
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime import _native
from dlcomp.runtime.children import Child, Crash, collect_garbage_rarely

T = TypeVar("T")

MAX_IDLE_BYTES = 1 << 30
IDLE_SECONDS = 30
"""A worker is not used after so long, and ends itself after twice that."""
_FIRST_STEP = ("start-up", 0.0)
_idle: list["_Worker"] = []
_vacancies: dict[int, threading.Semaphore] = {}
"""By process, since a fork lacks the threads that hold its parent's."""


def run_isolated(job: Callable[[Progress], T], progress: Progress, *, reuse: bool = True) -> T:
    """Calls the picklable `job` in a worker. `progress` hears of the current step at every tick."""
    request = partial(
        _run_as_caller, job, _directory(), dict(os.environ), list(sys.path), 2 * IDLE_SECONDS
    )
    limit = threading.Semaphore(max(2, _native.available_cpus()))
    with _vacancies.setdefault(os.getpid(), limit):
        worker = _take_worker()
        try:
            return cast(T, worker.call(request, lambda *step: progress(*step or _FIRST_STEP)))
        except Crash as crash:
            raise worker.explain(crash) from None
        except CompilerFault:
            reuse = False
            raise
        finally:
            if output := worker.new_output():
                print(output, file=sys.stderr)
            if reuse and worker.is_idle() and not worker.is_bloated():
                worker.usable_until = time.monotonic() + IDLE_SECONDS
                _idle.append(worker)
            else:
                worker.close()


class _Worker(Child):
    def __init__(self, digest: str) -> None:
        self.digest, self._log_read, self.usable_until = digest, 0, 0.0
        try:
            self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (closed by `close`)
            super().__init__(output=self._log)
        except OSError as error:
            raise DlcompError(f"cannot start the compiler's process: {error}") from None

    def close(self) -> None:
        self.stop()
        self._log.close()

    def is_usable(self) -> bool:
        return self.is_idle() and time.monotonic() < self.usable_until

    def is_bloated(self) -> bool:
        with suppress(OSError):
            pages = Path(f"/proc/{self.pid}/statm").read_text().split()[1]
            return int(pages) * os.sysconf("SC_PAGESIZE") > MAX_IDLE_BYTES
        return False

    def new_output(self) -> str:
        unread = os.fstat(self._log.fileno()).st_size - self._log_read
        data = os.pread(self._log.fileno(), unread, self._log_read)
        self._log_read += len(data)
        return data.decode(errors="replace").rstrip()

    def explain(self, crash: Crash) -> CompilerFault:
        step, _ = self.last_report or _FIRST_STEP
        if crash.traceback:
            return CompilerFault(f"the compiler failed during {step}\n{crash.traceback}")
        # faulthandler's stack comes last and has the innermost frames first.
        output, marker, stack = self.new_output().partition("Fatal Python error")
        lines = output.splitlines()[-20:] + (marker + stack).splitlines()[:10]
        title = f"the compiler crashed during {step} ({crash.cause})"
        hint = "the machine may have run out of memory" if crash.signal == signal.SIGKILL else None
        return CompilerFault("\n".join([title, *filter(None, lines)]), hint)


def _take_worker() -> _Worker:
    digest = compiler_digest()
    with suppress(IndexError):
        # One that began before the compiler was edited would fill the cache with stale code.
        while not ((worker := _idle.pop()).digest == digest and worker.is_usable()):
            worker.close()
        return worker
    return _Worker(digest)


@atexit.register
def stop_idle_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def _directory() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return "/"


def _run_as_caller(
    job: Callable[[Progress], T],
    directory: str,
    environment: dict[str, str],
    import_path: list[str],
    idle_seconds: float,
    progress: Progress,
) -> T:
    """In a worker, which may have started when the caller's surroundings were different."""
    signal.alarm(0)
    faulthandler.enable()
    collect_garbage_rarely()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = [str(Path(directory, entry)) for entry in import_path]
    tempfile.tempdir = None  # found anew from the environment
    try:
        return job(progress)
    except Undecided:
        raise
    except DlcompError as error:
        # The caller could not unpickle a subclass without importing the compiler.
        kind = next(x for x in type(error).__mro__ if x.__module__ == DlcompError.__module__)
        raise kind(error.message, error.hint) from None
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, idle_seconds)
