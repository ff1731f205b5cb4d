"""The layers of a language model that only CPUs have kernels for."""

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.block_formats import PANEL, Quantized
from dlcomp.dialects.dlgraph.blocks import BlockGather, BlockMatmul
from dlcomp.dialects.dlgraph.paged_cache import PAGE, AppendToCache, PagedAttention
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays


class PackedMatrix:
    """Block-quantized weights as a constant of the module, with a row for each output."""

    def __init__(self, matrix: Quantized, gate: str = "") -> None:
        """With a `gate`, the first half of the rows gate the second."""
        self.outputs, self.gate = matrix.shape[0] // (2 if gate else 1), gate
        if gate:
            half = PANEL // 2
            rows = np.arange(-(-self.outputs // half) * half).clip(max=self.outputs - 1)
            matrix = matrix[
                np.hstack([rows.reshape(-1, half) + n for n in (0, self.outputs)]).ravel()
            ]
        self.format, self.packed = tuple(matrix.format), matrix.packed()

    def project(self, x: Tensor) -> Tensor:
        """Multiplies along the last axis of `x`, which is quantized to int8 for that."""
        *outer, depth = x.shape
        rows = build.reshape(x, [sizes.product(outer), depth])
        y = BlockMatmul(rows, build.constant(self.packed), self.format, self.gate).build()
        return build.reshape(build.narrow(y, 1, 0, self.outputs), [*outer, self.outputs])

    def rows(self, indices: Tensor) -> Tensor:
        return BlockGather(build.constant(self.packed), indices, self.format).build()


def append_to_cache(cache: Tensor, keys: Tensor, values: Tensor, start: Size) -> Tensor:
    """`keys` and `values` are [tokens, groups, features]."""
    end, room = start + keys.shape[0], cache.shape[0] * PAGE
    fits = sizes.less_equal(0, start) * sizes.less_equal(start, room) * sizes.less_equal(end, room)
    build.check(fits, "positions {} to {} are not in a cache of {}", start, end - 1, room)
    return AppendToCache(cache, _widened(keys, cache), _widened(values, cache), (start,)).build()


def attend_to_cache(
    query: Tensor, cache: Tensor, start: Size, scale: float, window: int = 0, softcap: float = 0
) -> Tensor:
    """From [tokens, heads, features] to [tokens, heads * features]. The cache has these tokens."""
    (tokens, heads, features), groups = query.shape, cache.shape[1]
    members = arrays.exact_quotient(heads, groups, "the heads of the query")
    grouped = _widened(build.reshape(query, [tokens, groups, members, features]), cache)
    output = PagedAttention(grouped, cache, (start,), scale, window, float(softcap)).build()
    return build.reshape(build.narrow(output, 3, 0, features), [tokens, heads * features])


def _widened(heads: Tensor, cache: Tensor) -> Tensor:
    features = cache.shape[3] // PAGE
    require(sizes.at_most(heads.shape[-1], features), f"{heads.type} are too wide for the cache")
    return arrays.pad_end(heads, heads.rank - 1, features)
