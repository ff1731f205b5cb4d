"""`grad` and `value_and_grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.dialects.io.files import module_text
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.jit import MOST_VARIANTS, Call, Compiled, Jitted
from dlcomp.frontend.tracing.tracer import Array, at_users_line
from dlcomp.frontend.tracing.values import dtype_of, is_weak, tensor
from dlcomp.passes.autodiff.backward import gradients
from dlcomp.support.digest import digest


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
    numbers = list(argnums) if isinstance(argnums, tuple | list) else [argnums]
    if not callable(function) or not all(type(number) is int for number in numbers):
        raise DlcompError("a gradient needs a function, and argnums that are an int or several")

    @functools.wraps(function, updated=())
    def both(*positional: Any, **named: Any) -> Any:
        arguments = list(positional)
        with at_users_line():
            chosen = [_position(number, len(arguments)) for number in numbers]
            for number in set(chosen):
                arguments[number] = trees.tree_map(
                    functools.partial(_watched, number), arguments[number]
                )
        sources, structure = trees.flatten(tuple(arguments[number] for number in chosen))
        result = function(*arguments, **named)
        with at_users_line():
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise DlcompError("with has_aux, the function must return a pair")
            found = gradients(
                _scalar(result[0] if has_aux else result), [x.tensor for x in sources]
            )
        grads = trees.unflatten(
            structure, (Array(x.value, y.is_weak) for x, y in zip(found, sources))
        )
        return arrange(result, grads if isinstance(argnums, tuple | list) else grads[0])

    return Retraced(both, function)


def _position(number: int, count: int) -> int:
    if not -count <= number < count:
        raise DlcompError(f"argnums has {number}, but {count} arguments were passed by position")
    return number % count


def _watched(number: int, x: Any) -> Array:
    if dtypes.kind(dtype_of(x)) != "float":
        raise DlcompError(f"only floats have gradients, but argument {number} has {dtype_of(x)}")
    return Array(Watch(tensor(x)).build().value, is_weak(x))


def _scalar(result: Any) -> Any:
    if isinstance(result, tuple | list | dict) or result is None or (found := tensor(result)).rank:
        shown = repr(result) if isinstance(result, Array) else f"a {type(result).__name__}"
        raise DlcompError(
            f"a gradient needs a scalar result, not {shown}", "sum it, or use has_aux"
        )
    return found


class Retraced(Jitted):
    """Nobody has asked for `jit`, so each call must see what the function captures at that time.

    It is compiled anew only if the trace differs.
    """

    def __init__(self, function: Callable[..., Any], inner: object) -> None:
        super().__init__(function)
        self._by_text = dict[tuple[str, trees.Structure], Compiled]()
        if isinstance(inner, Jitted):
            self._static, self._dynamic = inner._static, inner._dynamic
            self._options, self._threads, self._cache = inner._options, inner._threads, inner._cache

    def _is_static(self, name: str, value: Any) -> bool:
        return super()._is_static(name, value) or type(value) is int

    def _variant(self, call: Call) -> Compiled:
        module, results = self._trace(call)
        if (key := (digest(module_text(module).encode()), results)) not in self._by_text:
            if len(self._by_text) >= MOST_VARIANTS:
                self._by_text.clear()
            self._by_text[key] = self._compiled(module, results)
        return self._by_text[key]
