"""The rewrite driver. Patterns read the IR and return replacements; only the driver mutates."""

import inspect
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, get_type_hints

from mlir import ir

from dlcomp.dialects import locations, walk
from dlcomp.dialects.declare import DECLARED, Op, view
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.dltensor import Empty
from dlcomp.dialects.tensor import Tensor
from dlcomp.errors import CompilerFault
from dlcomp.passes.effects import erase, is_dead

Replacement = Tensor | ir.Value | Sequence[Tensor | ir.Value] | None
"""A value for each result, so `[]` erases an op that has none. `None` means no match."""

Pattern = TypeVar("Pattern", bound=Callable[..., Replacement])

_REWRITES_PER_OP = 50
_REWRITES_REPORTED = 100


class Patterns:
    """A set of patterns, tried in the order of their definition."""

    def __init__(self, *dialects: str) -> None:
        """Declared ops are matched only in `dialects`, if any is given."""
        self._dialects = tuple(f"{dialect}." for dialect in dialects) or ("",)
        self._roots: list[tuple[Any, Callable[..., Replacement]]] = []

    def pattern(self, function: Pattern) -> Pattern:
        """Adds a pattern on the op classes that its first parameter is annotated with."""
        first = next(iter(inspect.signature(function).parameters))
        self._roots.append((get_type_hints(function)[first], function))
        return function

    def on(self, *names: str) -> Callable[[Pattern], Pattern]:
        """Adds a pattern on upstream's ops, which it is given as `ir.Operation`."""

        def add(function: Pattern) -> Pattern:
            self._roots += [(name, function) for name in names]
            return function

        return add

    def matching(self, name: str) -> list[Callable[..., Replacement]]:
        cls = DECLARED.get(name) if name.startswith(self._dialects) else None
        return [
            function
            for root, function in self._roots
            if (root == name if isinstance(root, str) else cls and issubclass(cls, root))
        ]

    def apply(self, root: ir.Operation, *arguments: object) -> None:
        """Rewrites inside `root` until nothing matches. Patterns get `arguments` after the op."""
        _Driver(self, arguments).run(root)


class _Driver:
    def __init__(self, patterns: Patterns, arguments: Sequence[object]) -> None:
        self.patterns, self.arguments = patterns, arguments
        self.by_name: dict[str, list[Callable[..., Replacement]]] = {}
        self.pending: OrderedDict[ir.Operation, None] = OrderedDict()
        self.fired: deque[str] = deque(maxlen=_REWRITES_REPORTED)
        # Patterns build here, so that the ops of one that gives up never reach the module.
        self.holder = ir.Operation.create("scf.execute_region", regions=1, ip=False)
        self.draft = self.holder.regions[0].blocks.append()

    def run(self, root: ir.Operation) -> None:
        self.root = root
        self.pending.update(dict.fromkeys(walk.nested(root)))
        budget = _REWRITES_PER_OP * (len(self.pending) + _REWRITES_REPORTED)
        while self.pending:
            operation, _ = self.pending.popitem(last=False)
            if is_dead(operation):
                self._erase_with_operands(operation)
            elif self._try_patterns(operation) and (budget := budget - 1) < 0:
                culprits = ", ".join(name for name, _ in Counter(self.fired).most_common())
                raise CompilerFault(f"rewriting does not converge; still firing: {culprits}")

    def _try_patterns(self, operation: ir.Operation) -> bool:
        name = operation.name
        if name not in self.by_name:
            self.by_name[name] = self.patterns.matching(name)
        if not self.by_name[name]:
            return False
        with locations.located(operation.location), ir.InsertionPoint(self.draft):
            subject: Op | ir.Operation = view(operation) or operation
            for pattern in self.by_name[name]:
                values = None
                try:
                    values = self._checked(operation, pattern, pattern(subject, *self.arguments))
                finally:
                    if values is None:
                        for leftover in reversed(walk.operations(self.draft)):
                            erase(leftover)
                if values is not None:
                    self.fired.append(pattern.__name__)
                    self._replace(operation, values)
                    return True
        return False

    @staticmethod
    def _checked(
        operation: ir.Operation, pattern: Callable[..., Replacement], replacement: Replacement
    ) -> list[ir.Value] | None:
        if replacement is None:
            return None
        items = [replacement] if isinstance(replacement, Tensor | ir.Value) else replacement
        values = [item.value if isinstance(item, Tensor) else item for item in items]
        if len(values) != len(operation.results) or any(v in operation.results for v in values):
            raise CompilerFault(f"pattern {pattern.__name__} must give a new value for each result")
        return values

    def _replace(self, operation: ir.Operation, values: list[ir.Value]) -> None:
        created = walk.operations(self.draft)
        for new in created:
            new.move_before(operation)
        touched = [user for result in operation.results for user in walk.users(result)]
        for old, value in zip(operation.results, values, strict=True):
            if any(user in created for user in walk.users(old)):
                raise CompilerFault(f"the replacement of {operation.name} uses its result")
            with ir.InsertionPoint(operation):
                replace_uses(old, value)
        self._visit_next([op for new in created for op in (new, *walk.nested(new))])
        self.pending.update(dict.fromkeys(touched))
        absorbed = self._erase_with_operands(operation)
        if len(absorbed) > 1:
            fused = locations.fuse(reversed(absorbed))
            for new in created:
                if new in self.pending:
                    new.location = fused

    def _visit_next(self, operations: Sequence[ir.Operation]) -> None:
        for operation in reversed(operations):
            self.pending[operation] = None
            self.pending.move_to_end(operation, last=False)

    def _erase_with_operands(self, operation: ir.Operation) -> list[ir.Location]:
        """Also erases what only it kept alive. Gives the places of the computations that went."""
        places = []
        doomed = [operation]
        while doomed:
            current = doomed.pop()
            inside = walk.nested(current) if len(current.regions) > 0 else []
            sources = _producers([*current.operands, *(walk.captures(current) if inside else ())])
            cls = DECLARED.get(current.name)
            if current == operation or (cls and not issubclass(cls, Literal | Empty)):
                places.append(current.location)
            for gone in (current, *inside):
                self.pending.pop(gone, None)
            erase(current)
            for source in sources:
                if source not in doomed and is_dead(source) and self._is_inside_root(source):
                    doomed.append(source)
        return places

    def _is_inside_root(self, operation: ir.Operation) -> bool:
        return self.root in walk.ancestors(operation)


def _producers(values: Iterable[ir.Value]) -> list[ir.Operation]:
    return list(dict.fromkeys(op for op in map(walk.defining, values) if op is not None))


def replace_uses(old: ir.Value, new: ir.Value) -> None:
    """Declared ops take a tensor whose type states more sizes; all other uses get a cast."""
    if new.type == old.type or not isinstance(old.type, ir.RankedTensorType):
        old.replace_all_uses_with(new)
        return
    cast = None
    for user, number in [(use.owner.operation, use.operand_number) for use in old.uses]:
        if user.name.startswith(("dlgraph.", "tensor.dim")) and _states_more(new.type, old.type):
            user.operands[number] = new
        else:
            cast = cast or retype(Tensor(new), old.type)
            user.operands[number] = cast.value


def _states_more(new: ir.Type, old: ir.Type) -> bool:
    pairs = zip(ir.ShapedType(new).shape, ir.ShapedType(old).shape, strict=True)
    return all(a == b or ir.ShapedType.is_dynamic_size(b) for a, b in pairs)
