"""Each op without regions as a line of Python, whose operands are all names."""

import inspect
import keyword
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.core import dtypes, functions, walk
from dlcomp.dialects.core.declare import Op, view
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.core.tensor import Tensor, fill_dynamic
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.host import Weight
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.eval import support
from dlcomp.errors import DlcompError

# In a formula, {0} is an operand, {u0} is it as an unsigned number, and {s0} as a signed one.
_INTEGERS = {
    "addi": "{0} + {1}", "subi": "{0} - {1}", "muli": "{0} * {1}",
    "andi": "{0} & {1}", "ori": "{0} | {1}", "xori": "{0} ^ {1}",
    "divsi": "quotient({s0}, {s1})", "remsi": "{s0} - quotient({s0}, {s1}) * {s1}",
    "divui": "{u0} // {u1}", "remui": "{u0} % {u1}", "ceildivui": "-(-{u0} // {u1})",
    "floordivsi": "{s0} // {s1}", "ceildivsi": "-(-{s0} // {s1})",
    "shli": "{0} << min({u1}, 64)", "shrsi": "{s0} >> {u1}", "shrui": "{u0} >> {u1}",
    "minsi": "min({s0}, {s1})", "maxsi": "max({s0}, {s1})",
    "minui": "min({u0}, {u1})", "maxui": "max({u0}, {u1})",
    "extsi": "{s0}", "extui": "{u0}", "trunci": "{0}", "index_cast": "{s0}", "index_castui": "{u0}",
    "fptosi": "whole({0})", "fptoui": "whole({0})",
    "absi": "abs({0})", "ctpop": "({u0}).bit_count()",
    "ctlz": "{bits} - ({u0}).bit_length()", "cttz": "({0} & -{0} or 1 << {bits}).bit_length() - 1",
}  # fmt: skip
_OTHERS = {
    "addf": "{0} + {1}", "subf": "{0} - {1}", "mulf": "{0} * {1}", "divf": "{0} / {1}",
    "negf": "-{0}", "fma": "{to}(float({0}) * float({1}) + float({2}))",
    "extf": "{to}({0})", "truncf": "{to}({0})",
    "sitofp": "real({s0}, {to})", "uitofp": "real({u0}, {to})",
    "bitcast": "bitcast({0}, {source}, {to})", "select": "{1} if {0} else {2}",
    "erf": "{to}(math.erf({0}))", "rsqrt": "1 / np.sqrt({0})",
}  # fmt: skip
_NUMPY = {
    "remf": "fmod", "maximumf": "maximum", "minimumf": "minimum", "maxnumf": "fmax",
    "minnumf": "fmin", "absf": "abs", "powf": "power", "roundeven": "rint", "atan2": "arctan2",
}  # fmt: skip
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNORDERED = "{0} != {0} or {1} != {1}"
_FLOAT_TESTS = {
    "one": "{0} < {1} or {0} > {1}", "ord": f"not ({_UNORDERED})", "uno": _UNORDERED,
    "alwaysfalse": "False", "alwaystrue": "True",
}  # fmt: skip
_HELPERS = dict(inspect.getmembers(support, inspect.isfunction))
_RESERVED = {*_HELPERS, *keyword.kwlist, "np", "math", "evaluate", "weights", "k", "label"}
_RESERVED |= {
    "abs",
    "min",
    "max",
    "int",
    "bool",
    "float",
    "range",
    "len",
    "isinstance",
    "zip",
    "enumerate",
}


def identifier(name: str) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    return f"{name}_" if name in _RESERVED else name


def with_prelude(text: str, weights: Path | None) -> str:
    """`text`, after the imports and the helpers that it needs."""
    sources: dict[str, str] = {}
    while wanted := [
        x
        for x in _HELPERS
        if x not in sources and re.search(rf"\b{x}\b", "".join([text, *sources.values()]))
    ]:
        sources |= {name: inspect.getsource(_HELPERS[name]) for name in wanted}
    lines = ["from __future__ import annotations\n", *["import math"] * ("math." in text)]
    lines += ["import ml_dtypes"] * ("ml_dtypes." in text) + ["import numpy as np"]
    lines += ["from dlcomp.dialects.eval.tensors import evaluate"] * ("evaluate(" in text)
    lines += [f"\nweights = np.load({str(weights)!r})"] * bool(re.search(r"\bweights\[", text))
    return "\n\n".join(["\n".join(lines) + "\n", *sources.values(), text])


def _bits(to: ir.Type) -> int:
    return int(getattr(to, "width", 64))


def _dtype_text(dtype: dtypes.DType) -> str:
    return f"{'np' if dtype.isbuiltin == 1 else 'ml_dtypes'}.{dtype.name}"


def _type_text(to: ir.Type) -> str:
    return _dtype_text(dtypes.INT64 if isinstance(to, ir.IndexType) else dtypes.from_mlir(to))


def as_type(text: str, to: ir.Type) -> str:
    """A number of any kind, as the program keeps one of that type."""
    if isinstance(to, ir.IntegerType | ir.IndexType):
        return f"wrap({text}, {_bits(to)})"
    return f"{_type_text(to)}({text})" if isinstance(to, ir.FloatType) else text


class _Text(str):
    __repr__ = str.__str__


class Lines:
    """Names the values of one function, and prints its ops."""

    def __init__(self, function: ir.Operation) -> None:
        self.function, self.names = function, dict[ir.Value, str]()
        self.taken = {
            identifier(functions.name_of(x))
            for x in functions.definitions(function.parent or function)
        }

    def name(self, value: ir.Value) -> str:
        if value not in self.names:
            wanted = scripts.name_of(value)
            name = identifier(wanted) if wanted else f"v{len(self.names)}"
            while name in self.taken or name.startswith("block"):
                name = f"{name}_" if not name.startswith("block") else f"_{name}"
            self.taken.add(name)
            self.names[value] = name
        return self.names[value]

    def listed(self, values: Iterable[ir.Value]) -> str:
        return ", ".join(map(self.name, values))

    def assignment(self, targets: Sequence[ir.Value], sources: Sequence[ir.Value]) -> list[str]:
        """All at once, so that values may swap."""
        moves = [
            (a, b) for a, b in zip(targets, sources, strict=True) if self.name(a) != self.name(b)
        ]
        return [" = ".join(map(self.listed, zip(*moves)))] if moves else []

    def header(self) -> list[str]:
        arguments = list(walk.body(self.function).arguments)
        name = identifier(functions.name_of(self.function))
        signature = functions.type_of(self.function)
        inputs = [self._port("arg", *x) for x in enumerate(signature.inputs)]
        results = [self._port("res", *x) for x in enumerate(signature.results)]
        parameters = ", ".join(f"{self.name(x)}: {y!r}" for x, y in zip(arguments, inputs))
        return [
            '@np.errstate(all="ignore")',
            f"def {name}({parameters}) -> {results}:",
            *(
                f"    {self.name(x)} = {as_type(self.name(x), x.type)}"
                for x in arguments
                if not isinstance(x.type, ir.ShapedType)
            ),
        ]

    def _port(self, side: str, number: int, to: ir.Type) -> str:
        attributes = functions.port_attributes(self.function, side, number)
        return f"{to} {ir.DictAttr.get(attributes)}" if attributes else str(to)

    def line(self, operation: ir.Operation) -> str:
        try:
            is_plain = not any(
                isinstance(x.type, ir.VectorType) for x in (*operation.operands, *operation.results)
            )
            text = self._expression(operation) if is_plain else None
        except DlcompError as error:
            raise LocatedError(operation.location, error.message) from None
        if text is None:
            hint = "print the IR at an earlier stage" if is_plain else "vectors have none"
            raise LocatedError(operation.location, f"{operation.name} has no form in Python", hint)
        results = self.listed(operation.results) + "," * (
            scripts.is_call(operation) and len(operation.results) == 1
        )
        return f"{results} = {text}" if results else text

    def _expression(self, operation: ir.Operation) -> str | None:
        dialect, _, name = operation.name.partition(".")
        given = [*map(self.name, operation.operands)]
        if op := view(operation, lambda value: _Text(self.name(value))):  # type: ignore[arg-type, return-value]
            return self._declared(op)
        if dialect in {"arith", "math"} and len(operation.results) == 1:
            is_scalar = not isinstance(operation.result.type, ir.ShapedType)
            return self._arithmetic(operation, name, given) if is_scalar else None
        if scripts.is_call(operation):
            script = identifier(scripts.called_by(operation))
            return f"call_script({', '.join([script, str(scripts.written_by(operation)), *given])})"
        match operation.name, given:
            case "func.call", _:
                return f"{identifier(functions.callee_of(operation))}({', '.join(given)})"
            case "cf.assert", [condition]:
                return f"assert {condition}, {operation.attributes['msg'].value!r}"
            case "memref.load" | "tensor.extract", [buffer, *index]:
                return as_type(f"{buffer}[{', '.join(index) or '()'}]", operation.result.type)
            case "memref.store" | "tensor.insert", [value, buffer, *index]:
                helper = "store" if dialect == "memref" else "inserted"
                return f"{helper}({value}, {buffer}, {tuple(map(_Text, index))})"
            case "memref.dim" | "tensor.dim", [buffer, axis]:
                return f"{buffer}.shape[{axis}]"
            case "memref.alloc" | "memref.alloca" | "tensor.empty", _:
                to = operation.result.type
                shape = tuple(fill_dynamic(to.shape, map(_Text, given)))
                return f"np.zeros({shape}, {_type_text(to.element_type)})"
            case "memref.copy", [source, destination]:
                return f"np.copyto({destination}, {source})"
            case "memref.dealloc", _:
                return "pass"
        return None

    def _arithmetic(self, operation: ir.Operation, name: str, given: list[str]) -> str | None:
        to = operation.result.type
        if name == "constant":
            if _bits(to) > 64:
                return None
            value = operation.attributes["value"].value
            return repr(value) if isinstance(value, int) else as_type(_number(value), to)
        source = operation.operands[0].type
        if name == "cmpi":
            predicate = arith.CmpIPredicate(operation.attributes["predicate"].value).name
            sign = predicate[:-2]
            formula = f"{{{sign}0}} {_RELATIONS[predicate[-2:]]} {{{sign}1}}"
        elif name == "cmpf":
            predicate = arith.CmpFPredicate(operation.attributes["predicate"].value).name.lower()
            test = _FLOAT_TESTS.get(predicate) or f"{{0}} {_RELATIONS[predicate[1:]]} {{1}}"
            is_unordered = predicate[0] == "u" and predicate not in {"uno", "une"}
            formula = f"bool({test}{f' or {_UNORDERED}' * is_unordered})"
        elif name in _INTEGERS:
            formula = as_type(_INTEGERS[name], to)
        elif name in _OTHERS:
            formula = _OTHERS[name]
        elif isinstance(to, ir.FloatType) and isinstance(
            getattr(np, _NUMPY.get(name, name), None), np.ufunc
        ):
            formula = (
                f"np.{_NUMPY.get(name, name)}({', '.join(f'{{{n}}}' for n in range(len(given)))})"
            )
        else:
            return None
        forms = {f"u{n}": f"unsigned({x}, {_bits(source)})" for n, x in enumerate(given)}
        forms |= {f"s{n}": f"signed({x})" if _bits(source) == 1 else x for n, x in enumerate(given)}
        types = {
            x: _type_text(y) for x, y in (("to", to), ("source", source)) if f"{{{x}}}" in formula
        }
        return formula.format(*given, bits=_bits(source), **forms, **types)

    def _declared(self, op: Op) -> str:
        if isinstance(op, Report):
            buffers = self.listed(scripts.fault_buffers(self.function))
            return f"report([{buffers}], {', '.join(map(str, (op.site, *op.values)))})"
        if isinstance(op, Weight):
            return f"weights[{op.key!r}].view({_dtype_text(op.dtype)}).reshape({op.shape})"
        fields = (f"{name}={self._field(getattr(op, name))}" for name in op.codecs)
        return f"evaluate({', '.join([repr(op.name), *fields])})"

    def _field(self, value: Any) -> str:
        if isinstance(value, tuple):
            return str(tuple(_Text(self._field(x)) for x in value))
        if isinstance(value, np.ndarray):
            items = ", ".join(map(self._field, value.ravel().tolist()))
            return f"np.array([{items}], {_dtype_text(value.dtype)}).reshape({value.shape})"
        if isinstance(value, np.dtype):
            return f"np.dtype({_dtype_text(value)})"
        return (
            self.name(value.value)
            if isinstance(value, Tensor)
            else _number(value)
            if isinstance(value, float)
            else repr(value)
        )


def _number(value: float) -> str:
    return repr(value) if np.isfinite(value) else f"float('{value}')"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    pass"]


def jumps(terminator: ir.Operation) -> list[tuple[ir.Block, list[ir.Value]]]:
    """Of a `cf.br` or a `cf.cond_br`: each successor, with what it is passed."""
    if terminator.name not in {"cf.br", "cf.cond_br"}:
        raise LocatedError(terminator.location, f"{terminator.name} has no form in Python")
    passed = iter(list(terminator.operands)[terminator.name == "cf.cond_br" :])
    return [(block, [next(passed) for _ in block.arguments]) for block in terminator.successors]
