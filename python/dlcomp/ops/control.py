"""Branches and loops on traced values, as in JAX. Their functions are traced, not run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from mlir import ir

from dlcomp.dialects.core import DType, Tensor, dtypes, format_shape
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.control import draft
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.tracing import recursion, trees, values
from dlcomp.frontend.tracing.tracer import Array, operation, traced


def _flag(x: Any) -> Tensor:
    flag = values.tensor(x, dtypes.BOOL)
    require(sizes.product(flag.shape) == 1, f"a condition must be one value, not {flag.type}")
    return build.reshape(flag, ())


def _common_type(a: Any, b: Any, what: str) -> DType:
    """Only a weak one changes its type."""
    common = values.result_type(a, b)
    if any(values.dtype_of(x) != common and not values.is_weak(x) for x in (a, b)):
        raise DlcompError(
            f"{what} must have one type, not {values.dtype_of(a)} and {values.dtype_of(b)}"
        )
    return common


@operation
def cond(
    condition: Any, then: Callable[..., Any], otherwise: Callable[..., Any], *operands: Any
) -> Any:
    """`then(*operands) if condition else otherwise(*operands)`. Only one of them runs."""
    test = build.item(_flag(condition))
    if isinstance(test, int):
        return trees.tree_map(traced, (then if test else otherwise)(*operands))
    if recursion.seeks_base_case():
        with suppress(recursion.PendingCall):
            return trees.tree_map(traced, then(*operands))
        return trees.tree_map(traced, otherwise(*operands))
    with draft() as first, draft() as second:
        with ir.InsertionPoint(first.block), values.new_scope():
            leaves, structure = trees.flatten(then(*operands))
            left = [(values.tensor(x), values.is_weak(x)) for x in leaves]
        with ir.InsertionPoint(second.block), values.new_scope():
            leaves = trees.leaves_like(
                structure, otherwise(*operands), "the second branch's result"
            )
            right = [(values.tensor(x), values.is_weak(x)) for x in leaves]
        pairs = [[Array(x.value, weak) for x, weak in pair] for pair in zip(left, right)]
        types = [_common_type(a, b, "what the branches give") for a, b in pairs]

        def finish(side: int) -> list[Tensor]:
            (first, second)[side].commit()
            return [values.tensor(pair[side], dtype) for pair, dtype in zip(pairs, types)]

        results = control.cond(test, lambda: finish(0), lambda: finish(1))
    weak = (a.is_weak and b.is_weak for a, b in pairs)
    return trees.unflatten(structure, map(Array, (x.value for x in results), weak))


class _State:
    """What a loop carries. A Python number in it takes the type that the body gives it."""

    def __init__(self, initial: Any) -> None:
        leaves, self.structure = trees.flatten(initial)
        self.first = [*map(traced, leaves)]

    def settle(self, step: Callable[[Any], Any]) -> None:
        """Traces `step` aside until the types hold."""
        while any(x.is_weak for x in self.first):
            with draft() as aside, ir.InsertionPoint(aside.block), values.new_scope():
                after = trees.leaves_like(
                    self.structure, step(self.tree(self.tensors)), "the next state"
                )
                kinds = [
                    (_common_type(a, b, "a state"), a.is_weak and values.is_weak(b))
                    for a, b in zip(self.first, after)
                ]
            if kinds == [(x.dtype, x.is_weak) for x in self.first]:
                return
            self.first = [
                Array(values.tensor(x, to).value, weak) for x, (to, weak) in zip(self.first, kinds)
            ]

    @property
    def tensors(self) -> list[Tensor]:
        return [x.tensor for x in self.first]

    def tree(self, carried: Sequence[Tensor]) -> Any:
        restated = (
            Array(build.reshape(x, y.tensor.shape).value, y.is_weak)
            for x, y in zip(carried, self.first)
        )
        return trees.unflatten(self.structure, restated)

    def checked(self, tree: Any) -> list[Tensor]:
        found = []
        for was, new in zip(self.first, trees.leaves_like(self.structure, tree, "the next state")):
            old = was.tensor
            value = values.tensor(new, _common_type(was, new, "a state, before and after a step,"))
            is_alike = value.rank == old.rank and 0 not in map(sizes.equal, old.shape, value.shape)
            shapes = " to ".join(format_shape(x.shape) for x in (old, value))
            require(is_alike, f"a state must keep its shape, but goes from {shapes}")
            for pair in zip(old.shape, value.shape):
                build.check_equal(*pair, "the sizes of a state before and after a step")
            found.append(build.reshape(value, old.shape))
        return found


@operation
def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], initial: Any) -> Any:
    """Repeats `state = body(state)` while `condition(state)`, and gives the last state."""
    state = _State(initial)
    if recursion.seeks_base_case():
        return state.tree(state.tensors)
    state.settle(body)

    def test(carried: list[Tensor]) -> Tensor:
        with values.new_scope():
            return _flag(condition(state.tree(carried)))

    def step(carried: list[Tensor]) -> list[Tensor]:
        with values.new_scope():
            return state.checked(body(state.tree(carried)))

    return state.tree(control.while_loop(test, step, state.tensors))


def fori_loop(start: Any, stop: Any, body: Callable[[Any, Any], Any], initial: Any) -> Any:
    """Repeats `state = body(i, state)` for each `i` in `range(start, stop)`."""
    return while_loop(lambda x: x[0] < stop, lambda x: (x[0] + 1, body(*x)), (start, initial))[1]


@operation
def scan(
    body: Callable[[Any, Any], Any],
    initial: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
) -> Any:
    """Does `state, y = body(state, x)` for each row of `xs`. Gives the state and each `y`."""
    leaves, structure = trees.flatten(xs)
    sources, state = [*map(values.tensor, leaves)], _State(initial)
    lengths = [
        *([] if length is None else values.shape_from(length)),
        *(x.shape[build.axis_index(0, x.rank)] for x in sources),
    ]
    require(len(lengths) > 0, "scan needs xs or a length")
    for other in lengths[1:]:
        build.check_equal(lengths[0], other, "the lengths of what is scanned")
    (count,) = build.check_shape(lengths[:1])

    def step(at: Tensor, carry: Any) -> Any:
        result = body(
            carry,
            trees.unflatten(structure, (Array(Gather(x, at, 0).build().value) for x in sources)),
        )
        require(
            isinstance(result, tuple | list) and len(result) == 2, "the body must return (state, y)"
        )
        return result

    zero = build.constant(0, dtypes.INT64)
    state.settle(lambda carry: step(zero, carry)[0])
    with draft() as aside, ir.InsertionPoint(aside.block), values.new_scope():
        rows, outputs = trees.flatten(step(zero, state.tree(state.tensors))[1])
        types = [values.tensor(row).type for row in rows]
        require(
            not any(map(aside.defines, (size for x in types for size in x.shape))),
            "the shape of y must not depend on data",
        )
    stacks, width = [build.full([count, *x.shape], 0, x.dtype) for x in types], len(state.first)

    def iteration(turn: Tensor, *carried: Tensor) -> list[Tensor]:
        at = build.sub(count - 1, turn) if reverse else turn
        with values.new_scope():
            after, ys = step(at, state.tree(carried[:width]))
            new = map(values.tensor, trees.leaves_like(outputs, ys, "y"))
            return state.checked(after) + [
                arrays.put(x, at, y) for x, y in zip(carried[width:], new)
            ]

    results = control.iterate(count, iteration, state.tensors + stacks)
    return state.tree(results[:width]), trees.unflatten(outputs, iter(results[width:]))
