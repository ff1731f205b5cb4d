"""Generates an `Attend`: the softmax follows each row's running maximum, block of keys by block."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from mlir import ir

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.lowering.emit import Values, branch, compare, constant, convert, op, select
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.attention.key_ranges import find_key_ranges
from dlcomp.lowering.gpu.attention.parts import attention_of
from dlcomp.lowering.gpu.blocks import OUTSIDE, Block, Launch, Place
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.matmul.epilogue import Placed, finish, in_runs
from dlcomp.lowering.gpu.matmul.feeds import Feed
from dlcomp.lowering.gpu.matmul.pipeline import TILES
from dlcomp.lowering.gpu.matmul.tiles import Slot, Tile
from dlcomp.lowering.gpu.runs import Run, elements, joined
from dlcomp.lowering.gpu.steps import (
    MMA_ROWS,
    REGISTERS_PER_BLOCK,
    WGMMA_ROWS,
    Attend,
    Mma,
    Multiply,
    Wgmma,
)
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.kernel import visible_key_bounds
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.lowering.schedule.planner import iterations
from dlcomp.support.choices import doublings

WIDEST_HEAD = 256
_SPARE_REGISTERS, _FOR_RANGES = 60, 12
_ENOUGH_BLOCKS = 3
"""On a multiprocessor, so that one multiplies while the others wait or take powers."""
_THREADS_OF_A_ROW = 8
"""Without tensor cores."""


class Attending:
    def __init__(self, nests: Sequence[Nest], step: Attend) -> None:
        attention = attention_of(nests)
        require(attention is not None, "the parts are not a matmul, a softmax and a matmul")
        assert attention is not None
        self.nests, self.attention = nests, attention
        kind, rows = (
            next(x for x in TILES if x.stored_as == step.by),
            sizes.bounds(nests[0].band[-1])[0],
        )
        require(attention.half is not None or not kind.is_narrow, "the operands are no half floats")

        def shaped(columns: int, depth: int) -> Multiply:
            """Each row stays within a warp."""
            if kind is Multiply:
                return kind(rows, columns, depth, 4, columns // _THREADS_OF_A_ROW, 1)
            return kind(rows, columns, depth, MMA_ROWS if kind is Mma else WGMMA_ROWS, columns, 1)

        self.scoring = shaped(step.keys, _padded(attention.scores.axes.summed))
        self.mixing = shaped(_padded(attention.mix.axes.columns), step.keys)

    @property
    def registers(self) -> int:
        """Of a thread, as a rule."""
        scoring, mixing = self.scoring, self.mixing
        sums = scoring.pieces * scoring.rows * (scoring.columns + mixing.columns) // scoring.threads
        fetched = scoring.columns * max(scoring.depth, mixing.columns) // scoring.threads
        return sums + (0 if scoring.is_narrow else fetched) + _SPARE_REGISTERS

    def launch(self) -> Launch:
        fused = [[nest[name] for name in nest.fused] for nest in self.nests]

        def run(block: Block, number: Size) -> None:
            scored, _, mixed = (Place(block.place(number, x, OUTSIDE).counters) for x in fused)
            with grid.one_step(block.writer):
                _OneBand(self, block, scored, mixed).run()

        threads, resident = self.scoring.threads, 0
        if isinstance(self.scoring, Wgmma) and visible_key_bounds(self.nests[0].kernel):
            # For the ranges of keys, the assembler would take a few registers that cost a block.
            fitting = REGISTERS_PER_BLOCK // (threads * (self.registers + _FOR_RANGES))
            resident = min(fitting, _ENOUGH_BLOCKS)
        return Launch(iterations(fused[0]), threads, run, resident=resident)


def _padded(loops: Sequence[Loop]) -> int:
    most = sizes.bounds(iterations(loops))[1]
    require(most <= WIDEST_HEAD, f"a head has at most {WIDEST_HEAD} features")
    return max(16, 1 << (most - 1).bit_length())


class _OneBand:
    """Values are on their way while the scores are computed, and the next keys while they mix."""

    def __init__(self, whole: Attending, block: Block, scored: Place, mixed: Place) -> None:
        self.block, self.attention, self.nests = block, whole.attention, whole.nests
        self.scored, self.mixed, self.count = scored, mixed, whole.scoring.columns
        scores, mix, steps = (
            whole.attention.scores,
            whole.attention.mix,
            (whole.scoring, whole.mixing),
        )
        self.scoring, self.mixing = (
            TILES[type(x)](block, x, mix.element, whole.attention.half) for x in steps
        )
        feed, rows = partial(Feed, whole.nests[0], self.scoring), whole.scoring.rows
        self.queries = feed(scores.lhs, (scores.axes.rows, scores.axes.summed), rows, scored)
        self.keys = feed(scores.rhs, (scores.axes.columns, scores.axes.summed), self.count, scored)
        axes = mix.axes.columns, mix.axes.summed
        self.values = Feed(whole.nests[2], self.mixing, mix.rhs, axes, whole.mixing.columns, mixed)
        self.powers = self.mixing.allocate(rows, is_along_sum=True)
        lanes = (first + block.thread % WARP for first in range(0, rows, WARP))
        queries = [block.place(x, scores.axes.rows, scored) for x in lanes]
        self.ranges = find_key_ranges(block, whole.nests[0], queries, iterations(mix.axes.summed))

    def run(self) -> None:
        block, mix = self.block, self.attention.mix
        zero, length = constant(0, mix.element), iterations(mix.axes.summed)
        (start, end), all_turns = self.ranges.visible, sizes.ceildiv(length, self.count)
        first = start // self.count

        def turn(number: Size, state: Values) -> Values:
            return self._turn(rows, block.named(first + number, all_turns), state)

        sent = self._send_for(self.queries, 0, 0), self._send_for(self.keys, first * self.count, 0)
        for arrive in sent:
            arrive()
        # It is finite, so that a row whose first keys are all hidden meets no NaN.
        lowest = constant(float(np.finfo(np.float32).min), mix.element)
        rows = len({row for row, *_ in self.scoring.runs})
        state = [*[lowest] * rows, *[zero] * rows, *self.mixing.filled(zero)]
        state = block.repeat(sizes.ceildiv(end, self.count) - first, state, turn)
        totals = [self._across_row("arith.addf", [x]) for x in state[rows : 2 * rows]]
        factors = [op("arith.divf", 1, x) for x in totals]
        sums = _by_row(self.mixing, partial(op, "arith.mulf"), state[2 * rows :], factors)
        if self.attention.zeroes_nan or not sizes.at_most(1, length):
            has_no_keys = block.writer.condition(sizes.equal(length, 0))
            voids = [
                compare("ule", x, 0) if self.attention.zeroes_nan else has_no_keys for x in totals
            ]
            sums = _by_row(self.mixing, lambda x, is_void: select(is_void, 0, x), sums, voids)
        results = self.mixing.in_long_runs(sums)
        finish(block.writer, self.nests[2], in_runs(block, mix.axes, results, (0, 0), self.mixed))

    def _turn(self, rows: int, number: Size, state: Values) -> Values:
        peaks, totals, sums = state[:rows], state[rows : 2 * rows], state[2 * rows :]
        scoring, zero = self.scoring, constant(0, self.attention.mix.element)
        grid.barrier()
        arrive = self._send_for(self.values, 0, number)
        products = _added(scoring, (self.queries.slot(), self.keys.slot()), scoring.filled(zero))
        scores = self._masked(products, number)
        higher = [
            self._across_row("arith.maxnumf", [peak, *own])
            for peak, own in zip(peaks, _rows_of(scoring, scores))
        ]
        powers = _by_row(scoring, _exp_of_difference, scores, higher)
        if scoring.step.is_narrow:  # The total must be that of the weights as they are used.
            half = ir.Type.parse(str(self.attention.half))
            powers = [
                convert("arith.extf", convert("arith.truncf", x, half), x.type) for x in powers
            ]
        for row, column, run in scoring.as_they_lie(powers):
            self.mixing.put(self.powers, row, column, joined(run), is_along_sum=True)
        fading = [*map(_exp_of_difference, peaks, higher)]
        totals = [
            reduce(partial(op, "arith.addf"), own, op("arith.mulf", total, factor))
            for total, factor, own in zip(totals, fading, _rows_of(scoring, powers))
        ]
        sums = _by_row(self.mixing, partial(op, "arith.mulf"), sums, fading)
        arrive()
        grid.barrier()
        arrive = self._send_for(self.keys, (number + 1) * self.count, 0)
        sums = _added(self.mixing, (self.powers, self.values.slot()), sums)
        arrive()
        return [*higher, *totals, *sums]

    def _send_for(self, feed: Feed, first: Size, number: Size) -> Callable[[], None]:
        """Starts to fetch a tile. Gives what must be done before the barrier that awaits it."""
        if feed.can_copy:
            feed.copy(feed.slot(), first, number)
            grid.group_copies()
        fetched = [] if feed.can_copy else feed.fetch(first, number)

        def arrive() -> None:
            if feed.can_copy:
                grid.await_copies(0)
            else:
                feed.put(feed.slot(), fetched)
            feed.tile.publish()

        return arrive

    def _masked(self, products: Values, number: Size) -> Values:
        (start, end), first = self.ranges.plain, number * self.count
        is_plain = sizes.less_equal(start, first) * sizes.less_equal(first + self.count, end)
        if is_plain == 0:
            return self._scores(products, number)
        writer, scores = self.block.writer, partial(self._scores, products, number)
        types = [x.type for x in products]
        return branch(writer, writer.condition(is_plain), types, partial(scores, start), scores)

    def _scores(self, products: Values, number: Size, plain_key: Size | None = None) -> Values:
        """With the scale and the mask, which a `plain_key` stands for. Beyond the last key, -∞."""
        writer, matmul, (nest, softmax, _) = self.block.writer, self.attention.scores, self.nests
        stage, results = nest.kernel.stages[1], self.scoring.as_they_lie(products)
        body, corner, found = read_body(stage), (0, number * self.count), []
        (keys,) = matmul.axes.columns
        placed = in_runs(self.block, matmul.axes, results, corner, self.scored)
        for place, run in placed if plain_key is None else self._at_key(products, plain_key):
            (stored,) = Run(writer, nest, place, {matmul.accumulator: run}).results(body)
            taking = Run(writer, softmax, Place(lane=place.lane), {stage.outputs[0].buffer: stored})
            _, score = writer.unify([run, *taking.results(self.attention.widening)])
            key = place.counters[keys.counter]
            if plain_key is None and keys.span % self.count != 0:
                first = sizes.substitute(key, {place.lane: 0} if place.lane else {})
                score = select(
                    writer.condition(sizes.less_equal(first + 1, keys.span)), score, -math.inf
                )
            found += elements(score)
        return found

    def _at_key(self, products: Values, key: Size) -> Placed:
        axes = self.attention.scores.axes
        for row, _, run in self.scoring.as_they_lie(products):
            place = self.block.place(row, axes.rows, self.scored)
            place = replace(place, counters={**place.counters, axes.columns[0].counter: key})
            yield from ((place, product) for product in run)

    def _across_row(self, combiner: str, own: Values) -> ir.Value:
        distances = doublings(1, self.scoring.lanes_of_a_row // 2)
        return grid.across_lanes(combiner, reduce(partial(op, combiner), own), distances)


def _added(tile: Tile, slots: Sequence[Slot], sums: Values) -> Values:
    return tile.finish(tile.multiply(slots, tile.start(sums)))


def _rows_of(tile: Tile, values: Values) -> list[list[ir.Value]]:
    rows: dict[Size, list[ir.Value]] = {}
    for row, _, run in tile.as_they_lie(values):
        rows.setdefault(row, []).extend(run)
    return [*rows.values()]


def _by_row(
    tile: Tile, function: Callable[[ir.Value, ir.Value], ir.Value], values: Values, by: Values
) -> Values:
    """`by` has one value for each of a thread's rows."""
    of_row = dict(zip(dict.fromkeys(row for row, *_ in tile.runs), by, strict=True))
    return [function(x, of_row[row]) for row, _, run in tile.as_they_lie(values) for x in run]


def _exp_of_difference(x: ir.Value, peak: ir.Value) -> ir.Value:
    return op("math.exp2", op("arith.mulf", op("arith.subf", x, peak), math.log2(math.e)))
