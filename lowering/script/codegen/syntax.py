"""The loops that run a program's statements in its order, as isl generates them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import islpy as isl

from dlcomp.dialects.core import OpDict, Sizes
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.script.codegen.storage import Storage, storage_of
from dlcomp.lowering.script.polyhedral import sets
from dlcomp.lowering.script.polyhedral.program import Access, Mark, Piece, Program, Statement
from dlcomp.lowering.script.polyhedral.sets import CONTEXT, IN

# An iteration's own buffers need all its statements to stay in one copy of the loop's body.
CONTEXT.set_ast_build_group_coscheduled(1)
CONTEXT.set_ast_build_detect_min_max(1)


@dataclass(frozen=True, eq=False)
class For:
    counter: Symbol
    start: Size
    count: Size
    mark: Mark
    body: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class If:
    condition: Size
    body: tuple[Node, ...]
    otherwise: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Allocate:
    storage: Storage
    body: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Element:
    access: Access
    storage: Storage
    index: Sizes
    """Without the access's `rest`."""


@dataclass(frozen=True, eq=False)
class Instance:
    statement: Statement
    counters: Mapping[Symbol, Size]
    """Those of the source."""
    elements: tuple[Element, ...]

    @property
    def by_operation(self) -> OpDict[Element]:
        """The elements, by the load or store that accesses each."""
        return OpDict((x.access.operation, x) for x in self.elements)


Node: TypeAlias = For | If | Allocate | Instance


def nested(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if not isinstance(node, Instance):
            yield from nested(node.body + (node.otherwise if isinstance(node, If) else ()))


def schedule_tree(
    program: Program, piece: Piece | None = None, marks_bodies: bool = True
) -> isl.Schedule:
    """A band for each loop, under a mark with its name."""
    piece = piece or program.whole
    parts = [
        schedule_tree(program, x, marks_bodies)
        if isinstance(x, Piece)
        else isl.Schedule.from_domain(named(x))
        for x in program.children(piece)
    ]
    tree = reduce(isl.Schedule.sequence, parts)
    if piece.depth == 0:
        return tree
    values = (
        isl.UnionPwAff.from_pw_aff(
            x.levels[piece.depth - 1].value.set_tuple_id(IN, identifier(x.name))
        )
        for x in program.within(piece)
    )
    band = isl.MultiUnionPwAff.from_union_pw_aff(reduce(isl.UnionPwAff.union_add, values))
    if marks_bodies:
        body = (
            tree.get_root().child(0).insert_mark(identifier(f"body {program.pieces.index(piece)}"))
        )
        tree = body.get_schedule()
    tree = tree.align_params(band.get_space()).insert_partial_schedule(band)
    node = tree.get_root().child(0)
    if program.marks[piece.name].kind == "vectorize":  # Else it would test in each lane.
        node = node.band_member_set_ast_loop_type(0, isl.ast_loop_type.separate)
    return node.insert_mark(identifier(piece.name)).get_schedule()


def printed_tree(program: Program) -> str:
    if not program.statements:
        return ""
    printer = isl.Printer.to_str(CONTEXT).set_yaml_style(isl.yaml_style.BLOCK)
    return str(printer.print_schedule(schedule_tree(program, marks_bodies=False)).get_str())


def identifier(name: str) -> isl.Id:
    return isl.Id(name, context=CONTEXT)


def named(statement: Statement) -> isl.UnionSet:
    return isl.UnionSet.from_set(statement.domain.set_tuple_id(identifier(statement.name)))


def loops_of(program: Program) -> tuple[Node, ...]:
    return _Builder(program).nodes if program.statements else ()


class _Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.storages = {x: storage_of(program, x) for x in program.buffers.values()}
        self.indices: list[list[list[isl.AstExpr | None]]] = []
        """For each place where a statement is generated, the index of each of its accesses."""
        build = isl.AstBuild.from_context(program.context)
        build, self._callback = build.set_at_each_domain(self._record_indices)
        tree = build.node_from_schedule(schedule_tree(program))
        self.nodes = self._allocating(program.whole, self._read(tree, program.parameters.sizes, ()))

    def _record_indices(self, node: isl.AstNode, build: isl.AstBuild) -> isl.AstNode:
        """isl can simplify them only now, while it knows the loops around."""
        times = isl.Map.from_union_map(build.get_schedule())
        statement = self.program[times.get_tuple_name(IN)]
        iteration = times.reset_tuple_id(IN).reverse().as_pw_multi_aff()

        def here(function: isl.PwAff) -> isl.AstExpr | None:
            value = function.pullback_pw_multi_aff(iteration)
            return None if value.domain().is_empty() else build.expr_from_pw_aff(value)

        indices = (self.storages[x.buffer].coordinates(statement, x) for x in statement.accesses)
        self.indices.append([[*map(here, index)] for index in indices])
        return node.set_annotation(identifier(str(len(self.indices) - 1)))

    def _allocating(self, piece: Piece, body: tuple[Node, ...]) -> tuple[Node, ...]:
        for storage in reversed(self.storages.values()):
            body = (Allocate(storage, body),) if storage.piece == piece else body
        return body

    def _read(
        self, node: isl.AstNode, names: Mapping[str, Size], loops: tuple[str, ...]
    ) -> tuple[Node, ...]:
        kind, types = node.get_type(), isl.ast_node_type
        if kind == types.block:
            children = node.block_get_children()
            parts = (children.get_at(n) for n in range(len(children)))
            return tuple(x for part in parts for x in self._read(part, names, loops))
        if kind == types.mark:
            label, _, number = node.mark_get_id().get_name().partition(" ")
            body = self._read(node.mark_get_node(), names, loops if number else (*loops, label))
            return self._allocating(self.program.pieces[int(number)], body) if number else body
        if kind == types.if_:
            has_else = node.if_has_else_node()
            otherwise = self._read(node.if_get_else_node(), names, loops) if has_else else ()
            then = self._read(node.if_get_then_node(), names, loops)
            return (If(sets.to_size(node.if_get_cond(), names), then, otherwise),)
        return (
            self._loop(node, names, loops) if kind == types.for_ else (self._instance(node, names),)
        )

    def _loop(
        self, node: isl.AstNode, names: Mapping[str, Size], loops: tuple[str, ...]
    ) -> tuple[Node, ...]:
        iterator, start = (
            node.for_get_iterator().get_id().get_name(),
            sets.to_size(node.for_get_init(), names),
        )
        if node.for_is_degenerate():
            return self._read(node.for_get_body(), {**names, iterator: start}, loops)
        test, step = node.for_get_cond(), sets.to_size(node.for_get_inc(), names)
        is_strict = test.get_op_type() == isl.ast_expr_op_type.lt
        last = sets.to_size(test.get_op_arg(1), names) - is_strict
        count, first = (last - start) // step + 1, start if step == 1 else 0
        low, high = sizes.bounds(first)[0], sizes.bounds(first + count - 1)[1]
        counter = Symbol(loops[-1], low=low, high=max(low, high))
        value = counter.expr if step == 1 else start + step * counter.expr
        body = self._read(node.for_get_body(), {**names, iterator: value}, loops)
        return (For(counter, first, count, self.program.marks[loops[-1]], body),)

    def _instance(self, node: isl.AstNode, names: Mapping[str, Size]) -> Instance:
        call = node.user_get_expr()
        statement = self.program[call.get_op_arg(0).get_id().get_name()]
        counters = {
            counter: sign * sets.to_size(call.get_op_arg(position), names)
            for position, (counter, sign) in enumerate(statement.counters, 1)
        }
        indices = self.indices[int(node.get_annotation().get_name())]
        elements = tuple(
            Element(
                access,
                self.storages[access.buffer],
                tuple(0 if x is None else sets.to_size(x, names) for x in index),
            )
            for access, index in zip(statement.accesses, indices, strict=True)
        )
        return Instance(statement, counters, elements)
