"""The names of targets, and the CPU features of each. Imports neither MLIR nor onnx."""

from dlcomp.errors import DlcompError
from dlcomp.runtime import host
from dlcomp.target.gpus import CUDA_TARGETS, EMULATED_TARGETS
from dlcomp.target.microkernels import extensions_of

_V2 = ("cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

LEVELS = {
    "x86-64": ("x86_64", ()),
    "x86-64-v2": ("x86_64", _V2),
    "x86-64-v3": ("x86_64", _V3),
    "x86-64-v4": ("x86_64", _V4),
    "aarch64": ("aarch64", ("asimd",)),
}
"""The machine and the features. For each machine, from the least to the most capable."""


def resolved(name: str) -> str:
    """For "cuda", the best that the present device can run."""
    if name != "cuda":
        return name
    from dlcomp.runtime.cuda import system_driver

    driver = system_driver()
    if not (able := [*filter(driver.can_run, CUDA_TARGETS)]):
        raise DlcompError(
            f"the device is sm_{driver.capability}, and the oldest target is {CUDA_TARGETS[0]}"
        )
    return able[-1]


def is_gpu(name: str) -> bool:
    return name in ("cuda", *CUDA_TARGETS, *EMULATED_TARGETS)


def level_and_extensions(name: str) -> tuple[str, list[str]]:
    """`name` is "host", or a level with any extensions, as in "x86-64-v4+avx512_vnni".

    For a GPU, they are those of the host's code.
    """
    if is_gpu(name):
        return runnable_targets()[-1 if name in EMULATED_TARGETS else 0], []
    if name == "host":
        if not (levels := runnable_targets()):
            raise DlcompError(f"this CPU ({host.machine()}) is not supported")
        return levels[-1], [x for x in extensions_of(levels[-1]) if host.has(x)]
    level, *extensions = name.split("+")
    if level not in LEVELS:
        names = "host", *LEVELS, "cuda", *CUDA_TARGETS, *EMULATED_TARGETS
        raise DlcompError(f"unknown target '{name}'", hint=f"choose {', '.join(names)}")
    known = extensions_of(level)
    if unknown := [x for x in extensions if x not in known]:
        hint = f"its extensions: {', '.join(known) or 'none'}"
        raise DlcompError(f"the target {level} has no extension '{unknown[0]}'", hint)
    return level, extensions


def plain_name(name: str) -> str:
    """One spelling for each instruction set, which is not "host"."""
    level, extensions = level_and_extensions(name)
    return resolved(name) if is_gpu(name) else "+".join([level, *sorted(set(extensions))])


def needs_of(name: str) -> tuple[str, tuple[str, ...]]:
    """The machine and the features."""
    level, extensions = level_and_extensions(name)
    machine, features = LEVELS[level]
    return machine, (*features, *extensions)


def runnable_targets() -> list[str]:
    """The levels whose code this CPU can run."""
    return [
        name
        for name, (machine, features) in LEVELS.items()
        if machine == host.machine() and all(map(host.has, features))
    ]
