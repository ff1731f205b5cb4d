"""`custom_vjp` and `checkpoint`, which change how a function is differentiated."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.tracing import trees
from dlcomp.frontend.tracing.jacobians import tensors_like
from dlcomp.frontend.tracing.jit import Jitted, Retraced
from dlcomp.frontend.tracing.tracer import Array, at_users_line
from dlcomp.frontend.tracing.values import is_tracing, new_scope, tensor
from dlcomp.passes.autodiff.custom import Mark


class custom_vjp:
    """A decorator for a function whose VJP is given by `defvjp`.

    Args:
        nondiff_argnums: The arguments that are Python values, such as functions.
    """

    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fixed = function, sorted(nondiff_argnums)
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*arguments)` gives the result, and what to save for `backward`.

        `backward(*nondiff, saved, cotangent)` gives a tuple, with a cotangent or None for each
        other argument.
        """
        self._rules = forward, backward

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        if not is_tracing():
            return self._function(*positional, **named)
        if self._rules is None:
            raise DlcompError("a function under custom_vjp needs its rules", "call its defvjp")
        forward, backward = self._rules
        bound = inspect.signature(self._function).bind(*positional, **named)
        bound.apply_defaults()
        fixed = [bound.args[number] for number in self._fixed]
        inputs = tuple(x for number, x in enumerate(bound.args) if number not in self._fixed)
        pair = forward(*bound.args, **bound.kwargs)
        with at_users_line():
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            require(is_pair, "the forward rule must give (result, saved)")
            (outputs, of_result), (kept, of_saved) = map(trees.flatten, pair)
            leaves, of_inputs = trees.flatten(inputs)
            sources = [*map(tensor, leaves)]
            saved = [x for x in kept if isinstance(x, Array)]

            # The rule reads only what it is given, since the mark may have been copied by then.
            def rule(values: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
                with new_scope():
                    arrays = iter(values)
                    own = [
                        Array(next(arrays).value, x.is_weak) if isinstance(x, Array) else x
                        for x in kept
                    ]
                    cotangent = trees.unflatten(of_result, (Array(x.value) for x in given))
                    found = backward(*fixed, trees.unflatten(of_saved, iter(own)), cotangent)
                    model = trees.unflatten(of_inputs, arrays)
                    return tensors_like(model, found, "what the backward rule gives")

            mark = Mark([*map(tensor, outputs)], sources, [*map(tensor, saved), *sources], rule)
            return trees.unflatten(of_result, (Array(x.value) for x in mark.build()))


def checkpoint(function: Callable[..., Any]) -> Jitted:
    """The backward pass computes `function` again, so its inner values need not be kept."""

    @functools.wraps(function, updated=())
    def recomputed(*positional: Any, **named: Any) -> Any:
        with control.draft() as body:
            with ir.InsertionPoint(body.block), new_scope():
                leaves, structure = trees.flatten(function(*positional, **named))
                results = [*map(tensor, leaves)]

            def taken() -> list[Tensor]:
                body.commit()
                return results

            # A branch is run again for its gradient. No pass can tell that this is always taken.
            with at_users_line():
                types = [x.type for x in results]
                is_shaped = not any(body.defines(size) for x in types for size in x.shape)
                require(
                    is_shaped, "under checkpoint, the shape of a result must not depend on data"
                )
                always = build.item(Barrier(build.constant(True)).build())
                found = control.cond(
                    always, taken, lambda: [build.full(x.shape, 0, x.dtype) for x in types]
                )
        return trees.unflatten(structure, (Array(x.value) for x in found))

    return Retraced(recomputed, function)
