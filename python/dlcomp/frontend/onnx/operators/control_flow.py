"""If, Loop and Scan."""

from collections.abc import Sequence

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn.arrays import check_within, entry, expect_shape, move_axis, pad_end
from dlcomp.frontend.onnx.graph import Subgraph
from dlcomp.frontend.onnx.registry import Ints, importer
from dlcomp.frontend.onnx.values.flow import Body, Iteration, choose, repeat
from dlcomp.frontend.onnx.values.forms import RanksDiffer
from dlcomp.frontend.onnx.values.kinds import Value, describe


def _flag(value: Value) -> Tensor:
    if not isinstance(value, Tensor) or value.dtype != dtypes.BOOL:
        raise DlcompError(f"the condition must be a bool, but is {describe(value)}")
    return build.reshape(value, ())


@importer("If")
def branch(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Value]:
    return choose(build.item(_flag(condition)), then_branch, else_branch)


@importer("Loop")
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *initial: Value, body: Subgraph
) -> list[Value]:
    carried = len(initial)
    require(body.output_count > carried, f"the body must have at least {carried + 1} outputs")
    true = build.constant(True)
    only_counts = condition is None and limit is not None

    def step(number: Tensor, state: list[Value]) -> Iteration:
        scalars = (build.reshape(x, [1] * body.input_rank(i)) for i, x in enumerate((number, true)))
        go_on, *results = body(*scalars, *state)
        return Iteration(
            true if only_counts else _flag(go_on), results[:carried], results[carried:]
        )

    trips = None if limit is None else build.item(limit)
    start = _flag(condition or true)
    try:
        state, rows = repeat(trips, start, step, initial)
    except RanksDiffer:
        state, rows = _repeat_after_first(trips, start, step, initial)
    return [*state, *rows]


def _repeat_after_first(
    limit: Size | None, start: Tensor, body: Body, initial: Sequence[Value]
) -> tuple[list[Value], list[Tensor]]:
    """Exporters start a sum from a scalar, and a growing tensor from an empty vector."""
    is_entered = build.item(start) * (1 if limit is None else sizes.less_equal(1, limit))
    build.check(is_entered, "a loop that changes the rank of a value must run at least once")
    first = body(build.constant(0, dtypes.INT64), list(initial))
    try:
        state, rows = repeat(
            None if limit is None else limit - 1,
            first.go_on,
            lambda number, carried: body(number + 1, carried),
            first.state,
        )
    except RanksDiffer as error:
        raise DlcompError(error.message) from None
    heads = [row for row in first.rows if isinstance(row, Tensor)]
    # With no more iterations, the tails do not know the sizes of a row.
    tails = [build.reshape(x, [x.shape[0], *head.shape]) for x, head in zip(rows, heads)]
    return state, [build.concat([build.unsqueeze(a, [0]), b], 0) for a, b in zip(heads, tails)]


@importer("Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Value]:
    initial, scanned = _state_and_scanned(inputs, body, num_scan_inputs)
    steps = zip(scanned, _each(scan_input_axes, scanned), _each(scan_input_directions, scanned))
    sources = [_directed(move_axis(x, axis, 0), backward) for x, axis, backward in steps]
    length = _common_size(sources, 0, "the lengths of the scan inputs")

    def step(number: Tensor, state: list[Value]) -> Iteration:
        results = body(*state, *(entry(x, 0, build.item(number)) for x in sources))
        return Iteration(build.constant(True), results[: len(state)], results[len(state) :])

    state, rows = repeat(length, build.constant(True), step, initial)
    stacked = zip(rows, _each(scan_output_axes, rows), _each(scan_output_directions, rows))
    return [*state, *(move_axis(_directed(x, backward), 0, axis) for x, axis, backward in stacked)]


@importer("Scan", since=8)
def scan_each_of_batch(
    lengths: Tensor | None = None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Ints = (),
) -> list[Tensor]:
    initial, scanned = _state_and_scanned(inputs, body, num_scan_inputs)
    batch = _common_size(inputs, 0, "the batch sizes")
    longest = _common_size(scanned, 1, "the lengths of the scan inputs")
    if lengths is not None:
        lengths = check_within(expect_shape(lengths, "the lengths", batch), "lengths", 0, longest)

    def step(number: Tensor, _: list[Value]) -> Iteration:
        index = build.item(number)
        length = longest if lengths is None else build.item(entry(lengths, 0, index))
        results = scan(
            *(entry(x, 0, index) for x in initial),
            *(build.narrow(entry(x, 0, index), 0, 0, length) for x in scanned),
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        state, rows = results[: len(initial)], results[len(initial) :]
        padded = [pad_end(x, 0, longest) for x in rows if isinstance(x, Tensor)]
        return Iteration(build.constant(True), [], state + padded)

    return repeat(batch, build.constant(True), step, [])[1]


def _state_and_scanned(
    inputs: Sequence[Tensor], body: Subgraph, scanned: int
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    require(1 <= scanned <= len(inputs), f"num_scan_inputs cannot be {scanned}")
    carried = len(inputs) - scanned
    require(body.output_count >= carried, f"the body must have at least {carried} outputs")
    return inputs[:carried], inputs[carried:]


def _each(values: Ints, tensors: Sequence[Tensor]) -> Ints:
    require(len(values) in (0, len(tensors)), f"{list(values)} must have {len(tensors)} entries")
    return values or (0,) * len(tensors)


def _directed(x: Tensor, backward: int) -> Tensor:
    return build.flip(x, 0) if backward else x


def _common_size(tensors: Sequence[Tensor], axis: int, what: str) -> Size:
    first, *others = (x.shape[build.axis_index(axis, x.rank)] for x in tensors)
    for other in others:
        build.check_equal(first, other, what)
    return first
