"""A target is data: all that layouts, schedules and code generation know about a CPU."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from dlcomp.dialects.dtypes import BFLOAT16, DType, working_type
from dlcomp.errors import DlcompError
from dlcomp.runtime import host

KIB = 1024
WORD_BYTES = 4


@dataclass(frozen=True)
class Dot:
    """An instruction that adds the products of the narrow elements of two words to each lane."""

    name: str
    data: DType
    weights: DType
    spare_registers: int = 0
    """What it needs beside its operands."""

    @property
    def group(self) -> int:
        return WORD_BYTES // self.data.itemsize


_UNSIGNED, _SIGNED = np.dtype(np.uint8), np.dtype(np.int8)
DOTS = {
    dot.name: dot
    for dot in (
        Dot("pmaddwd", _UNSIGNED, _SIGNED, spare_registers=5),
        Dot("vpdpbusd", _UNSIGNED, _SIGNED),
        Dot("sdot", _SIGNED, _SIGNED),
        Dot("vdpbf16ps", BFLOAT16, BFLOAT16),
    )
}
_EXTENSIONS = {
    "avx_vnni": ("avxvnni", "vpdpbusd"),
    "avx512_vnni": ("avx512vnni", "vpdpbusd"),
    "avx512_bf16": ("avx512bf16", "vdpbf16ps"),
    "asimddp": ("dotprod", "sdot"),
}
"""For a feature that no level promises: LLVM's name for it, and the instruction that it brings."""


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
    streams: int = 4
    """In how many places to read memory at once. With 1, software fetches ahead instead."""

    def lanes(self, dtype: DType) -> int:
        """Narrow types get as many lanes as float32, so that mixed kernels have one width."""
        return self.vector_bytes // max(working_type(dtype).itemsize, WORD_BYTES)

    @property
    def llvm_features(self) -> list[str]:
        return [_EXTENSIONS[x][0] for x in self.features if x in _EXTENSIONS]

    @property
    def dots(self) -> list[Dot]:
        """The best first."""
        names = [_EXTENSIONS[x][1] for x in self.features if x in _EXTENSIONS]
        return [DOTS[name] for name in names + ["pmaddwd"] * (self.machine == "x86_64")]

    def dot_of(self, weights: DType) -> Dot | None:
        return next((dot for dot in self.dots if dot.weights == weights), None)


_V2 = ("cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

TARGETS = {
    "x86-64": Target("x86_64", "x86-64", (), vector_bytes=16, registers=16),
    "x86-64-v2": Target("x86_64", "x86-64-v2", _V2, vector_bytes=16, registers=16),
    "x86-64-v3": Target("x86_64", "x86-64-v3", _V3, vector_bytes=32, registers=16),
    "x86-64-v4": Target(
        "x86_64", "x86-64-v4", _V4, vector_bytes=64, registers=32, l2_bytes=1024 * KIB, streams=1
    ),
    "aarch64": Target("aarch64", "generic", ("asimd",), vector_bytes=16, registers=32, fma_units=4),
}
"""For each machine, from the least to the most capable."""
_EXTENSIONS_OF = {
    "x86-64-v3": ("avx_vnni",),
    "x86-64-v4": ("avx512_vnni", "avx512_bf16"),
    "aarch64": ("asimddp",),
}


def find_target(name: str) -> Target:
    """`name` is "host", or a level with any extensions, as in "x86-64-v4+avx512_vnni"."""
    if name == "host":
        return _host()
    level, *extensions = name.split("+")
    if level not in TARGETS:
        raise DlcompError(f"unknown target '{name}'", hint=f"choose host, {', '.join(TARGETS)}")
    known = _EXTENSIONS_OF.get(level, ())
    if unknown := [x for x in extensions if x not in known]:
        hint = f"its extensions: {', '.join(known) or 'none'}"
        raise DlcompError(f"the target {level} has no extension '{unknown[0]}'", hint)
    return replace(TARGETS[level], features=(*TARGETS[level].features, *extensions))


def runnable_targets() -> list[str]:
    """The names of the targets whose code this CPU can run."""
    return [
        name
        for name, target in TARGETS.items()
        if target.machine == host.machine() and all(map(host.has, target.features))
    ]


@cache
def _host() -> Target:
    if not (names := runnable_targets()):
        raise DlcompError(f"this CPU ({host.machine()}) is not supported")
    extensions = [x for x in _EXTENSIONS_OF.get(names[-1], ()) if host.has(x)]
    target = find_target("+".join([names[-1], *extensions]))
    caches = _data_caches()
    if host.is_amd():  # One of its cores streams far more than one of a Xeon's.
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
