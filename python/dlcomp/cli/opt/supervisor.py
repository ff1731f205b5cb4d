"""Does the work in a child process, so that an abort inside MLIR still ends in a message."""

import faulthandler
import mmap
import os
import signal
import sys
import traceback
from collections.abc import Callable

from dlcomp.cli import COMPILER_FAULT

Announce = Callable[[str], None]
"""Told what the child is about to do, such as "running the pass 'cse'"."""

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_BOARD_BYTES = 1024


def supervised(work: Callable[[Announce], int]) -> int:
    """The exit status. Only the parent returns."""
    board = mmap.mmap(-1, _BOARD_BYTES)  # Shared with the child.

    def announce(activity: str) -> None:
        board[:] = activity.encode(errors="replace")[:_BOARD_BYTES].ljust(_BOARD_BYTES)

    def report(fault: str) -> int:
        activity = board[:].decode(errors="replace").strip()
        print(f"error: dlcomp-opt {fault} while {activity}", file=sys.stderr, flush=True)
        return COMPILER_FAULT

    announce("starting")
    if (child := os.fork()) == 0:
        for number in (signal.SIGINT, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        faulthandler.enable()
        try:
            status = work(announce)
        except BaseException:
            traceback.print_exc()
            status = report("failed")
        sys.stderr.flush()
        os._exit(status)  # Taking a large module apart would only cost time.
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(child, received))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status >= 0:
        return status
    if -status in (*_FORWARDED, signal.SIGPIPE):
        return 128 - status
    return report(f"crashed ({signal.strsignal(-status)})")
