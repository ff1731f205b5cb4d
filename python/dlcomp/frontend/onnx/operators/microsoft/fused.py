"""Convolutions and matmuls together with an activation, as ONNX Runtime's optimizer saves them."""

from collections.abc import Callable

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import activations, arrays
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators import experimental
from dlcomp.frontend.onnx.operators.layers import convolution
from dlcomp.frontend.onnx.operators.layers.convolution import ConvAttributes
from dlcomp.frontend.onnx.operators.math import matmul
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import Floats, importer

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], list[str]]] = {
    "": (lambda x: x, []),
    "Relu": (activations.relu, []),
    "Tanh": (build.tanh, []),
    "Sigmoid": (activations.sigmoid, []),
    "Softplus": (activations.softplus, []),
    "Softsign": (activations.softsign, []),
    "HardSwish": (activations.hard_swish, []),
    "Elu": (activations.elu, ["alpha"]),
    "LeakyRelu": (activations.leaky_relu, ["alpha"]),
    "ThresholdedRelu": (activations.thresholded_relu, ["alpha"]),
    "Selu": (activations.selu, ["alpha", "gamma"]),
    "HardSigmoid": (activations.hard_sigmoid, ["alpha", "beta"]),
    "ScaledTanh": (experimental.scaled_tanh, ["alpha", "beta"]),
    "ParametricSoftplus": (experimental.parametric_softplus, ["alpha", "beta"]),
    "Clip": (arrays.clamp, ["lowest", "highest"]),
}
"""Each one's function, and the names of its parameters."""


def _activate(x: Tensor, name: str, parameters: Floats) -> Tensor:
    require(name in _ACTIVATIONS, f"the activation '{name}' is not supported")
    function, names = _ACTIVATIONS[name]
    require(len(parameters) == len(names), f"the activation '{name}' has {len(names)} parameters")
    return function(x, **dict(zip(names, parameters)))


@importer("FusedConv", domain=DOMAIN)
@in_working_type
def fused_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    window: ConvAttributes,
) -> Tensor:
    y = convolution.conv(x, w, b, window=window)
    if addend is not None:
        y += arrays.expect_shape(addend, "Z", *y.shape)
    return _activate(y, activation, activation_params)


@importer("FusedGemm", domain=DOMAIN)
@in_working_type
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    form: matmul.MatMulAttributes,
    beta: float = 1.0,
) -> Tensor:
    y = matmul.gemm(a, b, c, form=form, beta=beta)
    given = activation_alpha, activation_beta, activation_gamma
    return _activate(y, activation, tuple(value for value in given if value is not None))
