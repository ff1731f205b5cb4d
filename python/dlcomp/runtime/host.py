"""The CPU that this process runs on."""

import functools
import itertools
import platform
from collections.abc import Iterable
from pathlib import Path

from dlcomp.errors import DlcompError

_FEATURE_FIELDS = ("flags", "Features")
_MODEL_FIELDS = ("vendor_id", "cpu family", "model", "cache size", "CPU implementer", "CPU part")


@functools.cache
def _first_cpu() -> dict[str, str]:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            fields = [line.partition(":") for line in itertools.takewhile(str.strip, lines)]
    except OSError:
        return {}
    return {name.strip(): value.strip() for name, _, value in fields}


def machine() -> str:
    return platform.machine().replace("arm64", "aarch64")


def identity() -> list[str]:
    """Equal on two hosts if `target="host"` means the same on both."""
    fields = (_first_cpu().get(name, "") for name in _MODEL_FIELDS + _FEATURE_FIELDS)
    return [platform.system(), machine(), *fields]


def require(wanted_machine: str, features: Iterable[str]) -> None:
    """Refuses code that would stop the process with an illegal instruction."""
    hint = 'compile it with target="host"'
    if wanted_machine != machine():
        raise DlcompError(
            f"the model was compiled for {wanted_machine}, but this machine is {machine()}", hint
        )
    present = {flag for name in _FEATURE_FIELDS for flag in _first_cpu().get(name, "").split()}
    if present and (missing := sorted(set(features) - present)):
        raise DlcompError(
            f"the model was compiled for a CPU with {', '.join(missing)}, which this one lacks",
            hint,
        )
