"""Runs jobs in worker processes, which are kept warm. Imports neither MLIR nor onnx."""

import atexit
import os
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import TypeVar, cast

from dlcomp.compiler.cache.fingerprint import compiler_digest
from dlcomp.compiler.options import Progress
from dlcomp.compiler.worker import FIRST_STEP, Done, Request, Step
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.children import cause_of, serving_command
from dlcomp.support.locks import no_fork

T = TypeVar("T")

TICK_SECONDS = 0.1
MAX_IDLE_BYTES = 1 << 30


def run_isolated(job: Callable[[Progress], T], progress: Progress, *, reuse: bool = True) -> T:
    """Calls the picklable `job` in a worker. `progress` hears of the current step at every tick."""
    pool = _pool
    with pool.vacancies:
        worker = pool.take()
        try:
            answer = worker.ask(job, progress)
        except BaseException:
            worker.stop()
            raise
        if reuse and not isinstance(answer, CompilerFault) and not worker.is_bloated():
            pool.idle.append(worker)
        else:
            worker.stop()
    if isinstance(answer, DlcompError):
        raise answer
    return cast(T, answer.result)


class _Worker:
    def __init__(self, digest: str) -> None:
        self.digest = digest
        self.log_read = 0
        try:
            self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (closed by `abandon`)
            self.connection, theirs = Pipe()
            with theirs:
                self.process = subprocess.Popen(
                    serving_command("dlcomp.compiler.worker", theirs.fileno(), _import_path()),
                    bufsize=0,
                    stdin=subprocess.PIPE,  # never written to: the worker dies when it closes
                    stdout=self.log,
                    stderr=self.log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is this process's to handle
                )
        except OSError as error:
            raise DlcompError(f"cannot start the compiler's process: {error}") from None

    def ask(self, job: Callable[[Progress], object], progress: Progress) -> Done | DlcompError:
        step = FIRST_STEP
        with suppress(ConnectionError):  # its death is noticed below
            self.connection.send(Request(job, _directory(), dict(os.environ), _import_path()))
        while True:
            if self.connection.poll(TICK_SECONDS):
                try:
                    message: Step | Done | DlcompError = self.connection.recv()
                except (EOFError, ConnectionError):
                    return self._explain_death(step)
                if not isinstance(message, Step):
                    if output := self._new_output():
                        print(output, file=sys.stderr)
                    return message
                step = message
            progress(step.name, step.share_done)

    def is_bloated(self) -> bool:
        with suppress(OSError):
            pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
            return int(pages) * os.sysconf("SC_PAGESIZE") > MAX_IDLE_BYTES
        return False

    def stop(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)  # the group has the linker too
            self.process.wait()
        self.abandon()

    def abandon(self) -> None:
        """Lets go of the process without touching it."""
        self.process.returncode = 0
        for handle in (self.connection, self.log, self.process.stdin):
            if handle is not None:
                handle.close()

    def _new_output(self) -> str:
        unread = os.fstat(self.log.fileno()).st_size - self.log_read
        data = os.pread(self.log.fileno(), unread, self.log_read)
        self.log_read += len(data)
        return data.decode(errors="replace").rstrip()

    def _explain_death(self, step: Step) -> CompilerFault:
        status = self.process.wait()
        cause = cause_of(status)
        # faulthandler's stack comes last and has the innermost frames first.
        output, marker, stack = self._new_output().partition("Fatal Python error")
        lines = output.splitlines()[-20:] + (marker + stack).splitlines()[:10]
        return CompilerFault(
            "\n".join([f"the compiler crashed during {step.name} ({cause})", *filter(None, lines)]),
            "the machine may have run out of memory" if status == -signal.SIGKILL else None,
        )


class _Pool:
    def __init__(self) -> None:
        self.vacancies = threading.Semaphore(max(2, _native.available_cpus()))
        self.idle: list[_Worker] = []
        self.everyone: weakref.WeakSet[_Worker] = weakref.WeakSet()

    def take(self) -> _Worker:
        digest = compiler_digest()
        while worker := self.pop_idle():
            # One that began before the compiler was edited would fill the cache with stale code.
            if worker.digest == digest and worker.process.poll() is None:
                return worker
            worker.stop()
        with no_fork:  # A child that had its pipes would keep this thread and the worker waiting.
            self.everyone.add(worker := _Worker(digest))
        return worker

    def pop_idle(self) -> _Worker | None:
        try:
            return self.idle.pop()
        except IndexError:
            return None


def _directory() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        return "/"


def _import_path() -> list[str]:
    return [str(Path(_directory(), entry)) for entry in sys.path]


def _leave_workers_to_parent() -> None:
    global _pool
    for worker in list(_pool.everyone):
        worker.abandon()
    _pool = _Pool()


@atexit.register
def stop_idle_workers() -> None:
    while worker := _pool.pop_idle():
        worker.stop()


_pool = _Pool()
os.register_at_fork(after_in_child=_leave_workers_to_parent)
