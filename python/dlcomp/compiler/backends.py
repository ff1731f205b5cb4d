"""The back ends: all in which compiling for one kind of device differs from another.

A cache hit reads this, so it imports MLIR only to generate code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, get_args

from dlcomp.compiler.options import Options
from dlcomp.compiler.plugins import load_plugin
from dlcomp.errors import DlcompError
from dlcomp.runtime.program import EMULATOR, DeviceCode
from dlcomp.target.gpus import CUDA_TARGETS, EMULATED_TARGETS
from dlcomp.target.instruction_sets import LEVELS

if TYPE_CHECKING:
    from mlir import ir

    from dlcomp.target.cpu import Target

Feature = Literal[
    "blas",
    "superopt",
    "tuning",
    "bisection",
    "a C library",
    "multiversioning",
    "recompile",
    "units",
]
"""With "units", kernels are compiled apart and in parallel."""


@dataclass(frozen=True)
class Backend:
    targets: Sequence[str]
    features: Sequence[Feature] = ()
    passes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What takes the place of a pass in `stages.PIPELINES`."""
    device_code: Callable[[ir.Module, Target], DeviceCode | None] = lambda *_: None
    """Moves the kernels out of a lowered module, whose rest is for the host, and compiles them.

    The result names its target, by which the runtime picks a loader without the compiler.
    """
    loader: str | None = None
    """Of a plugin's device, as "package.module:function". It runs what `offload` is given."""


def _ptx(module: ir.Module, target: Target) -> DeviceCode:
    from dlcomp.lowering.gpu import device_module, ptx

    (code, kernels), name = device_module.take_out(module), str(target.device)
    return DeviceCode(
        name, ptx.to_ptx(code, name.partition(":")[2]), [*kernels], [*kernels.values()]
    )


def _emulated(module: ir.Module, target: Target) -> DeviceCode:
    from dlcomp.lowering.gpu import device_module
    from dlcomp.lowering.gpu.emulation.conversion import to_library

    code, kernels = device_module.take_out(module)
    return DeviceCode(EMULATOR, to_library(code, target), [*kernels])


def _gpu_passes(last: str) -> dict[str, list[str]]:
    launching = ["map-to-grid", "place-barriers", "outline-launches"]
    return {
        "use-winograd": [],
        "use-img2col": [],
        "band-pointwise": [],
        "pack-late": [],
        "separate-pooling": [],
        "split-atrous-convolutions": [],
        "choose-schedules": ["choose-gpu-schedules"],
        "apply-schedules": ["apply-gpu-schedules"],
        "expand-scripts": [],
        "approximate-libm": [],
        "expand-half-conversions": [],
        "call-cblas": ["call-cublas"],
        "convert-to-runtime": [*launching, "convert-to-runtime", "call-device-runtime", last],
    }


CPU = Backend(("host", *LEVELS), get_args(Feature))
CUDA = Backend(("cuda", *CUDA_TARGETS), ["blas"], _gpu_passes("convert-to-nvvm"), _ptx)
BACKENDS = [CPU, CUDA, Backend(EMULATED_TARGETS, ["blas"], _gpu_passes("emulate-gpu"), _emulated)]


def backend_of(target: str) -> Backend:
    """An unknown name is left for `find_target` to refuse."""
    return next((backend for backend in BACKENDS if target in backend.targets), CPU)


def is_built_in(target: str) -> bool:
    return any(target.partition("+")[0] in backend.targets for backend in BACKENDS)


def backend_for(options: Options) -> Backend:
    """The plugins must be loaded."""
    if options.accelerator is None:
        return backend_of(options.target)
    makers = (getattr(load_plugin(path), "backend", None) for path in options.plugins)
    offered: list[Backend] = [make() for make in makers if callable(make)]
    for backend in (x for x in offered if options.accelerator in x.targets):
        return replace(backend, features=["units", *backend.features])
    names = ", ".join(name for backend in (*BACKENDS, *offered) for name in backend.targets)
    raise DlcompError(f"unknown target '{options.accelerator}'", f"choose {names}")


def require_feature(target: str, feature: Feature) -> None:
    if feature not in backend_of(target).features:
        raise DlcompError(f"{feature} is for a CPU, and not for {target}")
