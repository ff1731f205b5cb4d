"""The gradient of attention as one op, whose scores never exist whole. Only CPUs have a kernel."""

import numpy as np

from dlcomp.dialects.core.declare import Op, common_size, declare
from dlcomp.dialects.core.dtypes import FLOAT32, Array
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph.paged_cache import FEATURE_STEP
from dlcomp.dialects.dlgraph.sequential import SEQUENTIAL
from dlcomp.dialects.symbolic import sizes


@declare("dlgraph", SEQUENTIAL)
class AttentionGradient(Op):
    """The gradients of the queries, keys and values, end to end, given that of attention's result.

    All are [batch, tokens, heads, features]. Consecutive queries' heads may share a key's, but each
    has gradients of its own. `bias` is [batch, heads, keys, queries], with the first three perhaps
    1, and the last rounded up to a multiple of 16. A query that sees no key contributes nothing.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    gradient: Tensor
    bias: Tensor
    scale: float
    is_causal: bool

    def infer(self) -> TensorType:
        are_heads = all(x.dtype == FLOAT32 and x.rank == 4 for x in self.inputs)
        self.require(are_heads, "its operands must be of float32, with four axes")
        (batch, queries, heads, features), (_, keys, groups, _) = self.query.shape, self.key.shape
        is_whole = isinstance(features, int) and features > 0 and features % FEATURE_STEP == 0
        self.require(is_whole, f"the features must be a multiple of {FEATURE_STEP}")
        is_grouped = isinstance(groups, int) and groups > 0 and heads % groups == 0
        self.require(is_grouped and isinstance(heads, int), "the heads must be in equal groups")
        padded = sizes.ceildiv(queries, FEATURE_STEP) * FEATURE_STEP
        biased = (1 if x == 1 else n for x, n in zip(self.bias.shape, (batch, heads, keys)))
        for tensor, shape in (
            (self.key, (batch, keys, groups, features)),
            (self.value, self.key.shape),
            (self.gradient, self.query.shape),
            (self.bias, (*biased, padded)),
        ):
            for pair in zip(tensor.shape, shape):
                common_size(self, *pair)
        return TensorType(FLOAT32, (batch * (queries + 2 * keys) * heads * features,))

    def evaluate(
        self, query: Array, key: Array, value: Array, gradient: Array, bias: Array
    ) -> Array:
        (_, queries, heads, _), (_, keys, groups, _) = query.shape, key.shape
        key, value = (x.repeat(heads // groups, 2) for x in (key, value))
        scores = np.einsum("bkhf,bqhf->bhkq", key, query) * self.scale + bias[..., :queries]
        if self.is_causal:
            scores = np.where(np.arange(keys)[:, None] <= np.arange(queries), scores, -np.inf)
        weights = np.exp(scores - scores.max(2, keepdims=True, initial=np.finfo(scores.dtype).min))
        weights /= np.maximum(weights.sum(2, keepdims=True), 1)
        of_weights = np.einsum("bkhf,bqhf->bhkq", value, gradient)
        of_scores = weights * (of_weights - (weights * of_weights).sum(2, keepdims=True))
        gradients = (
            np.einsum("bhkq,bkhf->bqhf", of_scores, key) * self.scale,
            np.einsum("bhkq,bqhf->bkhf", of_scores, query) * self.scale,
            np.einsum("bhkq,bqhf->bkhf", weights, gradient),
        )
        return np.concatenate([x.ravel() for x in gradients])
