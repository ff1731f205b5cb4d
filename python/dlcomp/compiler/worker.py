"""The child process that compiles, so that an abort in MLIR or LLVM cannot hurt the caller.

It answers each `Request` with any number of `Step`s and then one `Done` or `DlcompError`.
"""

import faulthandler
import fcntl
import gc
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

from dlcomp.compiler.options import Progress
from dlcomp.errors import CompilerFault, DlcompError, ScheduleError
from dlcomp.frontend.specialization import Undecided


@dataclass(frozen=True)
class Request:
    job: Callable[[Progress], object]
    directory: str
    environment: dict[str, str]
    import_path: list[str]


@dataclass(frozen=True)
class Step:
    name: str
    share_done: float


@dataclass(frozen=True)
class Done:
    result: object


FIRST_STEP = Step("start-up", 0.0)


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    faulthandler.enable()
    _die_with_parent()
    collect_garbage_rarely()
    with Connection(descriptor) as parent:
        while True:
            try:
                request = parent.recv()
            except EOFError:
                return
            parent.send(_answer(request, parent.send))
            gc.collect()  # An idle worker should not hold on to the last model's weights.


def collect_garbage_rarely() -> None:
    """A compile makes many objects that live long, and few cycles."""
    gc.set_threshold(100_000)


def _die_with_parent() -> None:
    """Has the kernel kill this process group when standard input, the parent's pipe, closes.

    A watching thread would need the GIL, and PR_SET_PDEATHSIG fires when the parent's thread ends.
    """
    if sys.platform == "linux":
        lifeline = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _answer(request: Request, send: Callable[[Step], None]) -> Done | DlcompError:
    step = FIRST_STEP

    def progress(name: str, share_done: float) -> None:
        nonlocal step
        step = Step(name, share_done)
        send(step)

    try:
        _imitate_parent(request)
        return Done(request.job(progress))
    except Undecided as undecided:
        return undecided
    except DlcompError as error:
        # The parent could not unpickle a subclass without importing the compiler.
        kind = next(x for x in (CompilerFault, ScheduleError, DlcompError) if isinstance(error, x))
        return kind(error.message, error.hint)
    except Exception:
        details = traceback.format_exc().rstrip()
        return CompilerFault(f"the compiler failed during {step.name}\n{details}")


def _imitate_parent(request: Request) -> None:
    os.chdir(request.directory)
    os.environ.clear()
    os.environ.update(request.environment)
    sys.path[:] = request.import_path
    tempfile.tempdir = None  # found anew from the environment
