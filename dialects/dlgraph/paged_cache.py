"""A key-value cache in pages, and causal attention to it. Only CPUs have kernels for these ops.

A cache is [pages, groups, 2, PAGE * features], of float16 or float32. For each group of heads, a
page has the keys of its tokens, as [PAGE / KEY_PANEL, features, KEY_PANEL], and then their values,
as [PAGE, features]. So neither of attention's matmuls needs a sum across a vector.
"""

import numpy as np

from dlcomp.dialects.core.declare import Op, common_size, declare
from dlcomp.dialects.core.dtypes import FLOAT32, Array
from dlcomp.dialects.core.tensor import Sizes, Tensor, TensorType
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.sequential import SEQUENTIAL

PAGE, KEY_PANEL = 128, 32
FEATURE_STEP = 16
"""The features of a head are a multiple of this, so they fill any vector."""


class OnCache(Op):
    cache: Tensor
    start: Sizes

    def require_heads(self, heads: Tensor, rank: int) -> None:
        """They are [tokens, groups, ..., features]."""
        self.require(len(self.start) == 1, "start must have one entry")
        self.require(self.cache.dtype in (FLOAT32, np.float16), "the cache must be of floats")
        is_static = all(isinstance(size, int) and size > 0 for size in heads.shape[1:])
        is_float = heads.dtype == FLOAT32 and heads.rank == rank
        self.require(is_float and is_static, f"{heads.type} are no heads of rank {rank}")
        groups, features = heads.shape[1], heads.shape[-1]
        fits = self.cache.shape[1:] == (groups, 2, PAGE * features)
        self.require(fits and features % FEATURE_STEP == 0, f"{heads.type} do not fit the cache")


def _by_token(cache: Array) -> tuple[Array, Array]:
    """Views of the keys and the values, as [pages, panels, KEY_PANEL, groups, features]."""
    outer = (*cache.shape[:2], PAGE // KEY_PANEL)
    features = cache.shape[3] // PAGE
    keys = cache[:, :, 0].reshape(*outer, features, KEY_PANEL).transpose(0, 2, 4, 1, 3)
    return keys, cache[:, :, 1].reshape(*outer, KEY_PANEL, features).transpose(0, 2, 3, 1, 4)


@declare("dlgraph", SEQUENTIAL)
class AppendToCache(OnCache):
    """`cache`, with `keys` and `values` of [tokens, groups, features] from position `start` on."""

    cache: Tensor
    keys: Tensor
    values: Tensor
    start: Sizes

    def infer(self) -> TensorType:
        self.require_heads(self.keys, 3)
        self.require_heads(self.values, 3)
        common_size(self, self.keys.shape[0], self.values.shape[0])
        return self.cache.type

    def evaluate(self, cache: Array, keys: Array, values: Array) -> Array:
        result = cache.copy()
        for held, new in zip(_by_token(result), (keys, values)):
            held[np.unravel_index(np.arange(len(new)) + static(self.start), held.shape[:3])] = new
        return result


@declare("dlgraph", SEQUENTIAL)
class PagedAttention(OnCache):
    """Causal attention of [tokens, groups, heads, features], from position `start` on.

    A token sees the last `window` keys up to its own, or with 0 all of them. Scores are multiplied
    by `scale`, and unless `softcap` is 0, bounded by it with a tanh. A token's result does not
    depend on how many tokens there are.
    """

    query: Tensor
    cache: Tensor
    start: Sizes
    scale: float
    window: int
    softcap: float

    def infer(self) -> TensorType:
        self.require_heads(self.query, 4)
        self.require(self.window >= 0 and self.softcap >= 0, "window and softcap are not negative")
        return self.query.type

    def evaluate(self, query: Array, cache: Array) -> Array:
        (start,) = static(self.start)
        end = start + len(query)
        keys, values = (x.reshape(-1, *x.shape[3:])[:end].astype(FLOAT32) for x in _by_token(cache))
        scores = np.einsum("tghf,kgf->ghtk", query, keys) * self.scale
        scores = np.tanh(scores / self.softcap) * self.softcap if self.softcap else scores
        behind = np.arange(start, end)[:, None] - np.arange(end)
        scores = np.where((behind >= 0) & (behind < (self.window or end)), scores, -np.inf)
        weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
        weights /= weights.sum(3, keepdims=True)
        return np.asarray(np.einsum("ghtk,kgf->tghf", weights, values))
