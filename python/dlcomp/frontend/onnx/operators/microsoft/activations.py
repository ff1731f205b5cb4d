"""The Gelu family."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import activations
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import importer

importer("Gelu", domain=DOMAIN)(activations.gelu)


@importer("BiasGelu", domain=DOMAIN)
@in_working_type
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return activations.gelu(x + build.broadcast(bias, x.shape))


@importer("FastGelu", domain=DOMAIN)
@in_working_type
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    x = x if bias is None else x + build.broadcast(bias, x.shape)
    return activations.gelu(x, approximate="tanh")


@importer("QuickGelu", domain=DOMAIN)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return activations.swish(x, alpha=alpha)
