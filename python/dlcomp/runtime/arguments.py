"""Checks the arguments of loading and running, other than the inputs."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from dlcomp.errors import DlcompError, RunTimeout
from dlcomp.runtime import _native
from dlcomp.runtime.inputs import Array, format_names, format_shape

Watch = Callable[[], None]
"""Called now and then during a long run. It raises to stop the run."""


def integer_within(value: object, lowest: int, highest: int) -> int | None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        return None
    return int(value) if lowest <= int(value) <= highest else None


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise DlcompError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_threads(threads: object) -> int | None:
    if threads is None:
        return None
    if (count := integer_within(threads, 1, _native.MAX_THREADS)) is None:
        raise DlcompError(
            f"threads must be an integer from 1 to {_native.MAX_THREADS}, not {threads!r}"
        )
    return count


def default_threads() -> int:
    return min(_native.available_cpus(), _native.MAX_THREADS)


def check_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DlcompError(f"a path must be a string or a Path, not {type(path).__name__}")
    return Path(os.fsdecode(path))


def watch_the_clock(timeout: object) -> Watch:
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) >= 0:
        raise DlcompError(f"timeout must be a number of seconds, not {timeout!r}")
    deadline = time.monotonic() + float(timeout)

    def watch() -> None:
        if time.monotonic() > deadline:
            raise RunTimeout(f"the model was still running after the timeout of {timeout} s")

    return watch


def check_output_name(name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise DlcompError(f"the model has no output {name!r}; it gives {format_names(names)}")


def check_destinations(out: object, names: Sequence[str]) -> Mapping[str, Array]:
    if not isinstance(out, Mapping):
        raise DlcompError(f"out must map output names to arrays, not be {type(out).__name__}")
    for name, array in out.items():
        check_output_name(name, names)
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise DlcompError(f"out[{name!r}] must be a writable NumPy array")
    return out


def deliver(results: Mapping[str, object], out: Mapping[str, Array]) -> None:
    """Writes to every array of `out`, or to none."""
    for name, array in out.items():
        if not isinstance(result := results[name], np.ndarray):
            raise DlcompError(
                f"output {name!r} is not a tensor on the host, so it cannot be in out"
            )
        if (result.dtype, result.shape) != (array.dtype, array.shape):
            raise DlcompError(
                f"output {name!r} is {result.dtype} of shape {format_shape(result.shape)}, "
                f"but out[{name!r}] is {array.dtype} of shape {format_shape(array.shape)}"
            )
    for name, array in out.items():
        array[...] = results[name]


def check_duration(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise DlcompError(f"{name} must be a number that is 0 or more, not {value!r}")
    return float(value)
