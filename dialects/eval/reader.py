"""Reads A-normal form and CPS back into `dlgraph`. It runs none of the text."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from mlir import ir
from mlir.dialects import cf

from dlcomp.dialects.core import Tensor, dtypes, functions, walk
from dlcomp.dialects.core.locations import LocatedError, located
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.eval.expressions import Expressions, variables
from dlcomp.dialects.symbolic import SizeWriter
from dlcomp.errors import DlcompError, require


def read_python(text: str, name: str) -> ir.Module:
    """In the current context, which must have the weights."""
    try:
        definitions = [x for x in ast.parse(text).body if isinstance(x, ast.FunctionDef)]
    except SyntaxError as error:
        place = ir.Location.file(name, error.lineno or 1, error.offset or 1)
        raise LocatedError(place, error.msg) from None
    definitions = [x for x in definitions if x.decorator_list]  # The others are helpers.
    try:
        module = ir.Module.parse("\n".join(map(_declaration, definitions)))
    except (ir.MLIRError, ValueError):
        raise DlcompError(f"{name}: each function must be annotated with MLIR's types") from None
    symbols = {functions.name_of(x): x for x in walk.operations(module.body)}
    for definition in definitions:
        _Function(symbols, name).read(definition)
    called = {*map(functions.callee_of, walk.nested(module.operation, "func.call"))}
    for entry in symbols.keys() - (called - {functions.ENTRY}):
        del symbols[entry].attributes["sym_visibility"]
    return module


def _annotations(definition: ast.FunctionDef) -> list[str]:
    return [ast.literal_eval(x.annotation) for x in definition.args.args if x.annotation]


def _declaration(definition: ast.FunctionDef) -> str:
    results = ast.literal_eval(definition.returns or ast.Name(""))
    ports = (", ".join(each) for each in (_annotations(definition), results))
    return "func.func private @{}({}) -> ({})".format(definition.name, *ports)


class _Function(Expressions):
    """A variable holds a `Tensor` or a size."""

    def __init__(self, symbols: dict[str, ir.Operation], file: str) -> None:
        super().__init__()
        self.symbols, self.file = symbols, file
        self.blocks: dict[str, ir.Block] = {}

    def read(self, definition: ast.FunctionDef) -> None:
        function = self.symbols[definition.name]
        self.signature, region = functions.type_of(function), function.regions[0]
        entry = region.blocks.append(*self.signature.inputs)
        continuations = [x for x in definition.body if isinstance(x, ast.FunctionDef)]
        for each in continuations:
            self.blocks[each.name] = region.blocks.append(*map(ir.Type.parse, _annotations(each)))
        for each, block in zip([definition, *continuations], [entry, *self.blocks.values()]):
            with ir.InsertionPoint(block):
                self.names = dict(zip((x.arg for x in each.args.args), variables(block.arguments)))
                self._statements([x for x in each.body if x not in continuations])

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        rest = iter(statements)
        for node in rest:
            with located(ir.Location.file(self.file, node.lineno, node.col_offset + 1)):
                try:
                    self._statement(node, rest)
                except (TypeError, ValueError, LookupError, AttributeError, StopIteration) as error:
                    raise DlcompError(f"cannot read this back: {error}") from None

    def _statement(self, node: ast.stmt, rest: Iterator[Any]) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], source):
                self.names |= dict(zip(map(ast.unparse, targets), self.value(source)))
            case ast.Assign([ast.Name(name)], source):
                self.names[name] = self.value(source)
            case ast.Expr(source):
                self.value(source)
            case ast.If(test, [ast.Return(taken)], []) if self.blocks:
                (then, a), (otherwise, b) = map(self._jump, (taken, next(rest).value))
                cf.cond_br(SizeWriter().condition(self.value(test)), a, b, then, otherwise)
            case ast.If():
                self._branch(node)
            case ast.While(ast.Constant(True), body):
                self._loop(body)
            case ast.Return(ast.Tuple([ast.Name("k"), *results])) if self.blocks:
                self._return(results)
            case ast.Return(ast.Call(ast.Name("trampoline"), [jump])) | ast.Return(jump) if (
                self.blocks
            ):
                block, passed = self._jump(jump)
                cf.br(passed, block)
            case ast.Return(ast.Tuple(results)):
                self._return(results)
            case ast.Return(result):
                self._return([result] if result else [])
            case ast.Pass():
                pass
            case _:
                raise DlcompError("cannot read this statement back")

    def call(self, name: str, arguments: list[Any]) -> Any:
        if name not in self.symbols:
            return super().call(name, arguments)
        signature = functions.type_of(self.symbols[name])
        call = functions.call(name, _values(arguments, signature.inputs), signature.results)
        results = variables(call.results)
        return results[0] if len(results) == 1 else results

    def _return(self, results: Sequence[ast.expr]) -> None:
        values = _values([*map(self.value, results)], self.signature.results)
        ir.Operation.create("func.return", operands=values)

    def _jump(self, node: ast.expr | None) -> tuple[ir.Block, list[ir.Value]]:
        match node:
            case ast.Tuple([ast.Name(name), *passed, _]) if name in self.blocks:
                types = [x.type for x in self.blocks[name].arguments]
                return self.blocks[name], _values([*map(self.value, passed)], types)
        raise DlcompError("a continuation must return a block and its arguments")

    def _run(
        self, statements: Sequence[ast.stmt], given: dict[str, Any], wanted: list[str]
    ) -> list[Tensor]:
        """In a region, which gives the variables `wanted` as tensors."""
        outer, self.names = self.names, self.names | given
        self._statements(statements)
        self.are_sizes = [not isinstance(self.names[x], Tensor) for x in wanted]
        found, self.names = [_as_tensor(self.names[x]) for x in wanted], outer
        return found

    def _named(
        self, names: list[str], state: Sequence[Tensor], are_sizes: list[bool]
    ) -> dict[str, Any]:
        return {
            x: build.item(y) if is_size else y for x, y, is_size in zip(names, state, are_sizes)
        }

    def _branch(self, node: ast.If) -> None:
        names = sorted(_assigned(node.body) & _assigned(node.orelse))
        then, otherwise = (partial(self._run, x, {}, names) for x in (node.body, node.orelse))
        results = control.cond(self.value(node.test), then, otherwise)
        self.names |= self._named(names, results, self.are_sizes)

    def _loop(self, body: list[ast.stmt]) -> None:
        """`test; if not flag: break; step`. The test is run ahead, as it gives the results."""
        exits = [n for n, x in enumerate(body) if ast.unparse(x).endswith(":\n    break")]
        match [body[n] for n in exits]:
            case [ast.If(ast.UnaryOp(ast.Not(), ast.Name(flag)))]:
                test, step = body[: exits[0]], body[exits[0] + 1 :]
            case _:
                raise DlcompError("a loop must have one `if not flag: break`")
        names = [flag, *sorted((_assigned(test) | _assigned(step) & self.names.keys()) - {flag})]
        first, are_sizes = self._run(test, {}, names), self.are_sizes
        last = control.while_loop(
            lambda state: state[0],
            lambda state: self._run(step + test, self._named(names, state, are_sizes), names),
            first,
        )
        self.names |= self._named(names, last, are_sizes)


def _assigned(statements: Sequence[ast.stmt]) -> set[str]:
    """Whichever way they go."""
    found = set[str]()
    for node in statements:
        if isinstance(node, ast.If):
            found |= _assigned(node.body) & _assigned(node.orelse)
        elif isinstance(node, ast.Assign):
            found |= {x.id for x in ast.walk(node.targets[0]) if isinstance(x, ast.Name)}
    return found


def _as_tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else build.scalar(x, dtypes.INT64)


def _values(given: Sequence[Any], types: Sequence[ir.Type]) -> list[ir.Value]:
    require(len(given) == len(types), f"expected {len(types)} values, not {len(given)}")
    writer = SizeWriter()
    return [
        retype(x, to).value
        if isinstance(x, Tensor)
        else (writer.condition if str(to) == "i1" else writer.write)(x)
        for x, to in zip(given, types)
    ]
