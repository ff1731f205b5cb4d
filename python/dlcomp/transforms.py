"""`jit` and `grad` as `dlcomp` exports them: with the operators of their arrays in place."""

import dlcomp.ops  # noqa: F401
from dlcomp.frontend.tracing.gradients import Retraced, grad, value_and_grad
from dlcomp.frontend.tracing.jit import Jitted, jit

__all__ = ["grad", "jit", "value_and_grad"]

Jitted.__module__ = Retraced.__module__ = __name__  # So that unpickling one imports this too.
