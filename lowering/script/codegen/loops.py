"""Generates the loops of a scheduled script."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mlir import ir
from mlir.dialects import scf

from dlcomp.dialects.core import DYNAMIC, OpDict, walk
from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.codegen.lanes import VectorWriter, varies
from dlcomp.lowering.emit import branch, loop
from dlcomp.lowering.script.codegen.expansion import Expansion, likely_counts
from dlcomp.lowering.script.codegen.point import Arguments, Outside, Point
from dlcomp.lowering.script.codegen.registers import accumulators, in_registers
from dlcomp.lowering.script.codegen.statements import Evaluation, masked
from dlcomp.lowering.script.codegen.syntax import Allocate, For, If, Node, loops_of
from dlcomp.lowering.script.polyhedral.intrinsics import Match
from dlcomp.lowering.script.polyhedral.partials import with_partial_results
from dlcomp.lowering.script.polyhedral.program import Program
from dlcomp.lowering.script.polyhedral.steps import Scheduled
from dlcomp.passes.infra.rewrite import copy_block

LONG_UNROLL = 8
"""By how much a loop is unrolled that is too long to be written out."""
MOST_TESTS = 3
"""Of loops' counts, on one path. Each may triple the code."""


def _yielding_nothing(generate: Callable[..., None]) -> Callable[..., list[ir.Value]]:
    def body(*arguments: Point) -> list[ir.Value]:
        generate(*arguments)
        return []

    return body


class Generator:
    def __init__(self, scheduled: Scheduled) -> None:
        self.scheduled, self.writer = scheduled, VectorWriter()
        self.expansion = Expansion(scheduled.target)
        self.inner = OpDict((x.operations[0], x) for x in scheduled.programs[1:])
        self._nodes: dict[Program, tuple[Node, ...]] = {}
        self._tests = 0

    def run(self) -> None:
        self._program(self.scheduled.programs[0], Arguments(self.writer), 1, is_in_task=False)

    def _program(self, program: Program, outside: Outside, copies: int, is_in_task: bool) -> None:
        if program not in self._nodes:
            self._nodes[program] = loops_of(with_partial_results(program))
        point = Point(self.writer, outside, program.defined, copies=copies, is_in_task=is_in_task)
        self._block(self._nodes[program], point)

    def _inner_program(self, operation: ir.Operation, around: Evaluation) -> bool:
        program = self.inner.get(operation)
        if program is None or any(x.work == operation for x in program.statements):
            return False
        self._program(program, around, around.point.copies, around.point.is_in_task)
        return True

    def _block(self, nodes: tuple[Node, ...], point: Point) -> None:
        """First tells full tiles from partial ones, as far out as that can be done."""
        has_room = self._tests < MOST_TESTS and self.expansion.room(nodes, point) >= 2**MOST_TESTS
        open_counts = list(self.expansion.open_counts(nodes, point)) if has_room else []
        if not open_counts:
            for node in nodes:
                self._node(node, point)
            return
        first = open_counts[0][0]
        counts = [*dict.fromkeys(count for each, count in open_counts if each is first)]
        cases: list[dict[Size, Size | None]] = [{x: sizes.bounds(x)[1] for x in counts}]
        likely, is_complete = likely_counts(counts[0])
        if is_complete := is_complete and len(counts) == 1:
            cases += [{counts[0]: n} for n in likely[1:]]
        elif self.expansion.width(first, point) > 1:
            cases.append({x: x for x in counts})
        self._tests += 1
        self._cases(cases, dict.fromkeys(counts, 0 if is_complete else None), nodes, point)
        self._tests -= 1

    def _cases(
        self,
        cases: Sequence[dict[Size, Size | None]],
        otherwise: dict[Size, Size | None],
        nodes: tuple[Node, ...],
        point: Point,
    ) -> None:
        def knowing(counts: dict[Size, Size | None]) -> None:
            self._block(
                nodes, replace(point, counts={**point.counts, **counts}, copies=point.copies * 2)
            )

        if not cases:
            return knowing(otherwise)
        tests = (
            sizes.equal(x, n) if isinstance(n, int) else sizes.less_equal(1, x)
            for x, n in cases[0].items()
        )
        self._if(
            sizes.product(tests),
            lambda: knowing(cases[0]),
            lambda: self._cases(cases[1:], otherwise, nodes, point),
        )
        return None

    def _if(
        self,
        condition: Size,
        then: Callable[[], None],
        otherwise: Callable[[], None] = lambda: None,
    ) -> None:
        if isinstance(condition, int):
            (then if condition else otherwise)()
        else:
            flag = self.writer.condition(condition)
            branch(self.writer, flag, [], _yielding_nothing(then), _yielding_nothing(otherwise))

    def _node(self, node: Node, point: Point) -> None:
        if isinstance(node, For):
            self._loop(node, point)
        elif isinstance(node, Allocate):
            storage = node.storage
            place = point.allocate(tuple(map(point.size, storage.shape)), storage.buffer.element)
            self._block(node.body, replace(point, places={**point.places, storage: place}))
        elif not isinstance(node, If):
            Evaluation(node, point, self._inner_program).run()
        elif not varies(condition := point.size(node.condition)):
            self._if(
                condition,
                lambda: self._block(node.body, point),
                lambda: self._block(node.otherwise, point),
            )
        else:
            for body, holds in ((node.body, condition), (node.otherwise, 1 - condition)):
                if body:
                    run = _yielding_nothing(partial(self._block, body))
                    masked(point, self.writer.condition(holds), [], run)

    def _loop(self, node: For, point: Point) -> None:
        kind, is_alone = node.mark.kind, point.lane is None
        start, count, width = (
            point.size(node.start),
            point.size(node.count),
            self.expansion.width(node, point),
        )
        if kind == "parallel" and is_alone and not point.is_in_task:
            self._parallel(node, point)
        elif kind == "intrinsic" and is_alone and (match := self._match(node, point)):
            self._if(
                point.size(match.condition),
                lambda: self._intrinsic(node, match, point),
                lambda: self._serial(node, point, start, start + count),
            )
        elif (copies := self.expansion.copies(node, point)) is not None:
            for copy in copies:
                self._block(node.body, copy)
        elif width > 1:
            self._in_vectors(node, point, start, sizes.maximum(count, 0), width)
        elif (
            kind == "unroll"
            and sizes.bounds(count)[1] > self.expansion.most(node, point) >= LONG_UNROLL
        ):
            whole = start + sizes.maximum(count, 0) // LONG_UNROLL * LONG_UNROLL
            inside = replace(point, copies=point.copies * LONG_UNROLL)

            def unrolled(at: Size) -> None:
                for offset in range(LONG_UNROLL):
                    self._block(node.body, inside.at(node.counter, at + offset))

            self._repeat(node.counter, (start, whole, LONG_UNROLL), unrolled)
            self._serial(node, point, whole, start + count)
        else:
            self._serial(node, point, start, start + count)

    def _repeat(
        self, counter: Symbol, limits: Sequence[Size], body: Callable[[Size], None]
    ) -> None:
        def step(value: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
            self.writer.written[counter.expr] = value
            body(counter.expr)
            return []

        if not sizes.at_most(limits[1], limits[0]):
            loop(self.writer, self.writer.write_all(limits), [], step)

    def _accumulating(
        self, node: For, point: Point, limits: Sequence[Size], inside: Callable[[Point], Point]
    ) -> None:
        """`inside` gives the point of the body."""
        uses = accumulators(node, inside(point), self.expansion)

        def run() -> None:
            with in_registers(uses, point) as holding:
                self._repeat(
                    node.counter, limits, lambda _: self._block(node.body, inside(holding))
                )

        self._if(sizes.less_equal(limits[0] + 1, limits[1]) if uses else 1, run)

    def _serial(self, node: For, point: Point, start: Size, stop: Size) -> None:
        self._accumulating(node, point, (start, stop, 1), lambda x: x)

    def _in_vectors(self, node: For, point: Point, start: Size, count: Size, width: int) -> None:
        whole, vector = start + count // width * width, self.expansion.vector
        self._accumulating(
            node, point, (start, whole, width), lambda x: vector(node, x, node.counter.expr, width)
        )
        if not self.scheduled.target.has_cheap_masks:
            self._serial(node, point, whole, start + count)
        elif (rest := count % width) != 0:
            self._if(
                sizes.less_equal(1, rest),
                lambda: self._block(node.body, vector(node, point, whole, rest)),
            )

    def _parallel(self, node: For, point: Point) -> None:
        """Parallel loops that form a box are one grid. Any other inside runs on one thread."""
        grid = [node]
        while len(body := grid[-1].body) == 1 and isinstance(inner := body[0], For):
            bounds = sizes.symbols(inner.start) | sizes.symbols(inner.count)
            if inner.mark.kind != "parallel" or any(x.counter in bounds for x in grid):
                break
            grid.append(inner)
        counts = [self.writer.write(sizes.maximum(point.size(x.count), 0)) for x in grid]
        forall = scf.ForallOp([0] * len(grid), counts, [1] * len(grid))
        with self.writer.inside(forall.body):
            for each, number in zip(grid, forall.body.arguments, strict=True):
                first = self.writer.write(point.size(each.start))
                self.writer.written[each.counter.expr] = emit("arith.addi", first, number)
            self._block(grid[-1].body, replace(point, is_in_task=True))
            scf.InParallelOp()

    def _match(self, node: For, point: Point) -> Match | None:
        try:
            match = self.scheduled.intrinsics[node.mark.detail].match(node)
        except DlcompError:
            return None
        for storage in (tile.element.storage for tile in match.tiles):
            # A program around this one may have given the buffer another shape.
            strides = map(point.size, sizes.row_major_strides(storage.shape))
            if point.place(storage).strides != tuple(strides):
                return None
        return match

    def _intrinsic(self, node: For, match: Match, point: Point) -> None:
        body, views = walk.body(self.scheduled.intrinsics[node.mark.detail].lowering), []
        for tile, argument in zip(match.tiles, body.arguments, strict=True):
            place, rank = point.place(tile.element.storage), len(tile.strides)
            dynamic = [place.start + point.size(tile.start), *map(point.size, tile.strides[:-1])]
            views.append(
                emit(
                    "memref.reinterpret_cast",
                    place.row,
                    *self.writer.write_all(dynamic),
                    to=argument.type,
                    static_offsets=ir.DenseI64ArrayAttr.get([DYNAMIC]),
                    static_sizes=ir.DenseI64ArrayAttr.get(argument.type.shape),
                    static_strides=ir.DenseI64ArrayAttr.get(
                        [DYNAMIC] * (rank - 1) + [1] * (rank > 0)
                    ),
                    operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, 0, len(dynamic) - 1]),
                )
            )
        copy_block(body, views)
