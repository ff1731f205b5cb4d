"""Deletes temporary files however this process ends, since they may hold a model's weights.

A library may not take over signals, and SIGKILL cannot be caught. So a shell waits on a pipe that
only this process has open, and deletes the file if the pipe closes.
"""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dlcomp.support.locks import no_fork

# The second try is for a file that a dying worker made during the first.
_SCRIPT = 'trap "" HUP INT TERM; read _; command -p rm -rf "$0" || command -p rm -rf "$0"'
_lifelines: set[BinaryIO] = set()


@contextmanager
def temporary(path: Path) -> Iterator[None]:
    """Deletes the file or folder at the end of the block, or else of the process."""
    with ExitStack() as cleanup:
        with no_fork, suppress(OSError):  # A model can be saved where there is no shell.
            _start_janitor(path.absolute(), cleanup)
        cleanup.callback(_delete, path)
        owner = os.getpid()
        try:
            yield
        finally:
            if os.getpid() != owner:  # A fork leaves it to its parent.
                cleanup.pop_all()


def _start_janitor(path: Path, cleanup: ExitStack) -> None:
    theirs, ours = os.pipe()
    _lifelines.add(lifeline := cleanup.enter_context(os.fdopen(ours, "wb", buffering=0)))
    cleanup.callback(_lifelines.discard, lifeline)
    streams = [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_WRONLY, 0) for n in (1, 2)]
    try:
        actions = [(os.POSIX_SPAWN_DUP2, theirs, 0), *streams]
        command = ["sh", "-c", _SCRIPT, str(path)]
        janitor = os.posix_spawn("/bin/sh", command, {}, file_actions=actions, setsid=True)
    finally:
        os.close(theirs)
    cleanup.callback(_dismiss, janitor)


def _dismiss(janitor: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # The program may reap its children.
        os.kill(janitor, signal.SIGKILL)
        os.waitpid(janitor, 0)


def _delete(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _leave_janitors_to_parent() -> None:
    while _lifelines:
        _lifelines.pop().close()


os.register_at_fork(after_in_child=_leave_janitors_to_parent)
