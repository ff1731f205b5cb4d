"""The CPU that this process runs on."""

import functools
import itertools
import platform
from collections.abc import Sequence
from pathlib import Path

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native
from dlcomp.runtime.program import Program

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


def cpu_name() -> str:
    """Tells one design from another, though a virtual machine may call them all alike."""
    design = filter(None, (_first_cpu().get(x) for x in _MODEL_FIELDS if x != "cache size"))
    return f"{_first_cpu().get('model name', machine())} ({' '.join(design)})"


def identity() -> list[str]:
    """Equal on two hosts if `target="host"` means the same on both."""
    fields = (_first_cpu().get(name, "") for name in _MODEL_FIELDS + _FEATURE_FIELDS)
    # An emulator, or valgrind, hides some of the features that the file lists.
    usable = [x for name in _FEATURE_FIELDS for x in _first_cpu().get(name, "").split() if has(x)]
    return [platform.system(), machine(), *fields, *usable]


@functools.cache
def has(feature: str) -> bool:
    """`feature` is spelt as in `/proc/cpuinfo`."""
    return _native.cpu_has(feature)  # In a virtual machine, asking is slow.


def is_amd() -> bool:
    return _first_cpu().get("vendor_id") == "AuthenticAMD"


def supports(architecture: str, features: Sequence[str]) -> bool:
    return architecture == machine() and all(map(has, features))


def can_run(program: Program) -> bool:
    return supports(program.machine, program.features)


def refusal(programs: Sequence[Program]) -> DlcompError:
    """Says why none of `programs` can run here."""
    hint = "compile it for this machine's target too"
    lacking = [
        [feature for feature in program.features if not has(feature)]
        for program in programs
        if program.machine == machine()
    ]
    if not lacking:
        wanted = " and ".join(sorted({program.machine for program in programs}))
        cause = f"{wanted}, but this machine is {machine()}"
    else:
        fewest = min(lacking, key=len)
        cause = f"a CPU with {', '.join(sorted(fewest))}, which this one lacks"
    return DlcompError(f"the model was compiled for {cause}", hint)
