"""`vmap`."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn.arrays import move_axis
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.jit import Jitted, Retraced
from dlcomp.frontend.tracing.tracer import Array, at_users_line
from dlcomp.frontend.tracing.values import new_scope, tensor
from dlcomp.passes.batching.vectorize import vectorize_noting


def vmap(function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted:
    """A function that applies `function` to each example of a batch, and stacks the results.

    Args:
        in_axes: The axis along which the examples lie, or None for what they share. Either one
            for all arguments, or a tuple with one for each, which may be nested as they are.
            Arguments that are passed by name have axis 0.
        out_axes: Likewise, where the results have that axis.
    """
    require(callable(function), f"vmap needs a function, not {type(function).__name__}")

    @functools.wraps(function, updated=())
    def mapped(*positional: Any, **named: Any) -> Any:
        leaves, structure = trees.flatten((positional, named))
        returned: list[Any] = []

        def on_one(rows: list[Tensor]) -> list[Tensor]:
            with new_scope():
                given = (Array(x.value) for x in rows)
                own = (x if axis is None else next(given) for x, axis in zip(leaves, axes))
                by_position, by_name = trees.unflatten(structure, own)
                returned.append(function(*by_position, **by_name))
                return [*map(tensor, trees.flatten(returned[0])[0])]

        with at_users_line():
            axes = [*_axes(in_axes, positional, "in_axes"), *_axes(0, named, "in_axes")]
            batches = [move_axis(tensor(x), y, 0) for x, y in zip(leaves, axes) if y is not None]
            require(len(batches) > 0, "vmap needs an argument with an axis to map over")
            size = batches[0].shape[0]
            for x in batches:
                build.check_equal(size, x.shape[0], "the sizes of the axes that vmap maps over")
            batches = [build.reshape(x, [size, *x.shape[1:]]) for x in batches]
            results = vectorize_noting(on_one, batches, size)
            placed = map(_placed, results, _axes(out_axes, returned[0], "out_axes"))
            return trees.unflatten(trees.flatten(returned[0])[1], placed)

    return Retraced(mapped, function)


def _axes(axes: Any, tree: Any, what: str) -> Iterator[int | None]:
    """One for each leaf. An axis in the place of a container is that of all in it."""
    if axes is None or type(axes) is int:
        yield from [axes] * len(trees.flatten(tree)[0])
        return
    own, wanted = trees.children(axes), trees.children(tree)
    if own is None or wanted is None or own.keys() != wanted.keys():
        shown = "an array" if wanted is None else f"{len(wanted)} items"
        raise DlcompError(f"{what} has {axes!r} in the place of {shown}")
    for key, part in wanted.items():
        yield from _axes(own[key], part, what)


def _placed(result: tuple[Tensor, Tensor | None], axis: int | None) -> Array:
    stacked, shared = result
    if axis is not None:
        return Array(move_axis(stacked, 0, axis).value)
    if shared is None:
        raise DlcompError("out_axes has None for a result that depends on the example")
    return Array(shared.value)
