"""`grad` and `value_and_grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.jit import Jitted, Retraced
from dlcomp.frontend.tracing.tracer import Array, at_users_line
from dlcomp.frontend.tracing.values import dtype_of, is_weak, tensor
from dlcomp.passes.autodiff.backward import gradients


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted:
    """A function that gives the result of `function`, a scalar, and its gradients.

    Args:
        argnums: The position of the argument to differentiate by, or several for a tuple.
        has_aux: Whether `function` gives a pair, of which only the first is differentiated.
    """
    return _differentiated(function, argnums, has_aux, lambda value, found: (value, found))


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Jitted:
    """As `value_and_grad`, without the value. With `has_aux`, it gives `(gradients, aux)`."""
    return _differentiated(
        function, argnums, has_aux, lambda x, found: (found, x[1]) if has_aux else found
    )


def _differentiated(
    function: Callable[..., Any], argnums: Any, has_aux: bool, arrange: Callable[[Any, Any], Any]
) -> Jitted:
    numbers = argument_numbers(function, argnums)

    @functools.wraps(function, updated=())
    def both(*positional: Any, **named: Any) -> Any:
        arguments, chosen = watch(positional, numbers)
        sources, structure = trees.flatten(chosen)
        result = function(*arguments, **named)
        with at_users_line():
            found = gradients(_scalar(split_aux(result, has_aux)[0]), [x.tensor for x in sources])
        grads = trees.unflatten(
            structure, (Array(x.value, y.is_weak) for x, y in zip(found, sources))
        )
        return arrange(result, grads if isinstance(argnums, tuple | list) else grads[0])

    return Retraced(both, function)


def argument_numbers(function: object, argnums: Any) -> list[int]:
    numbers = list(argnums) if isinstance(argnums, tuple | list) else [argnums]
    if not callable(function) or not all(type(number) is int for number in numbers):
        raise DlcompError("a gradient needs a function, and argnums that are an int or several")
    return numbers


def watch(positional: Sequence[Any], numbers: Sequence[int]) -> tuple[list[Any], tuple[Any, ...]]:
    """The arguments, with variables in the place of those at `numbers`; and those alone."""
    arguments = list(positional)
    with at_users_line():
        chosen = [_position(number, len(arguments)) for number in numbers]
        for number in set(chosen):
            arguments[number] = watched(number, arguments[number])
    return arguments, tuple(arguments[number] for number in chosen)


def split_aux(result: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise DlcompError("with has_aux, the function must return a pair")
    return (result[0], (result[1],)) if has_aux else (result, ())


def _position(number: int, count: int) -> int:
    if not -count <= number < count:
        raise DlcompError(f"argnums has {number}, but {count} arguments were passed by position")
    return number % count


def watched(number: int, argument: Any) -> Any:
    def variable(x: Any) -> Array:
        if dtypes.kind(dtype := dtype_of(x)) != "float":
            raise DlcompError(f"only floats have gradients, but argument {number} has {dtype}")
        return Array(Watch(tensor(x)).build().value, is_weak(x))

    return trees.tree_map(variable, argument)


def _scalar(result: Any) -> Any:
    if isinstance(result, tuple | list | dict) or result is None or (found := tensor(result)).rank:
        shown = repr(result) if isinstance(result, Array) else f"a {type(result).__name__}"
        raise DlcompError(
            f"a gradient needs a scalar result, not {shown}", "sum it, or use has_aux"
        )
    return found
