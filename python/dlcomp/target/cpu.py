"""A target is data: all that layouts, schedules and code generation know about a CPU."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from dlcomp.dialects.core import DType
from dlcomp.dialects.core.dtypes import working_type
from dlcomp.runtime import host
from dlcomp.target import instruction_sets
from dlcomp.target.microkernels import LANE_BYTES, MICROKERNELS, MicroKernel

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
    loads_per_cycle: float = 1.6
    """Of vectors and broadcasts, beside the arithmetic."""
    widens_for_free: bool = False
    """Whether half floats are converted by other units than those that multiply."""
    l3_bytes_per_cycle: int = 12
    memory_bytes_per_cycle: int = 4
    """What one core can stream."""
    streams: int = 4
    """In how many places to read memory at once. With 1, software fetches ahead instead."""
    followed_streams: int = 0
    """In how many places a tile may read its rows, with the hardware fetching ahead. 0 is any."""
    device: str | None = None
    """The name of a GPU's target. The rest is then of the CPU that launches its kernels."""

    @property
    def l3_bytes(self) -> int:
        """What a model can count on, since other cores and other tenants share that cache."""
        return 32 * self.l2_bytes

    @property
    def has_float16(self) -> bool:
        """Whether an instruction converts it."""
        return "f16c" in self.features or self.machine == "aarch64"

    @property
    def has_cheap_masks(self) -> bool:
        """Some CPUs with AVX2 take 40 cycles for a masked store, and SSE and NEON have none."""
        return "avx512f" in self.features

    def lanes(self, dtype: DType) -> int:
        """Narrow types get as many lanes as float32, so that mixed kernels have one width."""
        return self.vector_bytes // max(working_type(dtype).itemsize, LANE_BYTES)

    @property
    def llvm_features(self) -> list[str]:
        return [*dict.fromkeys(x.llvm_feature for x in self.microkernels if x.llvm_feature)]

    @property
    def microkernels(self) -> list[MicroKernel]:
        """The best first."""
        own = (
            x
            for x in MICROKERNELS
            if instruction_sets.LEVELS[x.level][0] == self.machine and not self.device
        )
        return [x for x in own if x.feature in (None, *self.features)]

    def microkernel_for(self, weights: DType | str) -> MicroKernel | None:
        return next((x for x in self.microkernels if x.takes(str(weights))), None)


def _level(name: str, llvm_cpu: str | None = None, **figures: Any) -> Target:
    machine, features = instruction_sets.needs_of(name)
    return Target(machine, llvm_cpu or name, features, **figures)


TARGETS = {
    "x86-64": _level("x86-64", vector_bytes=16, registers=16),
    "x86-64-v2": _level("x86-64-v2", vector_bytes=16, registers=16),
    "x86-64-v3": _level("x86-64-v3", vector_bytes=32, registers=16, followed_streams=8),
    "x86-64-v4": _level(
        "x86-64-v4",
        vector_bytes=64,
        registers=32,
        l2_bytes=1024 * KIB,
        loads_per_cycle=0.95,  # Ice Lake's.
        streams=1,
    ),
    "aarch64": _level("aarch64", "generic", vector_bytes=16, registers=32, fma_units=4),
}


def find_target(name: str) -> Target:
    if name == "host":
        return _host()
    return replace(
        TARGETS[instruction_sets.level_and_extensions(name)[0]],
        features=instruction_sets.needs_of(name)[1],
        device=instruction_sets.resolved(name) if instruction_sets.is_gpu(name) else None,
    )


def _on_amd(target: Target) -> Target:
    """One of its cores moves far more data than one of a Xeon's."""
    return replace(
        target,
        loads_per_cycle=Target.loads_per_cycle,
        widens_for_free=True,
        l3_bytes_per_cycle=24,
        memory_bytes_per_cycle=5,
    )


@cache
def _host() -> Target:
    target = find_target(instruction_sets.plain_name("host"))
    caches = _data_caches()
    if host.is_amd():
        target = _on_amd(target)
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
