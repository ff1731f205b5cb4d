"""`jit`, `grad` and their like as `dlcomp` exports them, with their arrays' operators in place."""

import dlcomp.ops  # noqa: F401
from dlcomp.frontend.tracing.batches import vmap
from dlcomp.frontend.tracing.custom_gradients import checkpoint, custom_vjp
from dlcomp.frontend.tracing.gradients import grad, value_and_grad
from dlcomp.frontend.tracing.jacobians import jacobian, jvp, vjp
from dlcomp.frontend.tracing.jit import Jitted, Retraced, jit

__all__ = [
    "checkpoint",
    "custom_vjp",
    "grad",
    "jacobian",
    "jit",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]

Jitted.__module__ = Retraced.__module__ = __name__  # So that unpickling one imports this too.
