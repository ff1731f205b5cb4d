"""What a compile depends on besides the model. Imports neither MLIR nor onnx."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dlcomp.frontend.custom_operators import Shipped
from dlcomp.frontend.specialization import Observations
from dlcomp.runtime.ort.overrides import Overrides

STAGES = ("dlgraph", "dltensor", "linalg", "memref", "llvm")
PRECISIONS = ("f32", "bf16")

Progress = Callable[[str, float], None]
"""Told the name of each step as it starts, and the share of the steps that are done."""


def silent(step: str, share_done: float) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Options:
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    target: str = "host"
    plugins: tuple[Path, ...] = ()
    """Python files, or folders of packages, that add ops, importers and passes."""
    winograd: bool = True
    precision: str = "f32"
    blas: str | None = None
    """The CBLAS library for contractions, as the system's loader knows it."""
    operators: tuple[Shipped, ...] = ()
    observations: Observations = ()
    """What a call has shown of the inputs, for a model that cannot be compiled without."""
    tuning: str | None = None
    """JSON: what a log has chosen for each kernel and op, by key."""
    superopt: float = 0
    """The seconds that the superoptimizer may search for."""
    fast_math: bool = False
    overrides: Overrides = field(default_factory=Overrides)
    state: dict[str, str] = field(default_factory=dict)
    """For each input that is updated in place, the output that replaces it."""
    accelerator: str | None = None
    """The target of a plugin's back end. `target` is then the CPU that does the rest."""
