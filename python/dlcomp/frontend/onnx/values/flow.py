"""Branches and loops over values of any form, on top of `control`, which knows only tensors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.control import Draft, draft
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape
from dlcomp.frontend.onnx.values.forms import Form, pack_all, unpack_all
from dlcomp.frontend.onnx.values.kinds import Value, content_of
from dlcomp.frontend.onnx.values.static import static_size
from dlcomp.passes.infra.rewrite import copy_block

Branch = Callable[[], Sequence[Value]]

_FIRST_CAPACITY = 4


def choose(condition: Size, then: Branch, otherwise: Branch) -> list[Value]:
    """As `control.cond`."""
    if isinstance(condition, int):
        return list(then() if condition else otherwise())
    with draft() as first, draft() as second:
        left, right = _attempt(first, then), _attempt(second, otherwise)
        if isinstance(left, LocatedError):
            return _insist(sizes.equal(condition, 0), left, second, right)
        if isinstance(right, LocatedError):
            return _insist(1 - sizes.equal(condition, 0), right, first, left)
        require(len(left) == len(right), "the two branches must have as many outputs")
        pairs = [(Form.of(a), Form.of(b)) for a, b in zip(left, right)]
        if any(
            len(a.shape) != len(b.shape)
            for a, b in pairs
            if a.shape is not None and b.shape is not None and not a.is_sequence
        ):
            static_size(condition, "the condition of branches whose outputs differ in rank")
        forms = [a.join(b) for a, b in pairs]

        def finish(taken: Draft, results: Sequence[Value]) -> list[Tensor]:
            taken.commit()
            return pack_all(forms, results)

        tensors = control.cond(
            condition, lambda: finish(first, left), lambda: finish(second, right)
        )
    return unpack_all(forms, tensors)


def _attempt(aside: Draft, branch: Branch) -> list[Value] | LocatedError:
    try:
        with ir.InsertionPoint(aside.block):
            return list(branch())
    except LocatedError as error:
        return error


def _insist(
    condition: Size, failure: LocatedError, other: Draft, results: list[Value] | LocatedError
) -> list[Value]:
    """A branch may be impossible for the sizes at hand. That is an error only if it is taken."""
    if isinstance(results, LocatedError):
        raise failure
    with failure.location:
        build.check(condition, failure.cause.replace("{}", "{ }"))
    other.commit()
    return results


@dataclass(frozen=True)
class Iteration:
    """What the body of a loop gives."""

    go_on: Tensor
    state: Sequence[Value]
    rows: Sequence[Value]
    """To be stacked over all iterations."""


Body = Callable[[Tensor, list[Value]], Iteration]
"""Takes the number of the iteration and the state. It may be traced several times."""


@dataclass(frozen=True)
class _Plan:
    state: list[Form]
    last_state: list[Form]
    rows: list[Form]
    may_stop: bool
    body: ir.Block
    """Takes the count and the state's parts; yields the flag, the rows and the state's parts."""


def repeat(
    limit: Size | None, start: Tensor, body: Body, initial: Sequence[Value]
) -> tuple[list[Value], list[Tensor]]:
    """The last state and the stacked rows, of at most `limit` iterations; none unless `start`."""
    with _planned(body, initial) as plan:
        return _build_loop(limit, start, plan, initial)


def _build_loop(
    limit: Size | None, start: Tensor, plan: _Plan, initial: Sequence[Value]
) -> tuple[list[Value], list[Tensor]]:
    trips = None
    if limit is not None and not plan.may_stop:
        trips = sizes.maximum(limit, 0) * build.item(start)
    stacks = [_Stack(form, trips) for form in plan.rows]

    def condition(carried: list[Tensor]) -> Tensor:
        count, go_on, *_ = carried
        return go_on if limit is None else arrays.all_of(go_on, build.less(count, limit))

    def step(carried: list[Tensor]) -> list[Tensor]:
        count, _, *rest = carried
        # A copy, since tracing the body once more would double the work at each level of nesting.
        given = zip([count, *rest[len(stacks) :]], plan.body.arguments, strict=True)
        arguments = [retype(tensor, formal.type).value for tensor, formal in given]
        go_on, *results = map(Tensor, copy_block(plan.body, arguments))
        buffers = [s.push(buffer, count, row) for s, buffer, row in zip(stacks, rest, results)]
        return [count + 1, go_on, *buffers, *results[len(stacks) :]]

    first = [build.constant(0, INT64), start, *(stack.empty() for stack in stacks)]
    count, _, *rest = control.while_loop(condition, step, first + pack_all(plan.state, initial))
    length = sizes.maximum(build.item(count), 0) if trips is None else trips
    state = unpack_all(plan.state, rest[len(stacks) :])
    rows = [build.narrow(buffer, 0, 0, length) for buffer in rest[: len(stacks)]]
    return [*map(_as_in_body, state, plan.last_state)], rows


@contextmanager
def _planned(body: Body, initial: Sequence[Value]) -> Iterator[_Plan]:
    """Traces the body until the forms of the state hold what an iteration makes of them."""
    forms = [*map(Form.of, initial)]
    while True:
        types = [part.mlir_type() for form in (Form(INT64, ()), *forms) for part in form.parts()]
        with draft(types) as aside:
            with ir.InsertionPoint(aside.block):
                count, *tensors = map(Tensor, aside.block.arguments)
                result = body(count, unpack_all(forms, tensors))
                after, rows = [*map(Form.of, result.state)], [*map(Form.of, result.rows)]
                joined = [old.join(new) for old, new in zip(forms, after, strict=True)]
                if joined != forms:
                    forms = joined
                    continue
                may_stop = build.item(result.go_on) != 1
                values = [result.go_on, *pack_all(rows + forms, [*result.rows, *result.state])]
                ir.Operation.create("scf.yield", operands=[tensor.value for tensor in values])
            yield _Plan(forms, after, rows, may_stop, aside.block)
            return


def _as_in_body(value: Value, form: Form) -> Value:
    """A loop may start from an optional that its body fills. Its result is then no optional."""
    return value if form.is_optional else content_of(value)


class _Stack:
    """Collects a row per iteration in a buffer, which doubles unless its size is known."""

    def __init__(self, row: Form, trips: Size | None) -> None:
        if row.dtype is None or row.shape is None or row.is_sequence or row.is_optional:
            raise DlcompError("a scan output must be a tensor")
        self.dtype, self.shape, self.trips = row.dtype, row.shape, trips
        self.grows = trips is None or None in row.shape

    def empty(self) -> Tensor:
        capacity = 0 if self.grows or self.trips is None else self.trips
        shape = checked_shape([capacity, *(size or 0 for size in self.shape)])
        return build.full(shape, 0, self.dtype)

    def push(self, buffer: Tensor, count: Tensor, row: Tensor) -> Tensor:
        if self.grows:
            used = sizes.maximum(build.item(count), 0)
            for old, new in zip(buffer.shape[1:], row.shape):
                is_steady = sizes.maximum(sizes.equal(used, 0), sizes.equal(old, new))
                build.check(is_steady, "a size of a scan output changes from {} to {}", old, new)
            capacity = 2 * used + _FIRST_CAPACITY if self.trips is None else self.trips
            room = [new - old for new, old in zip((capacity, *row.shape), buffer.shape)]
            (buffer,) = control.cond(
                sizes.less_equal(buffer.shape[0], used),
                lambda: [build.pad(buffer, [0] * buffer.rank, room)],
                lambda: [buffer],
            )
        return arrays.put(buffer, count, row)
