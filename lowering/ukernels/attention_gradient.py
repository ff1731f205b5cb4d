"""The kernel of `dlgraph.attention_gradient`.

A task is one head, which takes its queries in blocks. Scores are held as [keys, queries], so that
no softmax sums across a vector. A first pass over runs of keys computes the weights, with an online
softmax, and their gradients; a second turns those into the three results.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
from mlir import ir

from dlcomp.dialects.dlgraph.attention import AttentionGradient
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.symbolic import Size, opaque, sizes
from dlcomp.lowering.emit import (
    Values,
    compare,
    constant,
    convert,
    multiply_add,
    op,
    select,
    small_exp,
)
from dlcomp.lowering.ukernels.matrices import TILE_ROWS, Matrix, clear, copy, multiply, transpose
from dlcomp.lowering.ukernels.writer import LOWEST, WORD, KernelWriter, across, greater, lane

_BLOCK = 64
"""Of queries."""
_RUN = 16 * TILE_ROWS
"""Of keys. Their scores stay in the L1 cache."""
_MAXIMUM = partial(op, "arith.maxsi")


def write_attention_gradient(source: AttentionGradient, out: ir.Value, w: KernelWriter) -> None:
    batch, queries, heads, _ = source.query.shape
    keys, (groups, features) = source.key.shape[1], static(source.key.shape[2:])
    query, key, value, gradient, bias = map(w.input, source.inputs)
    shapes = _Head.shapes(keys, features)
    *starts, end = accumulate((rows * columns * WORD for rows, columns in shapes), initial=0)
    own_bytes = w.write(end)

    def task(entry: Size, number: Size) -> None:
        def head_of(tensor: ir.Value, tokens: Size, count: Size, skipped: Size = 0) -> Matrix:
            at = skipped * heads * batch + entry * tokens * count + number // (heads // count)
            return Matrix(w.address(tensor, at * features * WORD), count * features)

        scratch, (entries, its_heads, its_keys, padded) = w.scratch(own_bytes), source.bias.shape
        plane = (entry * its_heads if entries != 1 else 0) + (number if its_heads != 1 else 0)
        biases = Matrix(w.address(bias, plane * its_keys * padded * WORD), padded * (its_keys != 1))
        own = (Matrix(w.address(scratch, at), x) for at, (_, x) in zip(starts, shapes))
        head = _Head(source, w, *own)
        for given, held in ((key, head.keys), (value, head.values)):
            copy(w, head_of(given, keys, groups), held, keys, features, TILE_ROWS)
        for total in (head.of_keys, head.of_values):
            clear(w, total, keys + TILE_ROWS, features)
        clear(w, head.of_weights, keys + TILE_ROWS + 1, _BLOCK)  # Stale denormals would be slow.

        def block(step: Size) -> None:
            first = step * _BLOCK
            rows = (head_of(x, queries, heads).at(w, first) for x in (query, gradient, out))
            count = sizes.minimum(queries - first, _BLOCK)
            head.take_block(first, count, biases.at(w, 0, first), *rows)

        w.each(sizes.ceildiv(queries, _BLOCK), block)
        for total, skipped in ((head.of_keys, queries), (head.of_values, queries + keys)):
            copy(w, total, head_of(out, keys, heads, skipped), keys, features)

    w.parallel([batch, heads], task)


class _Head:
    """One thread's scratch. Tiles overhang the last key and query, but no sum runs over those."""

    @staticmethod
    def shapes(keys: Size, features: int) -> list[tuple[Size, int]]:
        return [
            *[(keys + TILE_ROWS, features)] * 4,
            *[(_BLOCK + TILE_ROWS, features)] * 3,
            *[(features, _BLOCK)] * 2,
            *[(keys + TILE_ROWS + 1, _BLOCK)] * 2,
            (keys // _RUN + 1, _BLOCK),
            (3, _BLOCK),
        ]

    def __init__(self, source: AttentionGradient, w: KernelWriter, *scratch: Matrix) -> None:
        self.source, self.w, (self.features,) = source, w, static(source.key.shape[3:])
        self.keys, self.values, self.of_keys, self.of_values = scratch[:4]
        self.queries, self.gradients, self.of_queries, *self.transposed = scratch[4:9]
        self.weights, self.of_weights, self.peaks, self.totals = scratch[9:]
        """`peaks` has the greatest score up to each run. `totals` has that so far, the sum of the
        weights, and their sum with their gradients as factors."""

    def take_block(
        self, first: Size, count: Size, bias: Matrix, query: Matrix, gradient: Matrix, out: Matrix
    ) -> None:
        w, features, vectors = self.w, self.features, sizes.ceildiv(count, self.w.lanes)
        pairs = zip((query, gradient), (self.queries, self.gradients), self.transposed)
        for given, held, transposed in pairs:
            copy(w, given, held, count, features, w.lanes)
            transpose(w, held, transposed, vectors, features)
        clear(w, self.of_queries, count + TILE_ROWS, features)
        for row, neutral in enumerate((LOWEST, 0, 0)):
            clear(w, self.totals.at(w, row), 1, _BLOCK, neutral)
        bias_at = partial(self._bias, bias, first)
        start, end = self._visible_keys(bias_at, vectors)

        def each_run(body: Callable[[Matrix, Size, Size], None]) -> None:
            def run(number: Size) -> None:
                key = start + number * _RUN
                body(self.peaks.at(w, number), key, sizes.minimum(end - key, _RUN))

            w.each(sizes.ceildiv(end - start, _RUN), run)

        def weigh(peak: Matrix, key: Size, length: Size) -> None:
            results = self.weights, self.of_weights
            for rows, columns, to in zip((self.keys, self.values), self.transposed, results):
                multiply(w, rows.at(w, key), columns, to.at(w, key), (length, features, vectors))
            w.each(vectors, partial(self._exponentiate, bias_at, peak, key, length))

        def spread(peak: Matrix, key: Size, length: Size) -> None:
            w.each(vectors, partial(self._normalize, peak, key, length))
            weights, of_scores, keys, of_keys, of_values = (
                x.at(w, key)
                for x in (self.weights, self.of_weights, self.keys, self.of_keys, self.of_values)
            )
            add, across_keys = partial(multiply, w, adds=True), (length, count, features // w.lanes)
            add(weights, self.gradients, of_values, across_keys)
            add(of_scores, self.queries, of_keys, across_keys)
            add(of_scores.transposed, keys, self.of_queries, (count, length, features // w.lanes))

        each_run(weigh)
        each_run(spread)
        copy(w, self.of_queries, out, count, features)

    def _bias(self, bias: Matrix, first: Size, key: Size, column: Size) -> ir.Value:
        w, given = self.w, bias.load(self.w, key, column)
        if not self.source.is_causal:
            return given
        is_seen = compare("sle", w.in_lanes(key - first - column), w.counting_from(0))
        return select(is_seen, given, -np.inf)

    def _visible_keys(
        self, bias_at: Callable[[Size, Size], ir.Value], vectors: Size
    ) -> tuple[Size, Size]:
        """A range of whole tiles, outside which no query of the block sees any."""
        w, count = self.w, self.source.key.shape[1]

        def look(vector: Size, key: Size, found: Values) -> Values:
            is_seen = compare("une", bias_at(key, vector * w.lanes), -np.inf)
            distances = w.in_lanes(count - key), w.in_lanes(key + 1)
            return [_MAXIMUM(x, select(is_seen, n, 0)) for x, n in zip(found, distances)]

        def scan(vector: Size, found: Values) -> Values:
            return w.repeat(0, count, found, partial(look, vector))

        from_end, end = (
            opaque(convert("arith.index_cast", lane(across([x], _MAXIMUM)), ir.IndexType.get()))
            for x in w.repeat(0, vectors, [constant(0, w.ints)] * 2, scan)
        )
        start = sizes.minimum(count - from_end, end) // TILE_ROWS * TILE_ROWS
        return start, sizes.minimum(sizes.ceildiv(end, TILE_ROWS) * TILE_ROWS, count)

    def _exponentiate(
        self,
        bias_at: Callable[[Size, Size], ir.Value],
        peak: Matrix,
        first: Size,
        length: Size,
        vector: Size,
    ) -> None:
        w, weights, column = self.w, self.weights, vector * self.w.lanes

        def score(key: Size, found: Values) -> Values:
            scaled = op("arith.mulf", weights.load(w, key, column), self.source.scale)
            weights.store(w, x := op("arith.addf", scaled, bias_at(key, column)), key, column)
            return [greater(x, found[0])]

        def power(key: Size, sums: Values) -> Values:
            x = small_exp(op("arith.subf", weights.load(w, key, column), greatest))
            weights.store(w, x, key, column)
            slope = self.of_weights.load(w, key, column)
            return [op("arith.addf", sums[0], x), multiply_add(x, slope, sums[1])]

        before, *totals = (self.totals.load(w, row, column) for row in range(3))
        (greatest,) = w.repeat(first, first + length, [before], score)
        sums = w.repeat(first, first + length, [constant(0, w.floats)] * 2, power)
        share = small_exp(op("arith.subf", before, greatest))
        updated = greatest, *(multiply_add(old, share, new) for old, new in zip(totals, sums))
        for row, value in enumerate(updated):
            self.totals.store(w, value, row, column)
        peak.store(w, greatest, 0, column)

    def _normalize(self, peak: Matrix, first: Size, length: Size, vector: Size) -> None:
        """Leaves the gradients of the scores in the place of those of the weights."""
        w, column = self.w, vector * self.w.lanes
        greatest, total, weighted = (self.totals.load(w, row, column) for row in range(3))
        total = select(compare("oeq", total, 0), 1, total)
        share = op(
            "arith.divf", small_exp(op("arith.subf", peak.load(w, 0, column), greatest)), total
        )
        mean = op("arith.divf", weighted, total)

        def one(key: Size) -> None:
            weight = op("arith.mulf", self.weights.load(w, key, column), share)
            centred = op("arith.subf", self.of_weights.load(w, key, column), mean)
            slope = op("arith.mulf", op("arith.mulf", weight, centred), self.source.scale)
            self.weights.store(w, weight, key, column)
            self.of_weights.store(w, slope, key, column)

        w.each(first + length, one, start=first)
