"""Schedules for scripts, whose loops may nest and depend on each other in any way.

A script is read as statements, each with the set of its iterations and the elements that these
touch. Steps change only when an iteration runs, and each is checked against the dependences.
"""

import importlib.util

from dlcomp.errors import DlcompError

if importlib.util.find_spec("islpy") is None:
    raise DlcompError(
        "a script with a schedule, or with a loop such as `parallel`, needs the package islpy",
        "pip install 'dlcomp[script]'",
    )
