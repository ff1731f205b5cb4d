"""The `dlcomp-opt` command: `mlir-opt`, with dlcomp's dialects and passes.

The work is done in a child process, so that an abort inside MLIR still ends in a message.
"""

import faulthandler
import os
import signal
import sys

from dlcomp.cli import COMPILER_FAULT
from dlcomp.cli.opt.arguments import Arguments, parse_arguments
from dlcomp.runtime.children import Child, Crash, Report, collect_garbage_rarely

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    arguments, child = parse_arguments(sys.argv[1:]), Child(_work)
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(child.pid, received))
    try:
        status = child.call(arguments)
    except Crash as crash:
        if crash.signal in (*_FORWARDED, signal.SIGPIPE):
            sys.exit(128 + crash.signal)
        (activity,), status = child.last_report or ("starting",), COMPILER_FAULT
        fault = "failed" if crash.traceback else f"crashed ({crash.cause})"
        message = f"{crash.traceback}\nerror: dlcomp-opt {fault} while {activity}"
        print(message.lstrip(), file=sys.stderr)
    child.stop()  # Taking a large module apart would only cost time.
    sys.exit(status)


def _work(arguments: Arguments, announce: Report) -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    faulthandler.enable()
    collect_garbage_rarely()
    from dlcomp.cli.opt.tool import run  # MLIR is loaded by the child alone.

    return run(arguments, announce)
