"""Locks that `fork` cannot leave held by a thread which the child does not have."""

import os
import threading
from contextlib import AbstractContextManager


class ProcessLock:
    """For long work that a child can start anew: `with lock():` takes this process's own lock."""

    def __init__(self) -> None:
        self._by_process: dict[int, AbstractContextManager[object]] = {}

    def __call__(self) -> AbstractContextManager[object]:
        return self._by_process.setdefault(os.getpid(), threading.RLock())


def fork_guard() -> AbstractContextManager[object]:
    """For short work that a child must not find half done: a lock that `fork` waits for."""
    lock = threading.RLock()
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release)
    os.register_at_fork(after_in_child=lock.release)
    return lock


no_fork = fork_guard()
"""Held while a module is imported late, or a pipe to a new process has both its ends here."""
