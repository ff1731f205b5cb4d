"""Translates the statements of a script."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.script.definition import Definition
from dlcomp.script.semantics import arithmetic, keywords
from dlcomp.script.source import Beyond
from dlcomp.script.translation import indices, slices
from dlcomp.script.translation.calls import UNNAMED, Calls, Range
from dlcomp.script.translation.expressions import Closure, is_known
from dlcomp.script.translation.kernel import Array, Kernel
from dlcomp.script.translation.scopes import UNSET, Lessons, Scopes, type_of

FAILED_ASSERTION = "assertion failed: "


class Frame(Calls):
    """One call of a script. Those of other scripts are inlined."""

    def __init__(
        self,
        definition: Definition,
        arguments: dict[str, Any],
        kernel: Kernel,
        lessons: Lessons,
        callers: tuple[Definition, ...] = (),
    ) -> None:
        call = id(definition), _types(tuple(arguments.values()))
        super().__init__(definition, kernel, Scopes(kernel, lessons, call))
        self.arguments, self.callers = arguments, (*callers, definition)
        self.skips_effects = False
        """Whether to pass over statements that only Python can run, such as `log.append(x)`."""
        self.result: Any = None

    def run(self) -> Any:
        parameters = self.definition.tree.args
        nodes = {x.arg: x for x in ast.walk(parameters) if isinstance(x, ast.arg)}
        for name, value in self.arguments.items():
            with self.at(nodes[name]):
                self.scopes.declare(nodes[name], name, self.from_outside(value, name))
        self.block(self.definition.body)
        return self.result

    def inline(self, callee: Definition, arguments: dict[str, Any]) -> Any:
        if callee in self.callers:
            raise Beyond(f"the script {callee.name} calls itself, which cannot be compiled")
        frame = Frame(callee, arguments, self.kernel, self.lessons, self.callers)
        frame.skips_effects = self.skips_effects
        return frame.run()

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            with self.at(node):
                if (method := getattr(self, f"_{type(node).__name__.lower()}", None)) is None:
                    raise Beyond("a script cannot compile this kind of statement")
                self.label = UNNAMED
                method(node)

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _import(self, node: ast.Import) -> None:
        if not self.skips_effects:
            raise Beyond("a script cannot compile an import", "import it outside the script")

    def _expr(self, node: ast.Expr) -> None:
        match node.value:
            case ast.Call(ast.Attribute()) if self.skips_effects:
                return
        self.value(node.value)

    def _return(self, node: ast.Return) -> None:
        self.label = "result"
        self.result = None if node.value is None else self.value(node.value)

    def _assign(self, node: ast.Assign) -> None:
        value = self._named(node.targets[0], node.value)
        for target in node.targets:
            self._store(target, value)

    def _named(self, target: ast.expr, source: ast.expr) -> Any:
        """The value of `source`, whose buffers take the names that they are assigned to."""
        match target, source:
            case ast.Tuple(targets), ast.Tuple(sources) if len(targets) == len(sources):
                if not any(isinstance(x, ast.Starred) for x in sources):
                    return tuple(map(self._named, targets, sources))
        self.label = target.id if isinstance(target, ast.Name) else UNNAMED
        return self.value(source)

    def _store(
        self, target: ast.expr, value: Any, combine: Callable[..., Any] | None = None
    ) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                self.scopes.assign(target, target.id, value)
            elif isinstance(target, ast.Tuple | ast.List):
                if len(items := self.items(value)) != len(target.elts):
                    raise DlcompError(f"{len(items)} values for {len(target.elts)} targets")
                for pair in zip(target.elts, items):
                    self._store(*pair)
            elif isinstance(target, ast.Subscript) and isinstance(
                array := self.value(target.value), Array
            ):
                if type_of(value) is None and not isinstance(value, Array):
                    raise Beyond("a script stores numbers and arrays")
                slices.assign(self.kernel, self.part_of(array, target.slice), value, combine)
            else:
                raise Beyond("only variables and the elements of arrays can be assigned")

    def _augassign(self, node: ast.AugAssign) -> None:
        combine = partial(self.apply, type(node.op))
        if isinstance(node.target, ast.Name):
            old = self.value(ast.copy_location(ast.Name(node.target.id, ast.Load()), node.target))
            self._store(node.target, combine(old, self.value(node.value)))
        else:
            self._store(node.target, self.value(node.value), combine)

    def _assert(self, node: ast.Assert) -> None:
        condition = self.truth(self.value(node.test))
        if condition is not True:
            message = ast.unparse(node.msg or node.test)
            if isinstance(node.msg, ast.Constant | ast.JoinedStr | ast.Name):
                message = str(x) if is_known(x := self.value(node.msg)) else message
            self.kernel.require(condition, FAILED_ASSERTION + message.replace("{}", "{ }"))

    def _if(self, node: ast.If) -> None:
        for name in self.lessons.hoisted.get(self.scopes.key(node), ()):
            self.scopes.declare(node, name, UNSET)
        bodies = (partial(self.block, x) for x in (node.body, node.orelse))
        self.scopes.note_both_branches(node, self.branch(node.test, *bodies))

    def branch(
        self, test: ast.expr, then: Callable[[], None], otherwise: Callable[[], None] = lambda: None
    ) -> set[str]:
        """Gives the names that both branches declare."""
        if isinstance(condition := self.truth(self.value(test)), bool):
            (then if condition else otherwise)()
            return set()
        names = []
        with self.kernel.branches(condition) as blocks:
            for block, body in zip(blocks, (then, otherwise), strict=True):
                with self.kernel.inside(block), self.scopes.block() as declared:
                    body()
                names.append(set(declared))
        return names[0] & names[1]

    def _while(self, node: ast.While) -> None:
        with self.kernel.repeat(lambda: self.truth(self.value(node.test))), self.scopes.block():
            self.block(node.body)

    def _for(self, node: ast.For) -> None:
        for name in (x for x in ast.walk(node.target) if isinstance(x, ast.Name)):
            if self.scopes.find(name.id) is not None and name.id != "_":
                with self.at(name):
                    raise DlcompError(f"'{name.id}' is declared already, so no loop can use it")
        self.iterate(node.target, self.value(node.iter), partial(self.block, node.body))

    def iterate(self, target: ast.expr, over: Any, body: Callable[[], None]) -> None:
        def run(value: Any) -> None:
            with self.scopes.block():
                self._bind_counter(target, value)
                body()

        name = target.id if isinstance(target, ast.Name) else "i"
        if isinstance(over, Array) and over.shape:
            with self.kernel.loop(name, 0, over.shape[0]) as at:
                is_row = len(over.shape) > 1
                run(over.part([at]) if is_row else self.kernel.load(over, (at,)))
        elif isinstance(over, Range):
            self._count(name, over, run)
        else:
            for item in self.items(over):
                run(self.from_outside(item))

    def _bind_counter(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.scopes.bind(target.id, value, is_counter=True)
        elif isinstance(target, ast.Tuple) and len(items := self.items(value)) == len(target.elts):
            for pair in zip(target.elts, items):
                self._bind_counter(*pair)
        else:
            raise Beyond("these cannot be the variables of this loop")

    def _count(self, name: str, over: Range, run: Callable[[Any], None]) -> None:
        bounds = (over.start, over.stop, over.step)
        start, stop, step = (self.size(x, "a bound of a loop") for x in bounds)
        if isinstance(step, int):
            keywords.serial(0, 0, step)
            with self.kernel.loop(name, start, stop, step, over.mode) as at:
                run(indices.index(at))
            return
        first, stride = indices.index(start), indices.index(step)
        self.kernel.require(self.apply(ast.NotEq, stride, 0), keywords.ZERO_STEP)
        distance = self.apply(ast.Sub, indices.index(stop), first)
        turns = self.size(self.apply(arithmetic.ceil_div, distance, stride), "a count")
        with self.kernel.loop(name, 0, turns, 1, over.mode) as turn:
            run(self.apply(ast.Add, first, self.apply(ast.Mult, indices.index(turn), stride)))


def _types(x: Any) -> Any:
    """Calls that are alike in this learn the same lessons."""
    if isinstance(x, tuple | list):
        return tuple(map(_types, x))
    if isinstance(x, Array):
        return x.buffer.dtype, len(x.shape)
    return id(x.node) if isinstance(x, Closure) else type_of(x) or repr(x)
