"""The kernels of `dlgraph.append_to_cache` and `dlgraph.paged_attention`.

A row is one head of one token; those of a group share each load of a key. For each page, a row
gets a partial result, with its greatest score and its sum of weights, and an online softmax merges
these in order. One token divides the pages among threads, and more divide the rows. The arithmetic
is the same.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from mlir import ir

from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.paged_cache import KEY_PANEL, PAGE, AppendToCache, PagedAttention
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import (
    Values,
    compare,
    constant,
    multiply_add,
    op,
    select,
    small_exp,
)
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.ukernels.matrices import TILE_ROWS, sum_of_outer_products
from dlcomp.lowering.ukernels.writer import LOWEST, WORD, KernelWriter, across, greater, lane
from dlcomp.target.tiles import MOST_VECTORS, most_rows

_TILES_PER_TASK = 4
"""They use a page in turn, while it is in the L1 cache."""
_PREFETCH_BYTES = 8192


def write_append(source: AppendToCache, cache: ir.Value, w: KernelWriter) -> None:
    tokens, (groups, features) = source.keys.shape[0], static(source.keys.shape[1:])
    dtype, keys, values = source.cache.dtype, w.input(source.keys), w.input(source.values)

    def copy(token: Size, group: Size, vector: Size) -> None:
        first, position = vector * w.lanes, source.start[0] + token
        page, slot = (position // PAGE * groups + group) * 2 * PAGE * features, position % PAGE
        at = ((token * groups + group) * features + first) * WORD
        key, value = (scalars.to_memory(w.load(x, at, w.floats), dtype) for x in (keys, values))
        w.store(value, cache, (page + (PAGE + slot) * features + first) * dtype.itemsize)
        for n in range(w.lanes):
            w.store(
                lane(key, n), cache, (page + _key_at(slot, first + n, features)) * dtype.itemsize
            )

    def append(run: Size) -> None:
        def of_token(token: Size) -> None:
            w.each(groups, lambda group: w.each(features // w.lanes, partial(copy, token, group)))

        w.each(sizes.minimum((run + 1) * KEY_PANEL, tokens), of_token, start=run * KEY_PANEL)

    w.parallel([sizes.ceildiv(tokens, KEY_PANEL)], append)


def _key_at(slot: Size, feature: Size, features: int) -> Size:
    return (slot // KEY_PANEL * features + feature) * KEY_PANEL + slot % KEY_PANEL


class AttentionWriter:
    """A partial result is a row's features, then vectors of its greatest score and of its sum."""

    def __init__(self, source: PagedAttention, out: ir.Value, w: KernelWriter) -> None:
        self.source, self.out, self.w, self.dtype = source, out, w, source.cache.dtype
        self.tokens, (self.start,) = source.query.shape[0], source.start
        self.groups, self.heads, self.features = static(source.query.shape[1:])
        self.query, self.cache = w.input(source.query), w.input(source.cache)
        self.greatest_at = self.features * WORD
        self.sum_at = self.greatest_at + w.target.vector_bytes
        self.partial_bytes = self.sum_at + w.target.vector_bytes
        self.scores_bytes = TILE_ROWS * PAGE * WORD
        partials = (1 + _TILES_PER_TASK) * TILE_ROWS * self.partial_bytes
        self.own_bytes = w.write(self.scores_bytes + partials)
        self.pages = self.start // PAGE + 1 - self._first_page(0)
        """Those that the first token sees."""
        self.height = -(-self.heads // -(-self.heads // TILE_ROWS))
        self.tiles = -(-self.heads // self.height)
        rows = (self.pages + 1) * self.groups * self.tiles * self.height
        self.shared = w.scratch(w.write(sizes.ceildiv(rows * self.partial_bytes, 64) * 64))

    def write(self) -> None:
        self.w.either(sizes.equal(self.tokens, 1), self._one_token, self._many_tokens)

    def _one_token(self) -> None:
        w = self.w

        def partial_of(page: Size, group: Size, head: Size) -> ir.Value:
            row = (page * self.groups + group) * self.tiles * self.height + head
            return w.address(self.shared, row * self.partial_bytes)

        def attend(page: Size, group: Size, tile: Size) -> None:
            first, scores = tile * self.height, w.scratch(self.own_bytes)
            rows = first, self.height, self.heads - 1
            number, results = self._first_page(0) + page, partial_of(page, group, first)
            self._attend(number, group, rows, scores, results, prefetches=True)

        def finish(group: Size, head: Size) -> None:
            self._clear(total := partial_of(self.pages, group, head))
            w.each(self.pages, lambda page: self._merge(total, partial_of(page, group, head)))
            self._normalize(total, group, head)

        w.parallel([self.pages, self.groups, self.tiles], attend)
        w.each(self.groups, lambda group: w.each(self.heads, partial(finish, group)))

    def _many_tokens(self) -> None:
        w, all_rows, most = self.w, self.tokens * self.heads, _TILES_PER_TASK * TILE_ROWS

        def task(group: Size, number: Size) -> None:
            first, scores = number * most, w.scratch(self.own_bytes)
            count = sizes.minimum(all_rows - first, most)
            last = first + count - 1

            def partial_of(row: Size) -> ir.Value:
                """Those of one tile for one page come first, and then the totals."""
                return w.address(scores, self.scores_bytes + row * self.partial_bytes)

            def attend(page: Size, tile: Size) -> None:
                rows = first + tile * TILE_ROWS, TILE_ROWS, last
                self._attend(page, group, rows, scores, partial_of(0), prefetches=False)
                totals = (tile + 1) * TILE_ROWS
                w.each(TILE_ROWS, lambda n: self._merge(partial_of(totals + n), partial_of(n)))

            w.each(most, lambda n: self._clear(partial_of(TILE_ROWS + n)))
            w.each(
                self._position(last) // PAGE + 1,
                lambda page: w.each(sizes.ceildiv(count, TILE_ROWS), partial(attend, page)),
                start=self._first_page(first),
            )
            w.each(count, lambda n: self._normalize(partial_of(TILE_ROWS + n), group, first + n))

        w.parallel([self.groups, sizes.ceildiv(all_rows, most)], task)

    def _position(self, row: Size) -> Size:
        return self.start + row // self.heads

    def _first_page(self, row: Size) -> Size:
        window = self.source.window
        return window and sizes.maximum(self._position(row) + 1 - window, 0) // PAGE

    def _row_at(self, group: Size, row: Size) -> Size:
        head = (row // self.heads * self.groups + group) * self.heads + row % self.heads
        return head * self.features * WORD

    def _attend(
        self,
        page: Size,
        group: Size,
        tile: tuple[Size, int, Size],
        scores: ir.Value,
        results: ir.Value,
        *,
        prefetches: bool,
    ) -> None:
        """`tile` is its first row, its height, and the last row that exists."""
        w, (first, height, last), size = self.w, tile, self.dtype.itemsize
        rows = [sizes.minimum(first + n, last) for n in range(height)]
        half = PAGE * self.features * size
        keys = w.address(self.cache, (page * self.groups + group) * 2 * half)
        seen = sizes.minimum(self._position(rows[-1]) + 1 - page * PAGE, PAGE)
        widths = [n for n in range(1, MOST_VECTORS + 1) if most_rows(w.target, n) >= height]
        queries = [w.address(self.query, self._row_at(group, row)) for row in rows]
        weights = [w.address(scores, n * PAGE * WORD) for n in range(height)]
        partials = [w.address(results, n * self.partial_bytes) for n in range(height)]

        def multiply(
            lhs: Values, depth: Size, columns: Sequence[Size], stride: int, to: Values, at: Size
        ) -> None:
            def operands(k: Size) -> tuple[Iterable[ir.Value], Values]:
                if prefetches:
                    for column in columns[:: max(w.target.line_bytes // (w.lanes * size), 1)]:
                        w.prefetch(keys, (column + k * stride) * size + _PREFETCH_BYTES, 1)
                right = [w.load_floats(keys, (x + k * stride) * size, self.dtype) for x in columns]
                return (w.load(x, k * WORD, w.float) for x in lhs), right

            totals = sum_of_outer_products(w, depth, height * len(columns), operands)
            for number, total in enumerate(totals):
                row, column = divmod(number, len(columns))
                w.store(total, to[row], (at + column * w.lanes) * WORD)

        def score(number: Size) -> None:
            slot = number * key_width
            start = _key_at(slot, 0, self.features)
            columns = [start + _key_at(n, 0, self.features) for n in range(0, key_width, w.lanes)]
            multiply(queries, self.features, columns, KEY_PANEL, weights, slot)

        def weigh(number: Size) -> None:
            feature = number * value_width
            columns = [PAGE * self.features + feature + n for n in range(0, value_width, w.lanes)]
            multiply(weights, seen, columns, self.features, partials, feature)

        def exponentiate(n: Size) -> None:
            own = self._position(sizes.minimum(first + n, last)) - page * PAGE
            result = w.address(results, n * self.partial_bytes)
            self._exponentiate(w.address(scores, n * PAGE * WORD), own, result)

        key_width, value_width = (
            max(n * w.lanes for n in widths if whole % (n * w.lanes) == 0)
            for whole in (PAGE, self.features)
        )
        w.each(sizes.ceildiv(sizes.maximum(seen, 0), key_width), score)
        w.each(height, exponentiate)
        w.each(self.features // value_width, weigh)

    def _exponentiate(self, row: ir.Value, own_slot: Size, result: ir.Value) -> None:
        """Turns scores into weights. Those of hidden keys may be anything, and become 0."""
        w, cap, scores = self.w, self.source.softcap, []
        own = w.in_lanes(own_slot)
        for first in range(0, PAGE, w.lanes):
            x = op(
                "arith.mulf", w.load(row, first * WORD, w.floats), self.source.scale / (cap or 1)
            )
            x = op("arith.mulf", op("math.tanh", x), cap) if cap else x
            behind = op("arith.subi", own, w.counting_from(first))
            is_seen = compare("ult", behind, min(self.source.window or 2**31, 2**31))
            scores.append(select(is_seen, x, -np.inf))
        greatest = greater(across(scores, greater), constant(LOWEST, w.floats))
        weights = [small_exp(op("arith.subf", x, greatest)) for x in scores]
        for number, weight in enumerate(weights):
            w.store(weight, row, number * w.target.vector_bytes)
        w.store(greatest, result, self.greatest_at)
        w.store(across(weights, partial(op, "arith.addf")), result, self.sum_at)

    def _clear(self, total: ir.Value) -> None:
        w = self.w
        for at in range(0, self.partial_bytes, w.target.vector_bytes):
            w.store(constant(LOWEST if at == self.greatest_at else 0, w.floats), total, at)

    def _merge(self, total: ir.Value, new: ir.Value) -> None:
        w = self.w
        maxima = [w.load(x, self.greatest_at, w.floats) for x in (total, new)]
        w.store(greatest := greater(*maxima), total, self.greatest_at)
        old_share, new_share = (small_exp(op("arith.subf", x, greatest)) for x in maxima)
        for at in (*range(0, self.greatest_at, w.target.vector_bytes), self.sum_at):
            kept = op("arith.mulf", w.load(total, at, w.floats), old_share)
            w.store(multiply_add(w.load(new, at, w.floats), new_share, kept), total, at)

    def _normalize(self, total: ir.Value, group: Size, row: Size) -> None:
        w = self.w
        inverse = op("arith.divf", 1, w.load(total, self.sum_at, w.floats))
        for at in range(0, self.greatest_at, w.target.vector_bytes):
            value = op("arith.mulf", w.load(total, at, w.floats), inverse)
            w.store(value, self.out, self._row_at(group, row) + at)
