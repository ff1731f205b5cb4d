"""The arrays that a traced function sees, and how a function on them is made."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np
from mlir import ir

from dlcomp.compiler.modules import new_entry
from dlcomp.dialects.core import dtypes, format_shape, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.locations import LocatedError, located, plain_errors
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.build import with_short_sizes
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing import trees, values

OPS: dict[str, Callable[..., Any]] = {}
"""What the operators and methods of `Array` call, by name. Importing `dlcomp.ops` fills it."""

_USE_COND = "use ops.cond or ops.where to branch, and ops.while_loop or ops.scan to loop"
_USE_STATIC = "if it stems from an argument that never changes, name that in jit(static=...)"


def _forwarded(name: str, *, swapped: bool = False) -> Callable[..., Any]:
    def method(self: Array, /, *others: Any, **named: Any) -> Any:
        # `np.sum(x)` calls `x.sum(out=None)`.
        named = {x: y for x, y in named.items() if y is not None or x not in ("out", "dtype")}
        operands = (*others, self) if swapped else (self, *others)
        return OPS[name](*operands, **named)

    return method


def _both_ways(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forwarded(name), _forwarded(name, swapped=True)


class Array(values.Traced):
    """Stands for an array while a function is traced. It has a type and a shape, but no values."""

    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("mod")
    __pow__, __rpow__ = _both_ways("power")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __lt__, __gt__ = _both_ways("less")
    __le__, __ge__ = _both_ways("less_equal")
    __eq__, __ne__ = _forwarded("equal"), _forwarded("not_equal")
    __neg__, __pos__, __abs__, __invert__ = map(_forwarded, ("negative", "array", "abs", "invert"))
    sum, mean, prod, max, min = map(_forwarded, ("sum", "mean", "prod", "max", "min"))
    var, std, any, all, dot = map(_forwarded, ("var", "std", "any", "all", "dot"))
    argmax, argmin, cumsum, clip = map(_forwarded, ("argmax", "argmin", "cumsum", "clip"))
    astype, squeeze, swapaxes = map(_forwarded, ("astype", "squeeze", "swapaxes"))
    ravel = flatten = _forwarded("ravel")
    __getitem__ = _forwarded("indexed")
    T, at = property(_forwarded("transpose")), property(_forwarded("at"))

    @property
    def ndim(self) -> int:
        return self.rank

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(_shown_size, self.tensor.shape))

    @property
    def size(self) -> Any:
        return _shown_size(sizes.product(self.tensor.shape))

    def reshape(self, *shape: Any) -> Any:
        return _forwarded("reshape")(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        is_listed = len(axes) == 1 and not isinstance(axes[0], int)
        return _forwarded("transpose")(self, axes[0] if is_listed else axes or None)

    def __len__(self) -> int:
        if self.rank == 0 or not isinstance(length := self.shape[0], int):
            _refuse("len needs a first axis of fixed size", "use x.shape[0], or ops.scan to loop")
        return length

    def __iter__(self) -> Iterator[Any]:
        return (self[number] for number in range(len(self)))

    def __bool__(self) -> bool:
        if self.rank or not isinstance(known := build.item(values.tensor(self, dtypes.BOOL)), int):
            message = "Python cannot branch on a traced value, which is known only at run time"
            _refuse(message, _USE_COND)
        return bool(known)  # such as that a size equals itself

    def __index__(self) -> NoReturn:  # noqa: PLE0305
        _refuse("a traced value cannot be a Python number", f"{_USE_STATIC}; else {_USE_COND}")

    __int__ = __float__ = item = __index__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        hint = "use dlcomp.ops in the place of NumPy, and dlcomp.import_onnx for a model"
        _refuse("a traced array has no values to give to NumPy or to a compiled model", hint)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **named: Any) -> Any:
        """NumPy's operators come here too, when this is their right operand."""
        name = {"absolute": "abs", "remainder": "mod"}.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or named or name not in OPS:
            self.__array__()
        return OPS[name](*operands)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        _refuse("a traced array cannot be changed", "make a new one with x.at[index].set(value)")

    def __repr__(self) -> str:
        is_alive = self.scope is not None and self.scope.is_open and values.is_tracing()
        return (
            f"<traced {self.dtype}{format_shape(self.tensor.shape)}>"
            if is_alive
            else "<traced array>"
        )


def _on_sizes(name: str) -> Callable[..., Any]:
    def method(self: Array, other: Any) -> Any:
        divides = name.endswith(("div__", "mod__"))
        if (type(other) is int and (other > 0 or not divides)) or (
            isinstance(other, _SymbolicSize) and not divides
        ):
            left, right = values.shape_from([self, other])
            return _shown_size(getattr(left, name)(right))
        return getattr(Array, name)(self, other)

    return method


class _SymbolicSize(Array):
    """An integer like any other, except that arithmetic keeps what is known about it."""

    __add__, __radd__ = _on_sizes("__add__"), _on_sizes("__radd__")
    __sub__, __rsub__ = _on_sizes("__sub__"), _on_sizes("__rsub__")
    __mul__, __rmul__ = _on_sizes("__mul__"), _on_sizes("__rmul__")
    __floordiv__, __mod__ = _on_sizes("__floordiv__"), _on_sizes("__mod__")


def _shown_size(size: Size) -> int | Array:
    if isinstance(size, int):
        return size
    return _SymbolicSize(build.scalar(size, dtypes.INT64).value, is_weak=True)


def _refuse(message: str, hint: str) -> NoReturn:
    if values.is_tracing():
        raise LocatedError(users_location(), message, hint)
    raise DlcompError("{}:{}: {}".format(*values.users_place(), message), hint)


def traced(x: Any) -> Array:
    return x if isinstance(x, Array) else Array(values.tensor(x).value, values.is_weak(x))


def users_location() -> ir.Location:
    return ir.Location.file(*values.users_place(), 0)


def at_users_line() -> AbstractContextManager[None]:
    """Gives the line to the ops that are built inside, and to what they refuse."""
    return located(users_location())


def operation(builder: Callable[..., Any], *, keeps_weak: bool = False) -> Callable[..., Any]:
    """Makes a function of `dlcomp.ops` from one that returns tensors.

    Outside a trace, the interpreter computes it at once, which is for debugging.
    """

    def build(*positional: Any, **named: Any) -> Any:
        with at_users_line():
            results = trees.tree_map(
                lambda x: x if isinstance(x, Array) else with_short_sizes(x),
                builder(*positional, **named),
            )
        weak = keeps_weak and all(
            x is None or values.is_weak(x) for x in (*positional, *named.values())
        )
        return trees.tree_map(
            lambda x: (
                x if isinstance(x, Array) else Array(x.value, weak and x.dtype != dtypes.BOOL)
            ),
            results,
        )

    @functools.wraps(builder)
    def function(*positional: Any, **named: Any) -> Any:
        if values.is_tracing():
            return build(*positional, **named)
        return evaluated(lambda: build(*positional, **named))

    return function


def evaluated(function: Callable[[], Any]) -> Any:
    with new_module() as module, plain_errors():
        entry = new_entry([])
        with ir.InsertionPoint(walk.body(entry)), values.new_scope():
            leaves, structure = trees.flatten(function())
            functions.finish(entry, [values.tensor(x).value for x in leaves])
        return trees.unflatten(structure, (np.array(x) for x in interpret(module, [])))
