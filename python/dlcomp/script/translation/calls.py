"""Translates calls: of keywords, of lambdas, and of other scripts."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mlir import ir

from dlcomp.dialects.core import Sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.to_linalg import scalars
from dlcomp.script.definition import Definition
from dlcomp.script.semantics import arithmetic, keywords, numbers
from dlcomp.script.semantics.numbers import INT, Type, as_shape
from dlcomp.script.source import Beyond, Node
from dlcomp.script.translation import indices
from dlcomp.script.translation.expressions import Closure, Expressions, is_known
from dlcomp.script.translation.inference import same_size, unequal_axes
from dlcomp.script.translation.kernel import Array
from dlcomp.script.translation.scopes import COMPUTE, REDUCTION, joined
from dlcomp.script.translation.sugar import FromEnd

MOST_CONSTANT_ITERATIONS = 4096
UNNAMED = "temporary"
_ANY_TYPE = Type(numbers.DTYPES[-1])
"""A buffer has this until its first element has been translated."""


@dataclass(frozen=True)
class Range:
    start: Any
    stop: Any
    step: Any
    mode: str | None = None


class Calls(Expressions):
    label = UNNAMED
    """The variable that is being assigned, whose name goes to the buffers that are made."""

    def inline(self, callee: Definition, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def iterate(self, target: ast.expr, over: Any, body: Callable[[], None]) -> None:
        raise NotImplementedError

    def branch(self, test: ast.expr, then: Callable[[], None]) -> object:
        raise NotImplementedError

    def _call(self, node: ast.Call) -> Any:
        callee = self.value(node.func)
        if callee is print or callee is breakpoint:
            return None
        match node.args:
            case [ast.GeneratorExp() | ast.ListComp() as generator] if is_known(callee):
                if callee in keywords.REDUCERS and not node.keywords:
                    return self._reduce(node, keywords.REDUCERS[callee], generator)
        positional = self.values(node.args)
        named = {str(x.arg): self.value(x.value) for x in node.keywords}
        if isinstance(callee, Definition):
            return self.inline(callee, callee.bind(positional, named))
        if isinstance(callee, Closure):
            return self.call_lambda(callee, positional)
        if callee is float and len(positional) == 1 and isinstance(positional[0], str):
            return _spelled_float(positional[0])
        if (handler := self._handlers(node).get(callee if callable(callee) else None)) is not None:
            return _call_checked(handler, ast.unparse(node.func), positional, named)
        if callable(callee) and callee in keywords.REDUCERS and len(positional) == 1:
            return self._reduce_items(keywords.REDUCERS[callee], self.items(positional[0]))
        if (function := keywords.on_numbers(callee)) is not None and positional and not named:
            _call_checked(function, ast.unparse(node.func), positional, named, run=False)
            return self.apply(function, *positional)
        hint = "make it a script" if inspect.isfunction(callee) else None
        raise Beyond(f"a script cannot compile a call of {ast.unparse(node.func)}", hint)

    def _handlers(self, node: ast.Call) -> dict[Any, Callable[..., Any]]:
        def loop(mode: str | None) -> Callable[..., Range]:
            return lambda *bounds: _range(bounds, mode)

        return {
            **dict.fromkeys((range, keywords.serial, keywords.reduce_axis), loop(None)),
            **{
                x: loop(x.__name__)
                for x in (keywords.unroll, keywords.parallel, keywords.vectorize)
            },
            keywords.const_range: self._const_range,
            keywords.bind: self._bind,
            keywords.allocate: self._allocate,
            keywords.output_tensor: lambda shape, dtype="float32": self._allocate(shape, dtype),
            keywords.compute: lambda shape, element, dtype=None: self._compute(
                node, shape, element, dtype
            ),
            keywords.max_num_threads: keywords.max_num_threads,
            len: self._len,
            tuple: self.items,
            enumerate: lambda items: tuple(enumerate(self.items(items))),
            zip: lambda *lists: tuple(zip(*map(self.items, lists))),
            FromEnd: FromEnd,
            as_shape: as_shape,
            same_size: self._same_size,
        }

    def call_lambda(self, callee: Any, arguments: Sequence[Any]) -> Any:
        if not isinstance(callee, Closure):
            raise Beyond("this must be a lambda that is written in a script")
        names, scopes = [x.arg for x in callee.node.args.args], callee.frame.scopes
        if len(names) != len(arguments):
            raise DlcompError(f"the lambda takes {len(names)} arguments, not {len(arguments)}")
        callers, scopes.open = scopes.open, [*callee.scopes, {}]
        for name, argument in zip(names, arguments):
            scopes.bind(name, argument)
        result = callee.frame.value(callee.node.body)
        scopes.open = callers
        return result

    def _const_range(self, *bounds: Any) -> tuple[int, ...]:
        _range(bounds, None)
        steps = keywords.serial(*(self.constant(x, "a bound of const_range") for x in bounds))
        if steps[MOST_CONSTANT_ITERATIONS:]:
            raise DlcompError(f"const_range may have at most {MOST_CONSTANT_ITERATIONS} iterations")
        return tuple(steps)

    def _bind(self, axis: Any, extent: Any) -> Range:
        keywords.check_among(axis, keywords.GPU_AXES, "the axis")
        return Range(0, extent, 1, axis)

    def _len(self, x: Any) -> Any:
        if isinstance(x, Array) and x.shape:
            return indices.index(x.shape[0])
        return len(self.items(x))

    def _same_size(self, variable: str, first: Any, *others: Any) -> Any:
        if is_known((first, *others)):
            return same_size(variable, first, *others)
        for other in others:
            pair = [self.size(x, "a size") for x in (first, other)]
            self.kernel.require(self.apply(ast.Eq, first, other), unequal_axes(variable), *pair)
        return first

    def _shape(self, shape: Any) -> Sizes:
        return tuple(self.size(size, "a size") for size in as_shape(shape))

    def _allocate(self, shape: Any, dtype: Any = "float32", scope: Any = "global") -> Array:
        keywords.check_among(scope, keywords.SCOPES, "the scope")
        array = self.kernel.allocate(self.label, self._shape(shape), numbers.dtype_of(dtype), scope)
        self.kernel.clear(array)
        return array

    def _compute(self, node: ast.Call, shape: Any, element: Any, dtype: Any) -> Array:
        kernel, extents = self.kernel, self._shape(shape)
        names = [x.arg for x in element.node.args.args] if isinstance(element, Closure) else []
        if isinstance(element, Closure) and len(names) != len(extents):
            raise DlcompError(f"the shape has {len(extents)} axes, but the lambda {len(names)}")
        array = kernel.allocate(self.label, extents, _ANY_TYPE.dtype)
        with kernel.nest(names or ["i"] * len(extents), extents) as index:
            value = self.call_lambda(element, [*map(indices.index, index)])
            to = joined(None, value).dtype if dtype is None else numbers.dtype_of(dtype)
            array.buffer.dtype = to
            _retype(array.buffer.value, scalars.memory_type(to))
            kernel.store(array, index, kernel.number(value))
        self.scopes.note_cast(node, COMPUTE, Type(to))
        return array

    def _reduce_items(self, kind: str, items: Sequence[Any]) -> Any:
        if not items and kind in {"min", "max"}:
            raise DlcompError(f"there is no {kind} of nothing")
        if kind in {"min", "max"}:
            return self.apply(keywords.ON_NUMBERS[min if kind == "min" else max], *items)
        total = int(kind == "prod")
        for item in items:
            total = self.apply(ast.Add if kind == "sum" else ast.Mult, total, item)
        return total

    def _reduce(self, node: Node, kind: str, generator: ast.GeneratorExp | ast.ListComp) -> Any:
        kernel, types = self.kernel, list[Type]()
        total = kernel.variable(
            kind if self.label == UNNAMED else f"{self.label}_{kind}", _ANY_TYPE
        )

        def start(to: Type) -> None:
            _retype(total, scalars.register_type(to.dtype))
            with ir.InsertionPoint.after(total.owner.operation):
                kernel.assign(total, to, arithmetic.neutral(kind, to))
            types.append(to)

        def accumulate() -> None:
            term = self.value(generator.elt)
            to = joined(None if kind in {"min", "max"} else INT, term)
            if not types:
                start(to)
            elif numbers.promote(types[0], to) != types[0]:
                raise DlcompError(f"the terms must be of one type, not {types[0]} and {to}")
            combined = arithmetic.REDUCTIONS[kind](
                kernel.read(total, types[0]), kernel.number(term)
            )
            kernel.assign(total, types[0], combined)

        def clauses(loops: Sequence[ast.comprehension], tests: Sequence[ast.expr] = ()) -> None:
            if tests:
                self.branch(tests[0], lambda: clauses(loops, tests[1:]))
            elif loops:
                with self._own_scope():
                    over = self.value(loops[0].iter)
                    self.iterate(loops[0].target, over, lambda: clauses(loops[1:], loops[0].ifs))
            else:
                accumulate()

        clauses(generator.generators)
        if not types:
            start(INT)
        self.scopes.note_cast(node, REDUCTION, types[0])
        return kernel.read(total, types[0])

    @contextmanager
    def _own_scope(self) -> Iterator[None]:
        """A generator's variables may hide others, and leave no trace."""
        ended = set(self.scopes.ended)
        with self.scopes.block():
            yield
        self.scopes.ended = ended


def _range(bounds: Sequence[Any], mode: str | None) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise DlcompError("a loop takes a stop, or a start, a stop and perhaps a step")
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return Range(start, stop, step, mode)


def _retype(buffer: ir.Value, element: ir.Type) -> None:
    buffer.set_type(ir.MemRefType.get(buffer.type.shape, element))


def _spelled_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise DlcompError(f"{text!r} is not a number") from None


def _call_checked(
    function: Callable[..., Any],
    name: str,
    positional: Sequence[Any],
    named: dict[str, Any],
    run: bool = True,
) -> Any:
    try:
        if function is not FromEnd:
            inspect.signature(function).bind(*positional, **named)
    except TypeError as error:
        raise DlcompError(f"cannot call {name}: {error}") from None
    return function(*positional, **named) if run else None
