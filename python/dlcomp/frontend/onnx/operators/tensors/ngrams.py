"""TfIdfVectorizer, on integer tokens."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape
from dlcomp.frontend.onnx.registry import Floats, Ints, Strings, importer


@importer("TfIdfVectorizer", since=9)
def tf_idf_vectorizer(
    x: Tensor,
    *,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints = (),
    pool_strings: Strings = (),
    weights: Floats = (),
) -> Tensor:
    """`ngram_counts` has the places in the pool where the 1-grams, 2-grams and so on start."""
    require(not pool_strings, "tensors of type string are not supported")
    require(x.rank <= 2, f"the input must be one or several rows of tokens, but is {x.type}")
    require(min(max_skip_count, *ngram_indexes) >= 0, "a skip or an index is negative")
    tokens = build.cast(build.unsqueeze(x, range(2 - x.rank)), INT64)
    found = []
    for length, pool in enumerate(np.split(np.array(pool_int64s, INT64), ngram_counts)[1:], 1):
        grams = pool.reshape(-1, length)
        if min_gram_length <= length <= max_gram_length:
            found.append(_occurrences(tokens, build.constant(grams), max_skip_count * (length > 1)))
        else:
            found.append(build.full([len(grams), tokens.shape[0]], 0, FLOAT32))
    zeros = build.full([max(ngram_indexes) + 1, tokens.shape[0]], 0, FLOAT32)
    places = build.constant(ngram_indexes, INT64)
    counts = build.scatter(zeros, places, build.concat(found, 0), "sum")
    y = build.transpose(build.minimum(counts, 1) if mode == "IDF" else counts, [1, 0])
    if weights and mode != "TF":
        y *= build.broadcast(build.constant(weights, FLOAT32), y.shape)
    return y if x.rank == 2 else arrays.flatten(y)


def _occurrences(tokens: Tensor, grams: Tensor, most_skipped: int) -> Tensor:
    """How often each of `grams` is in each row of `tokens`, as [gram, row]."""
    count, length = tokens.shape[1], grams.shape[1]
    shape = checked_shape([sizes.minimum(most_skipped + 1, count), count, length])
    skip, start, step = (build.iota(shape, axis) for axis in range(3))
    places = start + (skip + 1) * step
    is_same = build.equal(arrays.take(tokens, places, 1), build.unsqueeze(grams, [1, 2, 3]))
    matches = build.reduce(arrays.all_of(is_same, build.less(places, count)), "min", [-1])
    return build.reduce(build.cast(matches, FLOAT32), "sum", [2, 3])
