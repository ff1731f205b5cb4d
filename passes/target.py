"""A target is data: all that layouts, schedules and code generation know about a CPU."""

import platform
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from dlcomp.dialects.dtypes import DType, working_type
from dlcomp.errors import DlcompError

KIB = 1024


@dataclass(frozen=True)
class Target:
    machine: str
    llvm_cpu: str
    features: tuple[str, ...]
    """What the code may use, as `/proc/cpuinfo` spells it."""
    vector_bytes: int
    registers: int
    l1_bytes: int = 32 * KIB
    l2_bytes: int = 512 * KIB
    line_bytes: int = 64
    fma_units: int = 2
    fma_latency: int = 4
    load_units: int = 2
    l3_bytes_per_cycle: int = 12
    memory_bytes_per_cycle: int = 4
    """What one core can stream."""

    def lanes(self, dtype: DType) -> int:
        """Narrow types get as many lanes as float32, so that mixed kernels have one width."""
        return self.vector_bytes // max(working_type(dtype).itemsize, 4)


_V2 = ("cx16", "popcnt", "sse4_1", "sse4_2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

TARGETS = {
    "x86-64": Target("x86_64", "x86-64", (), vector_bytes=16, registers=16),
    "x86-64-v2": Target("x86_64", "x86-64-v2", _V2, vector_bytes=16, registers=16),
    "x86-64-v3": Target("x86_64", "x86-64-v3", _V3, vector_bytes=32, registers=16),
    "x86-64-v4": Target(
        "x86_64", "x86-64-v4", _V4, vector_bytes=64, registers=32, l2_bytes=1024 * KIB
    ),
    "aarch64": Target("aarch64", "generic", ("asimd",), vector_bytes=16, registers=32, fma_units=4),
}
"""For each machine, from the least to the most capable."""


def find_target(name: str) -> Target:
    if name == "host":
        return _host()
    if name not in TARGETS:
        raise DlcompError(f"unknown target '{name}'", hint=f"choose host, {', '.join(TARGETS)}")
    return TARGETS[name]


@cache
def _cpuinfo() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    return frozenset(path.read_text().split() if path.exists() else ["asimd"])


def runnable_targets() -> list[str]:
    """The names of the targets whose code this CPU can run."""
    machine = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())
    return [
        name
        for name, target in TARGETS.items()
        if target.machine == machine and _cpuinfo().issuperset(target.features)
    ]


@cache
def _host() -> Target:
    if not (names := runnable_targets()):
        raise DlcompError(f"this CPU ({platform.machine()}) is not supported")
    target = TARGETS[names[-1]]
    caches = _data_caches()
    if "AuthenticAMD" in _cpuinfo():  # One of its cores streams far more than one of a Xeon's.
        target = replace(target, l3_bytes_per_cycle=24, memory_bytes_per_cycle=5)
    return replace(
        target, l1_bytes=caches.get(1, target.l1_bytes), l2_bytes=caches.get(2, target.l2_bytes)
    )


def _data_caches() -> dict[int, int]:
    """Bytes by level, where Linux tells."""
    caches = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            level, kind, size = (
                (folder / x).read_text().strip() for x in ("level", "type", "size")
            )
            if kind != "Instruction" and (kibibytes := int(size.removesuffix("K"))):
                caches[int(level)] = kibibytes * KIB
        except (OSError, ValueError):
            continue
    return caches
