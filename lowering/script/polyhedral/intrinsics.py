"""Intrinsics: a script that says what a small nest does, and a function that does it better."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import OpDict, Sizes, functions, walk
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.script.codegen.syntax import Element, For, Instance, Node, loops_of
from dlcomp.lowering.script.polyhedral.reading import read_script
from dlcomp.lowering.script.polyhedral.statements import buffer_of

BEHAVIOUR, LOWERING = "behaviour", "lowering"
"""The functions of an intrinsic's module, which a script carries at the start of its body."""
_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "max", "min")


@dataclass(frozen=True)
class Tile:
    """What is passed for one argument: where it starts, and its strides."""

    element: Element
    start: Size
    strides: Sizes


@dataclass(frozen=True)
class Match:
    condition: Size
    """Where it does not hold, the loops are shorter than the intrinsic's."""
    tiles: list[Tile]


def _perfect_nest(node: Node) -> tuple[list[For], Instance]:
    loops = []
    while isinstance(node, For) and len(node.body) == 1:
        loops.append(node)
        node = node.body[0]
    if not isinstance(node, Instance):
        raise DlcompError("it must be a perfect nest around one statement")
    return loops, node


class Intrinsic:
    def __init__(self, module: ir.Operation) -> None:
        members = {functions.name_of(x): x for x in functions.definitions(module)}
        if members.keys() != {BEHAVIOUR, LOWERING}:
            raise DlcompError(f"an intrinsic must have the functions {BEHAVIOUR} and {LOWERING}")
        self.module, self.lowering = module, members[LOWERING]
        self.arguments = list(walk.body(members[BEHAVIOUR]).arguments)
        nodes = loops_of(read_script(members[BEHAVIOUR])[0])
        try:
            if len(nodes) != 1:
                raise DlcompError("it must be one nest")
            self.loops, self.instance = _perfect_nest(nodes[0])
        except DlcompError as error:
            raise DlcompError(
                f"the behaviour of an intrinsic is refused: {error.message}"
            ) from None

    def match(self, outermost: For) -> Match:
        """The loops correspond in their order. Raises if the nest does something else."""
        loops, instance = _perfect_nest(outermost)
        if len(loops) != len(self.loops):
            raise DlcompError(f"it has {len(loops)} loops, and the intrinsic {len(self.loops)}")
        counters = {loop.counter for loop in loops}
        condition = sizes.product(sizes.equal(x.count, y.count) for x, y in zip(loops, self.loops))
        varying = (x for x in loops if (sizes.symbols(x.start) | sizes.symbols(x.count)) & counters)
        if condition == 0 or any(varying):
            counts = [[x.count for x in nest] for nest in (loops, self.loops)]
            raise DlcompError(f"its extents are {counts[0]}, and the intrinsic's {counts[1]}")
        pairs = _pairing(self.instance.statement.work, instance.statement.work)
        if pairs is None:
            raise DlcompError("its statement computes something else than the intrinsic's")
        given = instance.by_operation
        ours = {x.counter: x.start + y.counter.expr - y.start for x, y in zip(loops, self.loops)}
        tiles = []
        for argument in self.arguments:
            own = [x for x in self.instance.elements if buffer_of(x.access.operation) == argument]
            tiles.append(self._tile([(x, given[pairs[x.access.operation]]) for x in own], ours))
        written = [x.storage for x in instance.elements if x.access.writes]
        if sum(tile.element.storage in written for tile in tiles) > len(written):
            raise DlcompError("the buffer that it writes would be passed twice")
        return Match(condition, tiles)

    def _tile(self, uses: list[tuple[Element, Element]], counters: Mapping[Symbol, Size]) -> Tile:
        if not uses:
            raise DlcompError("the behaviour of the intrinsic must use each of its arguments")
        (own, first), zero = uses[0], {x.counter: x.start for x in self.loops}
        whole = sizes.row_major_strides(first.storage.shape)

        def address(element: Element) -> Size:
            return sizes.substitute(sizes.dot(element.index, whole), counters)

        strides: list[Size] = []
        for axis, at in enumerate(own.index):
            others = {x for n, y in enumerate(own.index) if n != axis for x in sizes.symbols(y)}
            movers = [x for x in zero if sizes.slope(at, x) == 1 and x not in others]
            stride = sizes.slope(address(first), movers[0]) if movers else 1
            strides.append(0 if stride is None else stride)
        starts = {
            address(theirs) - sizes.dot(ours.index, strides)
            if theirs.storage is first.storage and theirs.access.is_sure
            else None
            for ours, theirs in uses
        }
        start = starts.pop()
        if (
            starts
            or start is None
            or sizes.symbols(start) & zero.keys()
            or strides[-1:] not in ([], [1])
        ):
            raise DlcompError(
                f"'{first.storage.buffer.name}' is not indexed as the intrinsic's "
                f"'{own.storage.buffer.name}' is, with adjacent elements along its last axis"
            )
        return Tile(first, start, tuple(strides))


def _pairing(ours: object, theirs: object) -> OpDict[ir.Operation] | None:
    """Which op stands for which, if both compute the same from their loads."""
    if not isinstance(ours, ir.Operation) or not isinstance(theirs, ir.Operation):
        return None

    def pair(
        a: ir.Operation | None, b: ir.Operation | None, known: OpDict[ir.Operation]
    ) -> OpDict[ir.Operation] | None:
        if a is None or b is None or len(a.regions) > 0 or _kind(a) != _kind(b):
            return None
        if a in known:
            return known if known[a] == b else None
        count = {"memref.load": 0, "memref.store": 1}.get(a.name, len(a.operands))
        left, right = ([*map(walk.defining, x.operands[:count])] for x in (a, b))
        is_commutative = a.name.removeprefix("arith.").startswith(_COMMUTATIVE)
        for order in [right, right[::-1]] if is_commutative else [right]:
            found: OpDict[ir.Operation] | None = OpDict([*known.items(), (a, b)])
            for operands in zip(left, order):
                found = found and pair(*operands, found)
            if found:
                return found
        return None

    return pair(ours, theirs, OpDict())


def _kind(operation: ir.Operation) -> object:
    attributes = {x: y for x, y in operation.attributes.items() if x != "fastmath"}
    return operation.name, [result.type for result in operation.results], attributes
