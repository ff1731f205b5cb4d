"""Activation functions, softmax, and the losses that follow it."""

from collections.abc import Callable
from functools import partial

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import activations, losses
from dlcomp.frontend.nn.arrays import indices_along, merge_from
from dlcomp.frontend.nn.reductions import first_extreme
from dlcomp.frontend.onnx.registry import importer

importer("Relu", since=6)(activations.relu)
importer("LeakyRelu", since=6)(activations.leaky_relu)
importer("PRelu", since=7)(activations.prelu)
importer("ThresholdedRelu")(activations.thresholded_relu)
importer("Elu", since=6)(activations.elu)
importer("Celu", since=12)(activations.celu)
importer("Selu", since=6)(activations.selu)
importer("Sigmoid", since=6)(activations.sigmoid)
importer("HardSigmoid", since=6)(activations.hard_sigmoid)
importer("Swish", since=24)(activations.swish)
importer("HardSwish", since=14)(activations.hard_swish)
importer("Softplus")(activations.softplus)
importer("Softsign")(activations.softsign)
importer("Mish", since=18)(activations.mish)
importer("Gelu", since=20)(activations.gelu)
importer("Shrink", since=9)(activations.shrink)
importer("Softmax", since=13)(activations.softmax)
importer("LogSoftmax", since=13)(activations.log_softmax)
importer("NegativeLogLikelihoodLoss", since=12)(losses.negative_log_likelihood_loss)
importer("SoftmaxCrossEntropyLoss", since=12)(losses.softmax_cross_entropy_loss)


@importer("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    axis = build.axis_index(axis, x.rank)
    return build.cast(
        build.equal(indices_along(x.shape, axis), first_extreme(x, "max", axis)), x.dtype
    )


def _over_trailing_axes(function: Callable[..., Tensor], x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, `axis` and all axes after it count as one."""
    rows = merge_from(x, axis if axis == x.rank else build.axis_index(axis, x.rank))
    return build.reshape(function(rows), x.shape)


importer("Softmax", since=1)(partial(_over_trailing_axes, activations.softmax))
importer("LogSoftmax", since=1)(partial(_over_trailing_axes, activations.log_softmax))
importer("Hardmax", since=1)(partial(_over_trailing_axes, hardmax))
