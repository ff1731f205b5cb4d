"""Rotary position embeddings, by one position for each token or by three."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.attention import (
    angles_at,
    merge_heads,
    rotate,
    split_heads,
)
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, importer


@dataclass(frozen=True, kw_only=True)
class RotaryAttributes(AttributeGroup):
    interleaved: bool = False
    num_heads: int = 0
    rotary_embedding_dim: int = 0
    scale: float = 1.0
    is_packed_batching: Literal[0] = 0


@importer("RotaryEmbedding", domain=DOMAIN)
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    stated: RotaryAttributes,
) -> Tensor:
    positions = build.cast(position_ids, INT64)

    def angles(length: Size) -> tuple[Tensor, Tensor]:
        if positions.rank >= 2:
            return angles_at(positions, cos_cache, sin_cache)
        counted = build.reshape(positions, [1, 1]) + arrays.arange(length)
        return angles_at(counted, cos_cache, sin_cache)

    return _rotated(x, cos_cache, angles, stated)


@importer("MRotaryEmbedding", domain=DOMAIN)
def multimodal_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    stated: RotaryAttributes,
    mrope_section: Ints,
    mrope_layout: Literal[0, 1] = 0,
) -> Tensor:
    """Each pair of features turns by one of three positions: in time, in height or in width."""
    require(len(mrope_section) == 3 and min(mrope_section) >= 0, "mrope_section must be 3 counts")
    pairs = sum(mrope_section)
    build.check_equal(pairs, shape_of(cos_cache, "cos_cache", 2)[1], "mrope_section and the pairs")
    positions = build.cast(expect_shape(position_ids, "position_ids", 3, None, None), INT64)
    streams = np.repeat(range(3), mrope_section)
    if mrope_layout == 1:
        turn, streams = np.divmod(np.arange(pairs), 3)
        streams *= turn < np.take(mrope_section, streams)

    def angles(_: Size) -> tuple[Tensor, Tensor]:
        each = arrays.move_axis(arrays.take(positions, build.constant(streams, INT64)), 0, 2)
        rows = arrays.check_within(each, "the positions", 0, cos_cache.shape[0] - 1)
        places = rows * pairs + arrays.arange(pairs)
        sines = expect_shape(sin_cache, "sin_cache", *cos_cache.shape)
        return arrays.take(arrays.flatten(cos_cache), places), arrays.take(
            arrays.flatten(sines), places
        )

    return _rotated(x, cos_cache, angles, stated)


def _rotated(
    x: Tensor,
    table: Tensor,
    angles: Callable[[Size], tuple[Tensor, Tensor]],
    stated: RotaryAttributes,
) -> Tensor:
    """`angles` gives the cosines and sines for so many tokens."""
    require(stated.scale == 1, f"a scale of {stated.scale} is not supported")
    pairs, heads = shape_of(table, "cos_cache", 2)[1], x
    if x.rank == 3:
        count = stated.num_heads or exact_quotient(x.shape[2], 2 * pairs, "the features")
        heads = split_heads(x, count)
    _, _, length, features = shape_of(heads, "the input", 4)
    rotated = stated.rotary_embedding_dim or features
    build.check_equal(2 * pairs, rotated, "the features that cos_cache covers and those to rotate")
    turned = rotate(heads, *angles(length), interleaved=stated.interleaved)
    return build.reshape(merge_heads(turned), x.shape) if x.rank == 3 else turned
