"""The layers that hybrid language models have in the place of attention, and their gates."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import activations, arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.normalization import rms_norm
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.onnx.operators.layers import streaming
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import Node, importer


@importer("CausalConvWithState", domain=DOMAIN)
def causal_conv_with_state(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
    channels_last: bool = False,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
) -> list[Tensor]:
    def first(y: Tensor) -> Tensor:
        return arrays.move_axis(arrays.merge_from(y, 2), 2, 1) if channels_last else y

    require(x.rank >= 3, f"the input must have rank 3, not {x.rank}")
    results = streaming.causal_conv_with_state(
        first(x),
        weight,
        bias,
        past_state and first(past_state),
        activation=activation,
        dilation=dilation,
    )
    if not channels_last:
        return [*results]
    return [
        build.reshape(arrays.move_axis(y, 1, 2), arrays.with_size(x.shape, 1, y.shape[2]))
        for y in results
    ]


@importer("LinearAttention", domain=DOMAIN)
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    node: Node,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: Literal[0] = 0,
) -> tuple[Tensor, ...]:
    """Queries and keys may have fewer heads than the values, and are then shared."""
    depth = exact_quotient(shape_of(query, "the query", 3)[2], q_num_heads, "the query")

    def for_each_value(x: Tensor, what: str) -> Tensor:
        batch, time, width = shape_of(x, what, 3)
        heads = exact_quotient(width, depth, what)
        copies = exact_quotient(kv_num_heads, heads, "kv_num_heads")
        repeated = arrays.repeat_each(build.reshape(x, [batch, time, heads, depth]), 2, copies)
        return arrays.merge_from(repeated, 2)

    return streaming.linear_attention(
        query if q_num_heads >= kv_num_heads else for_each_value(query, "the query"),
        for_each_value(key, "the key"),
        *(value, past_state, decay if "gated" in update_rule else None),
        beta if "delta" in update_rule else None,
        node=node,
        q_num_heads=max(q_num_heads, kv_num_heads),
        kv_num_heads=kv_num_heads,
        update_rule=update_rule,
        scale=scale,
    )[:2]


@importer("LinearAttentionGate", domain=DOMAIN)
def linear_attention_gate(
    a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    heads = shape_of(a, "a", 3)[2]
    rate = activations.softplus(widen(a) + expect_shape(dt_bias, "dt_bias", heads))
    decay = build.cast(expect_shape(decay_scale, "decay_scale", heads) * rate, a.dtype)
    return decay, b and build.cast(activations.sigmoid(widen(b)), b.dtype)


@importer("GatedRMSNorm", domain=DOMAIN)
@in_working_type
def gated_rms_norm(
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    *,
    epsilon: float = 1e-5,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
) -> Tensor:
    require(x.rank > 0, "the input must not be a scalar")
    (features,), gate = shape_of(scale, "the scale", 1), expect_shape(gate, "the gate", *x.shape)
    heads = exact_quotient(x.shape[-1], features, "the features")
    normed = rms_norm(build.reshape(x, [*x.shape[:-1], heads, features]), scale, epsilon)
    opening = activations.sigmoid(gate) if activation == "sigmoid" else activations.swish(gate)
    return build.reshape(normed, x.shape) * opening


@importer("GatedAdd", domain=DOMAIN)
def gated_add(x: Tensor, y: Tensor, gate: Tensor) -> Tensor:
    return x + expect_shape(y, "Y", *x.shape) * expect_shape(gate, "the gate", *x.shape[:-1], 1)
