"""Mixtures of experts. A loop over the experts gives each just the tokens that chose it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, UINT8
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.narrow_operands import Decode
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import activations, arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.conversion import unpack_bits
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import AttributeGroup, importer

Projection = Callable[[Tensor, Size], Tensor]
"""Multiplies rows by the weights of the expert of that number."""
Bits = Literal[0, 2, 4, 8]
"""0 stands for `expert_weight_bits`."""


@dataclass(frozen=True, kw_only=True)
class ExpertAttributes(AttributeGroup):
    k: int = 1
    activation_type: Literal["relu", "gelu", "silu", "swiglu", "identity"] = "relu"
    activation_alpha: float = 1.0
    activation_beta: float = 0.0
    swiglu_fusion: Literal[0, 1, 2] = 0
    swiglu_limit: float = math.inf
    normalize_routing_weights: bool = False
    use_sparse_mixer: Literal[0] = 0
    swiglu_limit_after_activation: Literal[0] = 0

    def activate(self, x: Tensor) -> Tensor:
        match self.activation_type:
            case "relu":
                return activations.relu(x)
            case "gelu":
                return activations.gelu(x, approximate="tanh")
            case "silu":
                return activations.swish(x)
            case "identity":
                return x
        require(self.swiglu_fusion != 0, "swiglu needs its two projections fused")
        half = exact_quotient(x.shape[1], 2, "the features of fc1")
        starts, step = ((0, 1), 2) if self.swiglu_fusion == 1 else ((0, half), 1)
        gate, linear = (build.narrow(x, 1, start, half, step) for start in starts)
        gate = activations.swish(
            build.minimum(gate, self.swiglu_limit), alpha=self.activation_alpha
        )
        limited = arrays.clamp(linear, -self.swiglu_limit, self.swiglu_limit)
        return gate * (limited + self.activation_beta)


@importer("MoE", domain=DOMAIN)
@in_working_type
def mixture_of_experts(
    x: Tensor,
    router_probs: Tensor,
    fc1: Tensor,
    fc1_bias: Tensor | None,
    fc2: Tensor,
    fc2_bias: Tensor | None = None,
    *,
    stated: ExpertAttributes,
) -> Tensor:
    """`router_probs` are logits, whatever their name says."""
    experts = shape_of(fc1, "the experts' weights", 3)[0]
    router_probs = expect_shape(router_probs, "router_probs", None, experts)

    def projection(weights: Tensor, bias: Tensor | None) -> Projection:
        weights = expect_shape(weights, "the experts' weights", experts, None, None)
        return lambda rows, expert: _biased(
            build.contract("mk,enk->emn", rows, _of(weights, expert)), bias, expert, experts
        )

    shares = activations.softmax(router_probs)
    layers = projection(fc1, fc1_bias), projection(fc2, fc2_bias)
    return _mix(x, router_probs, shares, stated.normalize_routing_weights, layers, stated)


@importer("QMoE", domain=DOMAIN)
@in_working_type
def quantized_mixture_of_experts(
    x: Tensor,
    router_probs: Tensor,
    fc1: Tensor,
    fc1_scales: Tensor,
    fc1_bias: Tensor | None,
    fc2: Tensor,
    fc2_scales: Tensor,
    fc2_bias: Tensor | None = None,
    fc3: Tensor | None = None,
    fc3_scales: Tensor | None = None,
    fc3_bias: Tensor | None = None,
    fc1_zero_points: Tensor | None = None,
    fc2_zero_points: Tensor | None = None,
    fc3_zero_points: Tensor | None = None,
    router_weights: Tensor | None = None,
    *,
    stated: ExpertAttributes,
    expert_weight_bits: Literal[2, 4, 8] = 4,
    fc1_expert_weight_bits: Bits = 0,
    fc2_expert_weight_bits: Bits = 0,
    block_size: int = 0,
    quant_type: Literal["int"] = "int",
    weights_prepacked: Literal[-1, 0] = -1,
    accuracy_level: int = 0,
) -> Tensor:
    """The scales' shape tells `block_size`. `accuracy_level` only allows less precision."""
    if fc3 or fc3_scales or fc3_bias or fc3_zero_points:
        raise DlcompError("fc3 is not supported: it has to be fused with fc1")
    bits = (each or expert_weight_bits for each in (fc1_expert_weight_bits, fc2_expert_weight_bits))
    experts = shape_of(fc1, "the experts' weights", 3)[0]
    router_probs = expect_shape(router_probs, "router_probs", None, experts)
    layers = (
        _quantized(experts, fc1, fc1_scales, fc1_zero_points, fc1_bias, next(bits)),
        _quantized(experts, fc2, fc2_scales, fc2_zero_points, fc2_bias, next(bits)),
    )
    if router_weights is None:  # ONNX Runtime's kernel then normalizes, asked or not.
        return _mix(x, router_probs, activations.softmax(router_probs), True, layers, stated)
    shares = expect_shape(router_weights, "router_weights", *router_probs.shape)
    return _mix(x, router_probs, shares, stated.normalize_routing_weights, layers, stated)


def _quantized(
    experts: Size,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    bias: Tensor | None,
    bits: int,
) -> Projection:
    """Scales are [experts, columns] or [experts, columns, blocks]."""
    require(packed.dtype == UINT8, f"the experts' weights must be of uint8, not {packed.dtype}")
    _, columns, row_bytes = expect_shape(packed, "the experts' weights", experts, None, None).shape
    blocks = scales.shape[2] if scales.rank == 3 else 1
    stated = expect_shape(
        scales, "the scales", experts, columns, *[None] * (scales.rank == 3)
    ).shape
    if zeros is None:
        zeros = build.full(stated, 2 ** (bits - 1), FLOAT32)
    else:
        zeros = expect_shape(zeros, "the zero points", *stated[:-1], None)
        zeros = build.cast(build.narrow(unpack_bits(zeros, bits), -1, 0, stated[-1]), FLOAT32)
    shape = experts, columns, blocks
    parts = [
        build.reshape(packed, [*shape, exact_quotient(row_bytes, blocks, "the bytes of a row")]),
        *(build.reshape(x, [*shape, 1]) for x in (zeros, scales)),
    ]

    def project(rows: Tensor, expert: Size) -> Tensor:
        own, zero, scale = (_of(x, expert) for x in parts)
        weights = Decode(own, zero, scale, 3, bits).build()
        build.check_equal(rows.shape[1], row_bytes * 8 // bits, "the features and the weights")
        in_blocks = build.reshape(rows, [rows.shape[0], *weights.shape[2:]])
        return _biased(build.contract("mbk,enbk->emn", in_blocks, weights), bias, expert, experts)

    return project


def _of(each: Tensor, expert: Size) -> Tensor:
    return build.narrow(each, 0, expert, 1)


def _biased(products: Tensor, bias: Tensor | None, expert: Size, experts: Size) -> Tensor:
    rows = build.reshape(products, products.shape[1:])
    if bias is None:
        return rows
    return rows + _of(expect_shape(bias, "the experts' bias", experts, rows.shape[1]), expert)


def _mix(
    x: Tensor,
    ranks: Tensor,
    shares: Tensor,
    normalizes: bool,
    layers: tuple[Projection, Projection],
    stated: ExpertAttributes,
) -> Tensor:
    """Each token goes to the `k` experts that it `ranks` highest, in those `shares`."""
    require(x.rank in (2, 3), f"the input must have rank 2 or 3, not {x.rank}")
    require(stated.k >= 1, f"k cannot be {stated.k}")
    tokens = build.reshape(x, [sizes.product(x.shape[:-1]), x.shape[-1]])
    count, experts = expect_shape(ranks, "router_probs", tokens.shape[0], None).shape
    chosen = build.argsort(ranks, stated.k, descending=True)
    shares = arrays.take_each(shares, chosen, 1)
    if normalizes:
        shares /= build.reduce(shares, "sum", [1], keepdims=True)

    def add_expert(number: Tensor, total: Tensor) -> list[Tensor]:
        expert = sizes.maximum(sizes.minimum(build.item(number), experts - 1), 0)
        choices = arrays.true_positions(build.equal(chosen, number))
        own = choices / stated.k
        hidden = stated.activate(layers[0](arrays.take(tokens, own), expert))
        share = arrays.lead(arrays.take(arrays.flatten(shares), choices), 2)
        return [build.scatter(total, own, layers[1](hidden, expert) * share, "sum")]

    (total,) = control.iterate(experts, add_expert, [build.full([count, x.shape[-1]], 0, x.dtype)])
    return build.reshape(total, x.shape)
