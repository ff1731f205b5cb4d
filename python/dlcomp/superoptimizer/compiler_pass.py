"""The superoptimizer as a pass."""

import sys

from mlir import ir

from dlcomp.dialects.core import functions
from dlcomp.passes.infra.registry import register_pass
from dlcomp.superoptimizer.results import Effort


@register_pass("superoptimize")
def superoptimize(
    root: ir.Operation,
    *,
    seconds: float = 10.0,
    seed: int = 0,
    target: str = "host",
    remarks: bool = False,
) -> None:
    """Replaces the straight-line integer code of kernels by faster code that is proved equal."""
    from dlcomp.superoptimizer import driver  # It needs a solver.

    subjects = functions.kernels(root) or functions.definitions(root)
    findings = driver.superoptimize(subjects, Effort(seconds, seed, target), must_gain=True)
    for line in str(findings).splitlines() if remarks else ():
        print(f"remark: {line}", file=sys.stderr)
