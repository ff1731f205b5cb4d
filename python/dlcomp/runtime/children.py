"""Python processes that serve this one over a connection."""

import signal
import sys
from collections.abc import Sequence

from dlcomp.runtime import _native


def serving_command(module: str, descriptor: int, path: Sequence[str]) -> list[str]:
    """Calls `serve(descriptor)` of `module`, which is imported from `path`."""
    # It would inherit the CPUs of the calling thread, which may be bound to one.
    code = f"import os; os.sched_setaffinity(0, {_native.process_cpus()});"
    code += f"import sys; sys.path[:] = sys.argv[2:]; from {module} import serve;"
    return [sys.executable, "-uc", f"{code} serve(int(sys.argv[1]))", str(descriptor), *path]


def cause_of(status: int) -> str | None:
    return signal.strsignal(-status) if status < 0 else f"exit status {status}"
