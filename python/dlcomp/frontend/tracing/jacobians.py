"""`vjp`, `jvp` and `jacobian`: the derivatives of functions whose results are arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dlcomp.dialects.core import Tensor, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Draw
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.gradients import argument_numbers, split_aux, watch, watched
from dlcomp.frontend.tracing.jit import Jitted, Retraced
from dlcomp.frontend.tracing.tracer import Array, at_users_line
from dlcomp.frontend.tracing.values import is_tracing, tensor
from dlcomp.passes.autodiff.backward import Linearization
from dlcomp.passes.batching.vectorize import vectorize


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from its cotangent to a tuple of the primals'.

    With `has_aux`, `function` gives a pair, whose second is not differentiated and comes last.
    """
    if not is_tracing():
        return _vjp_of_arrays(function, primals, has_aux)
    variables, result, aux, linear = _linearized(function, primals, has_aux)

    def pull_back(cotangent: Any) -> Any:
        with at_users_line():
            found = linear.pull_back(tensors_like(result, cotangent, "the cotangent"))
        return _as_tree(variables, found)

    return result, pull_back, *aux


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`function(*primals)`, and its derivative in the direction of `tangents`."""
    are_listed = isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)
    require(are_listed, "jvp takes a tuple of primals and one of tangents")
    if not is_tracing():
        both = Retraced(lambda x, y: jvp(function, x, y, has_aux), function)
        return tuple(both(primals, tangents))
    variables, result, aux, linear = _linearized(function, primals, has_aux)
    with at_users_line():
        found = linear.push_forward(tensors_like(variables, tangents, "the tangents"))
    return result, _as_tree(result, found), *aux


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted:
    """As `grad`, of each element of the result. Its axes come before those of the argument."""
    numbers = argument_numbers(function, argnums)

    @functools.wraps(function, updated=())
    def derivatives(*positional: Any, **named: Any) -> Any:
        arguments, chosen = watch(positional, numbers)
        result, aux = split_aux(function(*arguments, **named), has_aux)
        sources = [x.tensor for x in trees.flatten(chosen)[0]]

        def of_leaf(leaf: Any) -> Any:
            output = tensor(leaf)
            linear, count = Linearization([output], sources), sizes.product(output.shape)
            units = build.equal(build.iota([count, count], 0), build.iota([count, count], 1))
            basis = build.reshape(build.cast(units, output.dtype), [count, *output.shape])
            rows = vectorize(linear.pull_back, [basis], count)
            found = _as_tree(chosen, [build.reshape(x, output.shape + x.shape[1:]) for x in rows])
            return found if isinstance(argnums, tuple | list) else found[0]

        with at_users_line():
            found = trees.tree_map(of_leaf, result)
        return (found, *aux) if has_aux else found

    return Retraced(derivatives, function)


def tensors_like(model: Any, tree: Any, what: str) -> list[Tensor]:
    """The leaves of `tree`, in the types and shapes of those of `model`. None stands for zeros."""
    wanted, structure = trees.flatten(model)
    given = trees.leaves_like(structure, trees.with_gaps_filled(tree, model, _zeros_like), what)
    return [
        expect_shape(tensor(x, like.dtype), what, *like.shape)
        for x, like in zip(given, map(tensor, wanted))
    ]


def _zeros_like(x: Any) -> Tensor:
    return build.full((like := tensor(x)).shape, 0, like.dtype)


def _as_tree(model: Any, leaves: Sequence[Tensor]) -> Any:
    return trees.unflatten(trees.flatten(model)[1], (Array(x.value) for x in leaves))


def _linearized(
    function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Any, Any, tuple[Any, ...], Linearization]:
    with at_users_line():
        variables = tuple(watched(number, x) for number, x in enumerate(primals))
    result, aux = split_aux(function(*variables), has_aux)
    with at_users_line():
        outputs, sources = ([*map(tensor, trees.flatten(x)[0])] for x in (result, variables))
        return variables, result, aux, Linearization(outputs, sources)


def _vjp_of_arrays(
    function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Any, ...]:
    """The second program computes the forward pass again, from copies of the primals."""
    kept = trees.tree_map(lambda x: x if np.isscalar(x) else np.array(x), primals)
    forward = Retraced(lambda x: vjp(function, *x, has_aux=has_aux)[::2], function)
    require(
        not walk.nested(forward.lower(kept).operation, Draw.name),
        "outside jit, vjp would draw other random numbers for the backward pass",
    )
    result, *aux = forward(kept)
    backward = Jitted(lambda x, g: vjp(function, *x, has_aux=has_aux)[1](g))
    backward.compile(kept, result)  # Now, before what `function` captures can change.

    def pull_back(cotangent: Any) -> Any:
        if is_tracing():
            return backward(kept, cotangent)
        return backward(
            kept, trees.tree_map(lambda y, g: np.asarray(g, y.dtype), result, cotangent)
        )

    return result, pull_back, *aux
