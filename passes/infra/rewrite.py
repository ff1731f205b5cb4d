"""The rewrite driver. Patterns read the IR and return replacements; only the driver mutates."""

import inspect
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar, get_type_hints

from mlir import ir

from dlcomp.dialects.core import DECLARED, Tensor, address, functions, locations, view, walk
from dlcomp.dialects.core.verify import is_compatible
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape, Transpose, retype
from dlcomp.dialects.dltensor.ops import Empty, Relayout
from dlcomp.errors import CompilerFault
from dlcomp.passes.infra.effects import erase, is_dead
from dlcomp.passes.infra.matching import only_user
from dlcomp.passes.infra.numerics import Liberty, Numerics

Replacement: TypeAlias = Tensor | ir.Value | Sequence[Tensor | ir.Value | None] | None
"""`None` means no match. A list has a value for each result, or `None` for one that is unused."""

Pattern = TypeVar("Pattern", bound=Callable[..., Replacement])

MOST_FUSED_PLACES = 16
_SHARED = Literal | Empty | Broadcast | Relayout
"""Many nodes may use one such op, so its place says nothing of a rewrite that folds it in."""
_REWRITES_PER_OP = 50
_REWRITES_REPORTED = 100


class _Rule(NamedTuple):
    root: Any
    """The name of an upstream op, or the classes of declared ones."""
    pattern: Callable[..., Replacement]
    needs: Liberty


class Patterns:
    """A set of patterns, tried in the order of their definition."""

    def __init__(self, *dialects: str, needs: Liberty = Liberty.NONE) -> None:
        """Declared ops are matched only in `dialects`, if any is given.

        `needs` is the liberty with floats that each of the patterns takes.
        """
        self._dialects = tuple(f"{dialect}." for dialect in dialects) or ("",)
        self._needs = needs
        self._rules: list[_Rule] = []
        self._by_name: dict[str, list[_Rule]] = {}
        self._indexed = 0, 0
        """How many rules and declared ops there were when `_by_name` was made."""

    def __add__(self, other: Self) -> "Patterns":
        both = Patterns()
        both._dialects, both._rules = self._dialects + other._dialects, self._rules + other._rules
        return both

    def pattern(self, function: Pattern) -> Pattern:
        """Adds a pattern on the op classes that its first parameter is annotated with."""
        return self.inexact(Liberty.NONE)(function)

    def inexact(self, needs: Liberty) -> Callable[[Pattern], Pattern]:
        """As `pattern`, for one that is tried on floats only if the policy allows `needs`."""

        def add(function: Pattern) -> Pattern:
            first = next(iter(inspect.signature(function).parameters))
            root = get_type_hints(function)[first]
            self._rules.append(_Rule(root, function, self._needs | needs))
            return function

        return add

    def on(self, *names: str) -> Callable[[Pattern], Pattern]:
        """Adds a pattern on upstream's ops, which it is given as `ir.Operation`."""

        def add(function: Pattern) -> Pattern:
            self._rules += [_Rule(name, function, self._needs) for name in names]
            return function

        return add

    def liberties(self) -> set[Liberty]:
        return {rule.needs for rule in self._rules}

    def by_name(self) -> dict[str, list[_Rule]]:
        """The rules for each op that has any."""
        if self._indexed != (known := (len(self._rules), len(DECLARED))):
            names = [*DECLARED, *(x.root for x in self._rules if isinstance(x.root, str))]
            self._by_name = {name: rules for name in names if (rules := self._matching(name))}
            self._indexed = known
        return self._by_name

    def _matching(self, name: str) -> list[_Rule]:
        cls = DECLARED.get(name) if name.startswith(self._dialects) else None
        return [
            x
            for x in self._rules
            if (x.root == name if isinstance(x.root, str) else cls and issubclass(cls, x.root))
        ]

    def apply(
        self, root: ir.Operation, *arguments: object, requested: Liberty = Liberty.NONE
    ) -> None:
        """Rewrites inside `root` until nothing matches. Patterns get `arguments` after the op.

        `requested` is what a user has asked of this pass, beyond the module's policy.
        """
        _Driver(self, root, arguments, Numerics(Numerics.of(root).allowed | requested)).run()


class _Driver:
    def __init__(
        self, patterns: Patterns, root: ir.Operation, arguments: Sequence[object], policy: Numerics
    ) -> None:
        self.root, self.arguments = root, arguments
        self.forbidden = [x for x in patterns.liberties() if not policy.allows(x)]
        self.rules = patterns.by_name()
        # The only handles that outlive a rewrite. Whatever is erased is taken out first.
        wanted = functions.outside_scripts(root, *self.rules)
        self.pending = OrderedDict((address(x), x) for x in wanted)
        self.fired: deque[str] = deque(maxlen=_REWRITES_REPORTED)
        # Patterns build here, so that the ops of one that gives up never reach the module.
        self.holder = ir.Operation.create("scf.execute_region", regions=1, ip=False)
        self.draft = self.holder.regions[0].blocks.append()
        self.drafting = ir.InsertionPoint(self.draft)

    def run(self) -> None:
        outermost = sum(len(walk.body(x).operations) for x in functions.definitions(self.root))
        budget = _REWRITES_PER_OP * (max(outermost, len(self.pending)) + _REWRITES_REPORTED)
        while self.pending:
            _, operation = self.pending.popitem(last=False)
            if is_dead(operation):
                self._erase_with_operands(operation)
            elif self._try_patterns(operation) and (budget := budget - 1) < 0:
                culprits = ", ".join(name for name, _ in Counter(self.fired).most_common())
                raise CompilerFault(f"rewriting does not converge; still firing: {culprits}")

    def _try_patterns(self, operation: ir.Operation) -> bool:
        if not (rules := self.rules.get(name := operation.name)):
            return False
        drafted = self.draft.operations
        with locations.located(operation.location), self.drafting:
            if (subject := view(operation) if name in DECLARED else operation) is None:
                return False
            for _, pattern, needs in rules:
                if needs in self.forbidden and _gives_floats(operation):
                    continue
                values = None
                try:
                    if (replacement := pattern(subject, *self.arguments)) is not None:
                        values = self._checked(operation, replacement, pattern.__name__)
                finally:
                    if values is None and len(drafted) > 0:
                        for leftover in reversed(walk.operations(self.draft)):
                            erase(leftover)
                if values is not None:
                    self.fired.append(pattern.__name__)
                    self._replace(operation, values)
                    return True
        return False

    def _checked(
        self, operation: ir.Operation, replacement: Any, pattern: str
    ) -> dict[ir.Value, ir.Value]:
        items = [replacement] if isinstance(replacement, Tensor | ir.Value) else replacement
        values = [item.value if isinstance(item, Tensor) else item for item in items]
        results = list(operation.results)
        if len(values) != len(results) or not set(values).isdisjoint(results):
            raise CompilerFault(f"pattern {pattern} must give a new value for each result")
        pairs = {old: new for old, new in zip(results, values, strict=True) if walk.is_used(old)}
        for old, new in pairs.items():
            if new is None or not is_compatible(old.type, new.type):
                raise CompilerFault(
                    f"pattern {pattern} replaces a {old.type} by {new and new.type}"
                )
        if any(x in results for op in walk.nested(self.holder) for x in op.operands):
            raise CompilerFault(f"pattern {pattern} uses the result that it replaces")
        return pairs

    def _replace(self, operation: ir.Operation, values: dict[ir.Value, ir.Value]) -> None:
        created = walk.operations(self.draft)
        for new in created:
            new.move_before(operation)
        touched = [user for result in operation.results for user in walk.users(result)]
        with ir.InsertionPoint(operation):
            for old, value in values.items():
                replace_uses(old, value)
        for new in reversed([op for each in created for op in _with_nested(each)]):
            self.pending[key := address(new)] = new
            self.pending.move_to_end(key, last=False)
        self.pending.update((address(x), x) for x in touched)
        # Ops that were given a place of their own, such as copies, keep it.
        unplaced = {address(new): new for new in created if new.location == operation.location}
        folded = self._erase_with_operands(operation)[::-1]
        placeless = [new for key, new in unplaced.items() if key in self.pending]
        # Views of the result may join its readers, and must not take this work's name there.
        outgoing = list(takewhile(_is_plain_view, reversed(placeless)))
        if len(folded) > 1:
            _place(placeless, [place for place, _ in folded])
        if 0 < len(outgoing) < len(placeless):
            _place(outgoing, [place for place, is_view in folded if is_view])

    def _erase_with_operands(self, operation: ir.Operation) -> list[tuple[ir.Location, bool]]:
        """Also erases what only it kept alive. Gives each op's place, and whether it was a view."""
        places: list[tuple[ir.Location, bool]] = []
        doomed = {address(operation): operation}
        while doomed:
            _, current = doomed.popitem()
            captured = walk.captures(current) if len(current.regions) > 0 else []
            operands, parent = dict.fromkeys([*current.operands, *captured]), current.parent
            cls = DECLARED.get(current.name)
            if not places or (cls and not issubclass(cls, _SHARED)):
                places.append((current.location, _is_plain_view(current)))
            for gone in _with_nested(current):
                self.pending.pop(address(gone), None)
            erase(current)
            if parent is not None and parent.name.startswith("scf."):
                self._revisit(parent)  # It may have lost its last effect.
            for value in operands:
                if (user := only_user(value)) is not None:
                    self._revisit(user)  # A pattern that wants a single use may match now.
                elif (source := walk.defining(value)) and is_dead(source) and self._owns(source):
                    doomed[address(source)] = source
        return places

    def _revisit(self, operation: ir.Operation) -> None:
        if self._owns(operation):
            self.pending[address(operation)] = operation

    def _owns(self, operation: ir.Operation) -> bool:
        return operation != self.root and self.root in walk.ancestors(operation)


def _gives_floats(operation: ir.Operation) -> bool:
    """Integers wrap around, so algebra on them is exact."""
    types = (getattr(x.type, "element_type", x.type) for x in operation.results)
    return any(isinstance(element, ir.FloatType) for element in types)


def _is_plain_view(operation: ir.Operation) -> bool:
    cls = DECLARED.get(operation.name)
    return cls is not None and issubclass(cls, Reshape | Transpose)


def _with_nested(operation: ir.Operation) -> list[ir.Operation]:
    return [operation, *walk.nested(operation)] if len(operation.regions) > 0 else [operation]


def _place(operations: Sequence[ir.Operation], places: Sequence[ir.Location]) -> None:
    """Keeps the two ends: MLIR copies every part, so a long chain would take quadratic space."""
    parts = list(locations.distinct_leaves(places).values())
    half = MOST_FUSED_PLACES // 2
    fused = locations.fuse(parts[:half] + parts[half:][-half:]) if parts else ir.Location.unknown()
    for operation in operations:
        operation.location = fused


def copy_block(block: ir.Block, arguments: Sequence[ir.Value] = ()) -> list[ir.Value]:
    """Builds the block's ops again on `arguments`. Gives what its terminator would be given."""
    copies: dict[ir.Value, ir.Value] = dict(zip(block.arguments, arguments, strict=True))
    *body, terminator = walk.operations(block)
    for operation in body:
        copy_op(operation, copies)
    return [copies.get(operand, operand) for operand in terminator.operands]


def copy_op(operation: ir.Operation, copies: dict[ir.Value, ir.Value]) -> None:
    """Builds it again on the copies of what it reads, and adds those of its results."""
    copy = operation.clone().operation
    for each in _with_nested(copy):
        for number, operand in enumerate(each.operands):
            if operand in copies:
                each.operands[number] = copies[operand]
    copies.update(zip(operation.results, copy.results, strict=True))


def replace_uses(old: ir.Value, new: ir.Value) -> None:
    """Declared ops take a tensor whose type states more sizes; all other uses get a cast."""
    if new.type == old.type or not isinstance(old.type, ir.RankedTensorType):
        old.replace_all_uses_with(new)
        return
    cast = None
    for user, number in [(use.owner.operation, use.operand_number) for use in old.uses]:
        if takes_any_sizes(user) and states_more(new.type, old.type):
            user.operands[number] = new
        else:
            cast = cast or retype(Tensor(new), old.type)
            user.operands[number] = cast.value


def takes_any_sizes(user: ir.Operation) -> bool:
    return str(user.name).startswith(("dlgraph.", "tensor.dim"))


def states_more(new: ir.Type, old: ir.Type) -> bool:
    """Whether `new` states every size that `old` does."""
    pairs = zip(ir.ShapedType(new).shape, ir.ShapedType(old).shape, strict=True)
    return all(a == b or ir.ShapedType.is_dynamic_size(b) for a, b in pairs)
