"""Keeps a module alive while there are handles into it, which the bindings do not.

Each handle holds the context, though. So a module with a context of its own can go once nothing
else refers to either. The context cannot simply own it: the collector would not see that cycle.
"""

import gc
import sys
import threading

from mlir import ir

_OLDEST_GENERATION = 2
_kept: dict[int, ir.Module] = {}
_lock = threading.Lock()


def keep_while_in_use(module: ir.Module) -> ir.Module:
    """`module` must be the only one in its context."""
    _release_unused()
    if _after_collection not in gc.callbacks:
        gc.callbacks.append(_after_collection)
    _kept[id(module)] = module
    return module


def _release_unused() -> None:
    if not _lock.acquire(blocking=False):  # A collection may start in the middle of this.
        return
    try:
        for key in list(_kept):
            # One reference is the table's or the module's, and one is the argument's.
            if sys.getrefcount(_kept[key]) == sys.getrefcount(_kept[key].context) == 2:
                del _kept[key]
    finally:
        _lock.release()


def _after_collection(phase: str, info: dict[str, int]) -> None:
    if phase == "stop" and info["generation"] == _OLDEST_GENERATION:
        _release_unused()
