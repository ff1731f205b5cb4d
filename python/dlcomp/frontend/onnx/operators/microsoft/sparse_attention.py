"""Block-sparse attention: attention with grouped queries, under a mask of blocks."""

import math

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.microsoft.grouped_attention import group_query_attention
from dlcomp.frontend.onnx.registry import Node, importer


@importer("SparseAttention", domain=DOMAIN)
def sparse_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor,
    past_value: Tensor,
    block_row_indices: Tensor,
    block_col_indices: Tensor,
    total_sequence_length: Tensor,
    key_total_sequence_lengths: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    scale: float = 0.0,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
) -> tuple[Tensor | None, ...]:
    require(sparse_block_size >= 1, f"sparse_block_size cannot be {sparse_block_size}")
    layouts = _dense(block_row_indices, block_col_indices)
    (batch, queries, _), keys = shape_of(query, "the query", 3), build.item(total_sequence_length)
    longest = layouts.shape[1] * sparse_block_size
    build.check(
        sizes.less_equal(keys, longest), "{} tokens are over the layout's {}", keys, longest
    )
    ends = expect_shape(key_total_sequence_lengths, "key_total_sequence_lengths", batch)
    starts = build.maximum(build.cast(ends, INT64) - queries, 0)
    rows = (arrays.along(starts, 0, 2) + arrays.arange(queries)) / sparse_block_size
    by_head = arrays.take(layouts, build.rem(arrays.arange(num_heads), layouts.shape[0]))
    seen = arrays.take(arrays.take(by_head, rows, 1), arrays.arange(keys) / sparse_block_size, 3)
    return group_query_attention(
        *(query, key, value, past_key, past_value, ends - 1, total_sequence_length),
        cos_cache=cos_cache,
        sin_cache=sin_cache,
        attention_bias=build.select(
            arrays.move_axis(seen, 0, 1), build.scalar(0, FLOAT32), -math.inf
        ),
        node=node,
        num_heads=num_heads,
        kv_num_heads=kv_num_heads,
        scale=scale,
        do_rotary=do_rotary,
        rotary_interleaved=rotary_interleaved,
    )[:3]


def _dense(row_starts: Tensor, columns: Tensor) -> Tensor:
    """Square matrices of flags, from their compressed sparse rows."""
    count, side = shape_of(row_starts, "block_row_indices", 2)
    side, length = side - 1, expect_shape(columns, "block_col_indices", count, None).shape[1]
    ends = arrays.check_within(build.narrow(row_starts, 1, 1, side), "block_row_indices", 0, length)
    layout = build.iota([count, 1])
    places = arrays.flatten(layout * (length + 1) + build.cast(ends, INT64))
    ended = build.scatter(
        build.full([count * (length + 1)], 0, INT64),
        places,
        build.full(places.shape, 1, INT64),
        "sum",
    )
    rows = build.narrow(
        build.cumulative(build.reshape(ended, [count, length + 1]), "sum", 1), 1, 0, length
    )
    exists = arrays.all_of(build.less(rows, side), arrays.in_range(columns, 0, side))
    places = build.select(exists, (layout * side + rows) * side + build.cast(columns, INT64), -1)
    flags = build.scatter(
        build.full([count * side * side], False, dtypes.BOOL),
        arrays.flatten(places),
        arrays.flatten(exists),
    )
    return build.reshape(flags, [count, side, side])
