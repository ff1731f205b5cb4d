"""What schedules and code generation know about each kind of GPU. Imports neither MLIR nor onnx."""

from dataclasses import dataclass

from dlcomp.runtime.program import EMULATOR


@dataclass(frozen=True)
class Gpu:
    multiprocessors: int
    """Of a typical device: a T4, an A100 or an H100."""
    all_shared_bytes: int
    """Of one of those."""
    shared_bytes: int = 99 * 1024
    """That one block may have, on all devices that run the code."""
    has_mma: bool = True
    """With it come `ldmatrix` and `cp.async`."""
    has_wgmma: bool = False


GPUS = {
    "sm_75": Gpu(40, 64 * 1024, shared_bytes=64 * 1024, has_mma=False),
    "sm_80": Gpu(108, 164 * 1024),
    "sm_90": Gpu(132, 228 * 1024),
    "sm_90a": Gpu(132, 228 * 1024, shared_bytes=227 * 1024, has_wgmma=True),
}
CUDA_TARGETS = tuple(f"cuda:{chip}" for chip in GPUS)
EMULATED_TARGETS = (EMULATOR, *(f"{EMULATOR}:{chip}" for chip in GPUS))


def gpu_of(target: str | None) -> Gpu:
    """The emulator runs an A100's kernels unless it names a chip."""
    return GPUS[(target or "").partition(":")[2] or "sm_80"]
