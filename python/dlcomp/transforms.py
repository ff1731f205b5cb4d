"""`jit` and `grad` as `dlcomp` exports them: with the operators of their arrays in place."""

import dlcomp.ops  # noqa: F401
from dlcomp.frontend.tracing.gradients import grad, value_and_grad
from dlcomp.frontend.tracing.jit import jit

__all__ = ["grad", "jit", "value_and_grad"]
