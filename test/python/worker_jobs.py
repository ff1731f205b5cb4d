"""Jobs for test_worker.py, in a module that a worker can import quickly."""

import os
import re
import sys
import weakref

from dlcomp import DlcompError


def identify(progress):
    return os.getpid()


def count_cpus(progress):
    return len(os.sched_getaffinity(0))


def surroundings(progress):
    return os.path.realpath("."), os.environ.get("CC")


_cycles = weakref.WeakSet()


class Cycle:
    def __init__(self):
        self.itself = self
        _cycles.add(self)


def leave_a_cycle(progress):
    """Gives the number of those that earlier jobs left."""
    count = len(_cycles)
    Cycle()
    return count


def refuse(progress):
    raise DlcompError("no such operator", "use another")


def divide(progress):
    progress("folding", 0.5)
    return 1 / 0


def abort(progress):
    progress("fusing", 0.5)
    print("assertion failed", file=sys.stderr)
    os.abort()


def hang(progress):
    """Reports its process id as a step, then holds the GIL for ever."""
    progress(str(os.getpid()), 0.5)
    re.match("(a+)+b", "a" * 100)
