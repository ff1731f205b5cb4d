"""Runs work in a child process, so that a crash in native code is an error in the caller.

The compiler's workers, its parallel code generation, `dlcomp-opt` and the tuner's runner all use
this. A child answers each request with any number of progress reports and then one result.
"""

import fcntl
import gc
import operator
import os
import signal
import subprocess
import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NoReturn

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.support.locks import no_fork

TICK_SECONDS = 0.1
Report = Callable[..., None]
Handler = Callable[[Any, Report], object]
"""In the child: gives the result of a request, and may report on the way."""

_children: "weakref.WeakSet[Child]" = weakref.WeakSet()


class Crash(Exception):
    """The child has died, or else raised what `traceback` shows. It takes no more requests."""

    def __init__(self, status: int, traceback: str = "") -> None:
        self.signal, self.traceback = max(0, -status), traceback
        self.cause = signal.strsignal(self.signal) if self.signal else f"exit status {status}"


class Child:
    """Dies with this process. A fork of this process leaves it alone, and finds it not idle."""

    def __init__(self, handler: Handler | None = None, output: IO[bytes] | None = None) -> None:
        """Forks if there is a `handler`, which so need not be picklable.

        Otherwise starts a new interpreter, which prints to `output`. Its requests are picklable
        functions of a `Report`.
        """
        with no_fork:  # Another fork that had these pipes would hide a death at either end.
            self._connection, theirs = Pipe()
            lifeline, self._lifeline = Pipe(duplex=False)
            _children.add(self)
            self.pid = os.fork() if handler else _spawn(theirs, lifeline, output)
            if self.pid:
                theirs.close()
                lifeline.close()
        if handler and not self.pid:
            _serve(theirs, lifeline, handler)
        self._victim = self.pid if handler else -self.pid  # The group has the linker too.
        self.last_report: tuple[Any, ...] = ()

    def call(self, request: object, listen: Report = lambda *_: None) -> Any:
        """Gives the result, or raises the child's `DlcompError` or a `Crash`.

        `listen` gets each report, and the last again at every tick. If it raises, or the wait is
        interrupted, the child is stopped.
        """
        try:
            kind, answer = self._wait_for(request, listen)
        except BaseException:
            self.stop()
            raise
        if kind == "result":
            return answer
        raise answer if kind == "error" else Crash(self.stop(is_dying=True), answer)

    def begin(self, request: object) -> None:
        """For work that nobody waits for. The child can then only be stopped."""
        self._connection.send(request)

    def is_idle(self) -> bool:
        """Whether it is alive and can take a request."""
        return not (self._connection.closed or self._connection.poll())

    def stop(self, *, is_dying: bool = False) -> int:
        """Gives its exit status."""
        status = 0
        with suppress(ProcessLookupError, PermissionError, ChildProcessError):
            if not self._connection.closed:
                if not is_dying:
                    os.kill(self._victim, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self._disown()
        return status

    def _wait_for(self, request: object, listen: Report) -> tuple[str, Any]:
        self.last_report = ()
        with suppress(ConnectionError):  # Its death is noticed below.
            self._connection.send(request)
        while True:
            if self._connection.poll(TICK_SECONDS):
                try:
                    kind, content = self._connection.recv()
                except (EOFError, ConnectionError):
                    raise Crash(self.stop(is_dying=True)) from None
                if kind != "report":
                    return kind, content
                self.last_report = content
            listen(*self.last_report)

    def _disown(self) -> None:
        self._connection.close()
        self._lifeline.close()


def _spawn(connection: Connection, lifeline: Connection, output: IO[bytes] | None) -> int:
    ends = connection.fileno(), lifeline.fileno()
    # It would inherit the CPUs of the calling thread, which may be bound to one.
    code = f"import os; os.sched_setaffinity(0, {_native.process_cpus()});"
    code += f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _main; _main{ends}"
    # Without huge pages, faults take half of the time of reading a large model.
    tunables = ":".join(filter(None, ["glibc.malloc.hugetlb=1", os.environ.get("GLIBC_TUNABLES")]))
    process = subprocess.Popen(
        [sys.executable, "-uc", code, *sys.path],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        env=os.environ | {"GLIBC_TUNABLES": tunables},
        pass_fds=ends,
        start_new_session=True,  # Ctrl-C is this process's to handle.
    )
    process.returncode = 0  # `Child.stop` reaps it.
    return process.pid


def _main(*ends: int) -> None:
    for descriptor in ends:
        os.set_inheritable(descriptor, False)
    _serve(Connection(ends[0]), Connection(ends[1]), operator.call, is_fork=False)


def _serve(
    parent: Connection, lifeline: Connection, handler: Handler, is_fork: bool = True
) -> NoReturn:
    # The kernel kills this when the lifeline closes. A watching thread would need the GIL, and
    # PR_SET_PDEATHSIG fires when the parent's thread ends.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid() if is_fork else -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def report(*content: object) -> None:
        parent.send(("report", content))

    try:
        while True:
            module_count = len(sys.modules)
            try:
                parent.send(("result", handler(parent.recv(), report)))
            except DlcompError as error:
                parent.send(("error", error))
            if not is_fork:
                _collect_garbage(has_imported=len(sys.modules) > module_count)
    except BaseException:
        parent.send(("traceback", traceback.format_exc().rstrip()))
    finally:
        os._exit(1)  # A fork must not return into its parent's code.


def collect_garbage_rarely() -> None:
    """A compile makes many objects that live long, and few cycles."""
    gc.set_threshold(1_000_000)


def _collect_garbage(*, has_imported: bool) -> None:
    """An idle child should not hold on to the last model's weights. The next request waits."""
    gc.collect()
    if has_imported:  # Modules stay, and to visit them takes as long as a small compile.
        gc.collect()  # What the callbacks of the first have let go must not be frozen.
        gc.freeze()


def _leave_children_to_parent() -> None:
    for child in list(_children):
        child._disown()


os.register_at_fork(after_in_child=_leave_children_to_parent)
