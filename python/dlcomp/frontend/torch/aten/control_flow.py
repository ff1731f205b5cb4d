"""Branches, loops and assertions."""

from collections.abc import Callable, Sequence
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, FLOAT64
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import is_float, put, take
from dlcomp.frontend.torch.aten.registry import Call, aten
from dlcomp.frontend.torch.tensors import to_dtype

Subgraph = Callable[[Sequence[Any]], list[Tensor]]


def _truth(value: Tensor | Size) -> Size:
    return build.item(build.cast(value, BOOL)) if isinstance(value, Tensor) else value


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    require(all(isinstance(x, Tensor) for x in values), "it gives something other than tensors")
    return [*values]


@aten("cond")
def cond(
    call: Call, test: Tensor | Size, then: Subgraph, otherwise: Subgraph, operands: Sequence[Any]
) -> list[Tensor]:
    return control.cond(
        _truth(test), lambda: _tensors(then(operands)), lambda: _tensors(otherwise(operands))
    )


@aten("while_loop")
def while_loop(
    call: Call, test: Subgraph, body: Subgraph, initial: Sequence[Any], others: Sequence[Any]
) -> list[Tensor]:
    return control.while_loop(
        lambda state: _tensors(test([*state, *others]))[0],
        lambda state: _tensors(body([*state, *others])),
        _tensors(initial),
    )


@aten("scan")
def scan(
    call: Call, body: Subgraph, initial: Sequence[Any], xs: Sequence[Any], others: Sequence[Any]
) -> list[Tensor]:
    """The last state, and then what each step gives besides, stacked."""
    carried, stacks = len(initial), call.node.meta["val"][len(initial) :]

    def step(number: Tensor, *state: Tensor) -> list[Tensor]:
        rows = [take(x, number) for x in xs]
        results = _tensors(body([*state[:carried], *rows, *others]))
        stacked = zip(state[carried:], results[carried:], strict=True)
        return [*results[:carried], *(put(stack, number, row) for stack, row in stacked)]

    empty = [build.full([*map(call.symbols.size, x.shape)], 0, to_dtype(x.dtype)) for x in stacks]
    return control.iterate(xs[0].shape[0], step, [*_tensors(initial), *empty])


@aten("map_impl")
def map_rows(call: Call, body: Subgraph, xs: Sequence[Any], others: Sequence[Any]) -> list[Tensor]:
    return scan(call, body, [], xs, others)


@aten("_assert_async", "_assert_async.msg", "_assert_scalar")
def assertion(call: Call, test: Tensor | Size, message: str = "an assertion failed") -> None:
    build.check(_truth(test), message.replace("{}", "{ }"))


@aten("sym_constrain_range", "sym_constrain_range_for_size")
def constrain(call: Call, size: Size, least: int | None, greatest: int | None) -> None:
    for low, high in ((least, size), (size, greatest)):
        if low is not None and high is not None:
            build.check(sizes.less_equal(low, high), "{} must be at most {}", low, high)


@aten("_assert_tensor_metadata")
def assert_metadata(call: Call, *_: Any) -> None:
    """Tracing has checked it."""


@aten("_local_scalar_dense")
def item(call: Call, x: Tensor) -> Tensor | Size:
    return build.reshape(build.cast(x, FLOAT64), ()) if is_float(x) else build.item(x)
