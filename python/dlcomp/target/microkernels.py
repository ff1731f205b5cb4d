"""The micro-kernels for narrow operands, by type and CPU feature. Imports neither MLIR nor onnx.

A micro-kernel is a register tile whose accumulators one instruction updates. That of float32 and
float64 is the multiply-add, which needs no entry. Each entry here is a dot instruction: in every
32-bit lane, it adds the products of as many pairs along K as the lane holds elements of the data.
"""

from dataclasses import dataclass

LANE_BYTES = 4
REDUCED_INT8, REDUCED_RANGE = "reduced int8", 64
"""Weights of at most this magnitude, as quantizers give on request for CPUs without VNNI. Two
products of them with bytes add up within 16 bits."""
_NARROWER = {"int8": (REDUCED_INT8,), "int16": ("int8", REDUCED_INT8)}


@dataclass(frozen=True)
class MicroKernel:
    name: str
    """As a schedule's `dot` step has it."""
    data: str
    weights: str
    """The element types of the two operands."""
    intrinsic: str | None
    """LLVM's, with `{bits}` for the vector's width. None if `codegen/dots.py` has a sequence."""
    level: str
    """The target that `feature` extends. Without a feature, all targets of its machine have it."""
    feature: str | None = None
    """As `/proc/cpuinfo` spells it, and `runtime/cpu.c` detects it."""
    llvm_feature: str | None = None
    """None if the feature only comes with a higher level."""
    spare_registers: int = 0
    """What it needs beside its operands."""

    def takes(self, weights: str | None) -> bool:
        return weights == self.weights or weights in _NARROWER.get(self.weights, ())


_VNNI = "vpdpbusd", "uint8", "int8", "x86.avx512.vpdpbusd.{bits}"
_BF16 = "vdpbf16ps", "bfloat16", "bfloat16", "x86.avx512bf16.dpbf16ps.{bits}"

MICROKERNELS = [
    MicroKernel(*_VNNI, "x86-64-v3", "avx_vnni", "avxvnni"),
    MicroKernel(*_VNNI, "x86-64-v4", "avx512_vnni", "avx512vnni"),
    MicroKernel(*_BF16, "x86-64-v4", "avx512_bf16", "avx512bf16"),
    MicroKernel("sdot", "int8", "int8", "aarch64.neon.sdot", "aarch64", "asimddp", "dotprod"),
    MicroKernel("pmaddubsw", "uint8", REDUCED_INT8, None, "x86-64", "ssse3", spare_registers=2),
    MicroKernel("pmaddwd", "int16", "int16", None, "x86-64", spare_registers=1),
]
"""The best first."""


def microkernel_named(name: str) -> MicroKernel | None:
    return next((x for x in MICROKERNELS if x.name == name), None)


def extensions_of(level: str) -> list[str]:
    own = (x for x in MICROKERNELS if x.llvm_feature and x.level == level)
    return [*dict.fromkeys(x.feature for x in own if x.feature)]
