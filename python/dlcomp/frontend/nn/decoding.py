"""The layers of a language model that only CPUs have kernels for."""

import numpy as np

from dlcomp.dialects.core import Array, Tensor
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.block_formats import PANEL, Quantized
from dlcomp.dialects.dlgraph.blocks import BlockGather, BlockMatmul, PanelMatmul
from dlcomp.dialects.dlgraph.paged_cache import PAGE, AppendToCache, PagedAttention
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays


class PackedMatrix:
    """Weights with a row for each output, as one constant that lookups and matmuls share."""

    def __init__(self, matrix: Quantized | Array, gate: str = "") -> None:
        """With a `gate`, the first half of the rows gate the second."""
        halves, self.depth, self.gate = 2 if gate else 1, int(matrix.shape[1]), gate
        self.outputs, width = matrix.shape[0] // halves, PANEL // halves
        order = np.arange(-(-self.outputs // width) * width).clip(max=self.outputs - 1)
        panels = np.hstack([order.reshape(-1, width) + n * self.outputs for n in range(halves)])
        if isinstance(matrix, Quantized):
            self.format, self.packed = tuple(matrix.format), matrix[panels.ravel()].packed()
        else:
            self.format, self.packed = (), np.ascontiguousarray(matrix[panels].swapaxes(1, 2))

    def project(self, x: Tensor) -> Tensor:
        """Multiplies along the last axis of `x`. For quantized weights, that becomes int8."""
        *outer, depth = x.shape
        operands = build.reshape(x, [sizes.product(outer), depth]), build.constant(self.packed)
        if self.format:
            y = BlockMatmul(*operands, self.format, self.gate).build()
        else:
            y = PanelMatmul(*operands, self.gate).build()
        return build.reshape(build.narrow(y, 1, 0, self.outputs), [*outer, self.outputs])

    def rows(self, indices: Tensor) -> Tensor:
        """The caller has checked the `indices`."""
        if self.format:
            return BlockGather(build.constant(self.packed), indices, self.format).build()
        lanes = build.rem(column := build.unsqueeze(indices, [1]), PANEL)
        places = (column - lanes) * self.depth + lanes + arrays.arange(self.depth) * PANEL
        return build.cast(arrays.take(build.constant(self.packed.ravel()), places), FLOAT32)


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
