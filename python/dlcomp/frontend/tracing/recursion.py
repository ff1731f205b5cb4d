"""Calls of a jitted function within a trace. They are traced through, unless they would not end.

A function that meets itself with like arguments, in a branch or a loop, becomes a `func.func`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.dlgraph import control
from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing import trees, values
from dlcomp.frontend.tracing.tracer import Array, at_users_line, traced
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.rewrite import copy_op

_MOST_TRACES = 8
Body = Callable[[Sequence[Any]], Any]
"""The function, of the leaves of its arguments."""


class PendingCall(BaseException):
    """A recursive call, whose result's type is not known until a base case has been found."""


class _Reentered(BaseException):
    pass


@dataclass(frozen=True)
class _Interface:
    results: trees.Structure
    kinds: list[tuple[ir.Type, bool]]
    """The type of each result, and whether it is weak."""
    captures: list[ir.Value]
    """Values of the trace around it, which it takes after its arguments."""


@dataclass(eq=False)
class _Activation:
    key: object
    """The function, and the structure of its arguments."""
    leaves: Sequence[Any]
    static: Sequence[bool]
    scope: values.Scope | None = field(default_factory=values.current_scope)
    traces_numbers: bool = False
    """Whether Python's numbers and NumPy's arrays are passed at run time too."""
    is_reentered: bool = False
    name: str | None = None
    interface: _Interface | None = None

    def is_passed(self, leaf: Any, is_static: bool) -> bool:
        is_number = type(leaf) in (int, float) or isinstance(leaf, np.ndarray | np.generic)
        return isinstance(leaf, Tensor) or (self.traces_numbers and is_number and not is_static)

    def passed(self, leaves: Sequence[Any]) -> list[Array]:
        return [traced(x) for x, y in zip(leaves, self.static) if self.is_passed(x, y)]

    def is_like(self, other: "_Activation") -> bool:
        return all(
            _kind(a) == _kind(b)
            if self.is_passed(a, is_static) and self.is_passed(b, is_static)
            else a is b or (np.isscalar(a) and type(a) is type(b) and a == b)
            for a, b, is_static in zip(self.leaves, other.leaves, self.static)
        )

    def call(self, leaves: Sequence[Any]) -> Any:
        if self.name is None:
            raise _Reentered(self)
        if (interface := self.interface) is None:
            raise PendingCall
        with at_users_line():
            operands = [*(x.tensor.value for x in self.passed(leaves)), *interface.captures]
            call = functions.call(self.name, operands, [to for to, _ in interface.kinds])
        weak = (is_weak for _, is_weak in interface.kinds)
        return trees.unflatten(interface.results, map(Array, call.results, weak))


_active: ContextVar[tuple[_Activation, ...]] = ContextVar("active", default=())


def _kind(x: Any) -> tuple[object, ...]:
    shape = x.mlir_type.shape if isinstance(x, Tensor) else np.shape(x)
    return values.dtype_of(x), tuple(shape), values.is_weak(x)


def seeks_base_case() -> bool:
    """If so, what is traced will be thrown away, and any one side of a branch will do."""
    return any(x.name is not None and x.interface is None for x in _active.get())


@contextmanager
def _entered(activation: _Activation) -> Iterator[None]:
    token = _active.set((*_active.get(), activation))
    try:
        yield
    finally:
        _active.reset(token)


def call(key: object, name: str, body: Body, leaves: Sequence[Any], static: Sequence[bool]) -> Any:
    own = _Activation(key, leaves, static)
    for outer in (x for x in _active.get() if x.key == key):
        if outer.scope is own.scope and not seeks_base_case():
            continue
        outer.is_reentered = True
        if outer.is_like(own):
            return outer.call(leaves)
    try:
        with control.draft() as aside:
            with ir.InsertionPoint(aside.block), _entered(own):
                result = body(leaves)
            aside.commit()
            return result
    except _Reentered as signal:
        if signal.args[0] is not own:
            raise
    except RecursionError:  # It may count with a Python number.
        if any(x.key == key for x in _active.get()) or not own.is_reentered:
            raise
        own.traces_numbers = True
    _define(own, name, body)
    return own.call(leaves)


def _module() -> ir.Operation:
    *_, module = walk.ancestors(ir.InsertionPoint.current.block.owner.operation)
    return module


def drop_uncalled(entry: ir.Operation) -> None:
    """Traces that were thrown away have left functions behind."""
    unseen, called = {functions.name_of(x): x for x in functions.hosts(entry.parent)}, [entry]
    for caller in called if len(unseen) > 1 else ():
        names = map(functions.callee_of, walk.nested(caller, "func.call"))
        called += (unseen.pop(name) for name in names if name in unseen)
    for function in (x for x in unseen.values() if x != entry):
        erase(function)


def _define(own: _Activation, name: str, body: Body) -> None:
    """Traces it until its results and captures are those that its own calls have assumed."""
    module, passed = _module(), own.passed(own.leaves)
    taken = [*map(functions.name_of, functions.definitions(module))]
    own.name = unused_name(name, [*taken, *(x.name or "" for x in _active.get())])
    for _ in range(_MOST_TRACES):
        with control.draft([x.value.type for x in passed]) as aside:
            found, results = _trace(own, body, aside.block, passed)
            if found == own.interface:
                _outline(own.name, aside.block, found.captures, results)
                return
        own.interface = found
    raise DlcompError(f"the type of what {name} returns changes with each recursive call")


def _trace(
    own: _Activation, body: Body, block: ir.Block, passed: Sequence[Array]
) -> tuple[_Interface, list[ir.Value]]:
    with ir.InsertionPoint(block), values.new_scope():
        own.scope = values.current_scope()
        parameters = iter([Array(x, y.is_weak) for x, y in zip(block.arguments, passed)])
        pairs = zip(own.leaves, own.static)
        try:
            with _entered(own):
                result = body([next(parameters) if own.is_passed(*x) else x[0] for x in pairs])
        except PendingCall:
            if seeks_base_case():
                raise
            hint = "give it a side of ops.cond that returns without such a call"
            raise DlcompError(f"{own.name} calls itself without end", hint) from None
        leaves, structure = trees.flatten(result)
        results = [values.tensor(x).value for x in leaves]
        ir.Operation.create("scf.yield", operands=results)
    kinds = [(x.type, values.is_weak(y)) for x, y in zip(results, leaves)]
    earlier = own.interface.captures if own.interface else []
    captures = [*dict.fromkeys([*earlier, *walk.captures(block.owner.operation)])]
    return _Interface(structure, kinds, captures), results


def _outline(name: str, block: ir.Block, captures: list[ir.Value], results: list[ir.Value]) -> None:
    inputs = [*block.arguments, *captures]
    with ir.InsertionPoint(walk.body(_module())):
        function = functions.create(name, [x.type for x in inputs], private=True)
    with ir.InsertionPoint(walk.body(function)):
        copies = dict(zip(inputs, walk.body(function).arguments))
        for operation in walk.operations(block)[:-1]:
            copy_op(operation, copies)
    functions.finish(function, [copies[x] for x in results])
