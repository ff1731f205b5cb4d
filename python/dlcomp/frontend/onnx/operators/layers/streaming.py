"""Causal convolution and linear attention, which carry a state between chunks of a sequence."""

from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.activations import swish
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import Node, importer


@importer("CausalConvWithState", since=27)
def causal_conv_with_state(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past_state: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    require(dilation >= 1, f"dilation cannot be {dilation}")
    batch, channels, length = shape_of(x, "the input", 3)
    weight = arrays.entry(expect_shape(weight, "the weight", channels, 1, None), 1, 0)
    taps = weight.shape[1]
    build.check(sizes.less_equal(1, taps), "the kernel is empty")
    history = (batch, channels, sizes.maximum(taps - 1, 0) * dilation)
    past = build.full(history, 0, x.dtype) if past_state is None else past_state
    whole = build.concat([expect_shape(past, "past_state", *history), x], 2)

    # `build.conv` would need the number of channels, its groups, at compile time.
    windows = arrays.take(whole, build.iota([taps, 1]) * dilation + arrays.arange(length), 2)
    y = build.contract("bckt,ck->bct", widen(windows), widen(weight))
    if bias is not None:
        y += arrays.along(widen(expect_shape(bias, "the bias", channels)), 1, 3)
    y = y if activation == "none" else swish(y)
    return build.cast(y, x.dtype), build.narrow(whole, 2, length, history[2])


@importer("LinearAttention", since=27)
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
    v_num_heads: int = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
) -> tuple[Tensor, ...]:
    """`chunk_size` is a hint that does not change the result."""
    for name, given, word in (("decay", decay, "gated"), ("beta", beta, "delta")):
        verb = "needs" if given is None else "does not take"
        require((given is not None) == (word in update_rule), f"'{update_rule}' {verb} {name}")
    heads = v_num_heads or kv_num_heads
    members = exact_quotient(q_num_heads, kv_num_heads, "q_num_heads")
    copies = exact_quotient(heads, kv_num_heads, "v_num_heads")
    require(
        not v_num_heads or members == 1, "v_num_heads needs as many heads of queries as of keys"
    )
    batch, time, _ = shape_of(query, "the query", 3)

    def by_head(x: Tensor, what: str, count: int) -> Tensor:
        x = widen(expect_shape(x, what, batch, time, None))
        return build.reshape(x, [batch, time, count, exact_quotient(x.shape[2], count, what)])

    queries = arrays.repeat_each(by_head(query, "the query", q_num_heads), 2, copies)
    keys = arrays.repeat_each(by_head(key, "the key", kv_num_heads), 2, copies)
    values = by_head(value, "the value", heads)
    depth, width = keys.shape[3], values.shape[3]
    build.check_equal(queries.shape[3], depth, "the sizes of the heads of queries and of keys")
    queries = build.reshape(queries, [batch, time, heads, members, depth])
    gates = None if decay is None else build.exp(by_head(decay, "decay", heads))
    rates = None if beta is None else widen(expect_shape(beta, "beta", batch, time, None))
    shape = (batch, heads, depth, width)

    def advance(now: Tensor, state: Tensor, outputs: Tensor, states: Tensor) -> list[Tensor]:
        k, v = arrays.take(keys, now, 1), arrays.take(values, now, 1)
        if gates is not None:
            state *= build.broadcast(arrays.lead(arrays.take(gates, now, 1), 4), shape)
        if rates is not None:
            rate = build.broadcast(arrays.lead(arrays.take(rates, now, 1), 3), v.shape)
            v = rate * (v - build.contract("bhdw,bhd->bhw", state, k))
        state += build.unsqueeze(k, [3]) * build.unsqueeze(v, [2])
        output = build.contract("bhmd,bhdw->bhmw", arrays.take(queries, now, 1), state)
        states = arrays.put(states, now, state) if node.wants(2) else states
        return [state, arrays.put(outputs, now, output), states]

    def zeros(*shape: Size) -> Tensor:
        return build.full(shape, 0, keys.dtype)

    first = zeros(*shape) if past_state is None else expect_shape(past_state, "past_state", *shape)
    buffers = zeros(time, batch, heads, members, width), zeros(time * node.wants(2), *shape)
    state, outputs, states = control.iterate(time, advance, [widen(first), *buffers])
    outputs *= scale or 1 / build.sqrt(build.scalar(depth, outputs.dtype))
    state_type = (past_state or query).dtype
    return (
        build.cast(arrays.merge_from(arrays.move_axis(outputs, 0, 1), 2), query.dtype),
        build.cast(state, state_type),
        build.cast(arrays.move_axis(states, 0, 1), state_type),
    )
