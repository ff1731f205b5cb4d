"""The clock of the search's budgets. For tests it counts work, which is the same on any machine."""

import os
import time

PROPOSAL, SOLVER_POLL = 2.0**-21, 2.0**-17
"""The seconds that each counts as."""
_counted = 0.0


def counts_work() -> bool:
    return bool(os.environ.get("DLCOMP_SUPEROPT_COUNTS_WORK"))


def now() -> float:
    return _counted if counts_work() else time.monotonic()


def spend(seconds: float) -> float:
    """Gives all that has been counted."""
    global _counted
    _counted += seconds
    return _counted
