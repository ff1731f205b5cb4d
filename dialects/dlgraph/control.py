"""Builds control flow: `scf` ops on tensors, whose regions may use any value from outside."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.tensor import DYNAMIC, Tensor, current_context
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.symbolic.size_ir import SizeWriter, sources
from dlcomp.dialects.symbolic.sizes import Size
from dlcomp.errors import DlcompError

Branch = Callable[[], Sequence[Tensor]]


class Draft:
    """Ops built aside, to learn what they give before it is decided where they go, if anywhere."""

    def __init__(self, block: ir.Block) -> None:
        self.block = block

    def commit(self) -> None:
        for operation in walk.operations(self.block):
            ir.InsertionPoint.current.block.append(operation)

    def defines(self, size: Size) -> bool:
        """Whether `size` is known only in here."""
        inside = set(walk.values_within(self.block.owner.operation))
        return any(source in inside for source in sources(size))


@contextmanager
def draft(arguments: Sequence[ir.Type] = ()) -> Iterator[Draft]:
    holder = ir.Operation.create("scf.execute_region", regions=1)
    try:
        yield Draft(holder.regions[0].blocks.append(*arguments))
    finally:
        _discard(holder)


def cond(condition: Size, then: Branch, otherwise: Branch) -> list[Tensor]:
    """The results of `then` unless `condition` is 0. The branches' sizes may differ."""
    if isinstance(condition, int):
        return list(then() if condition else otherwise())
    flag = SizeWriter().condition(condition)
    untyped = ir.Operation.create("scf.if", [], [flag], regions=2)
    outcomes = []
    for region, branch in zip(untyped.regions, (then, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            outcomes.append(list(branch()))
    types = _common_types(outcomes[0], outcomes[1], "the two branches")
    # Result types cannot change, and they are known only now.
    operation = ir.Operation.create("scf.if", types, [flag], regions=2)
    for block, region, results in zip(
        walk.blocks(untyped), operation.regions, outcomes, strict=True
    ):
        block.append_to(region)
        with ir.InsertionPoint(block):
            ir.Operation.create("scf.yield", operands=_retyped(results, types))
    untyped.erase()
    return [Tensor(result) for result in operation.results]


def while_loop(
    condition: Callable[[list[Tensor]], Tensor],
    step: Callable[[list[Tensor]], Sequence[Tensor]],
    initial: Sequence[Tensor],
) -> list[Tensor]:
    """Repeats `step` while `condition` holds, and gives the last values.

    Carried values may change size. `step` is traced again whenever one turns out to, so it must
    do nothing but build ops.
    """
    types = [tensor.value.type for tensor in initial]
    while True:
        loop = ir.Operation.create("scf.while", types, _retyped(initial, types), regions=2)
        before, after = (region.blocks.append(*types) for region in loop.regions)
        with ir.InsertionPoint(after):
            carried = [Tensor(argument) for argument in after.arguments]
            updated = list(step(carried))
            widened = _common_types(carried, updated, "the values before and after an iteration")
            if widened == types:
                ir.Operation.create("scf.yield", operands=_retyped(updated, types))
                break
        _discard(loop)
        types = widened
    with ir.InsertionPoint(before):
        flag = build.item(condition([Tensor(argument) for argument in before.arguments]))
        operands = [SizeWriter().condition(flag), *before.arguments]
        ir.Operation.create("scf.condition", operands=operands)
    return [Tensor(result) for result in loop.results]


def iterate(
    count: Size,
    step: Callable[..., Sequence[Tensor]],
    initial: Sequence[Tensor],
    go_on: Callable[..., Tensor] | None = None,
) -> list[Tensor]:
    """`state = step(i, *state)` for each int64 scalar `i` below `count`, while `go_on(*state)`.

    The state keeps its shapes.
    """

    def restated(state: Sequence[Tensor]) -> list[Tensor]:
        return [build.reshape(x, first.shape) for x, first in zip(state, initial, strict=True)]

    def condition(carried: list[Tensor]) -> Tensor:
        more = build.less(carried[0], count)
        return more if go_on is None else build.bitwise_and(more, go_on(*carried[1:]))

    def body(carried: list[Tensor]) -> list[Tensor]:
        return [carried[0] + 1, *restated(step(carried[0], *restated(carried[1:])))]

    return restated(while_loop(condition, body, [build.constant(0, INT64), *initial])[1:])


def _discard(operation: ir.Operation) -> None:
    current_context().analysis.forget(walk.values_within(operation))
    operation.erase()


def _retyped(tensors: Sequence[Tensor], types: Sequence[ir.Type]) -> list[ir.Value]:
    return [retype(tensor, to).value for tensor, to in zip(tensors, types, strict=True)]


def _common_types(left: Sequence[Tensor], right: Sequence[Tensor], what: str) -> list[ir.Type]:
    if len(left) != len(right):
        raise DlcompError(f"{what} must be as many, but are {len(left)} and {len(right)}")
    types: list[ir.Type] = []
    for a, b in zip(left, right, strict=True):
        if (a.dtype, a.rank) != (b.dtype, b.rank):
            raise DlcompError(f"{what} must agree in type and rank, but are {a.type} and {b.type}")
        pairs = zip(a.mlir_type.shape, b.mlir_type.shape, strict=True)
        shape = [x if x == y else DYNAMIC for x, y in pairs]
        types.append(ir.RankedTensorType.get(shape, a.mlir_type.element_type))
    return types
