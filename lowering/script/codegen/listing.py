"""Prints a scheduled script as loops in Python's syntax."""

from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.core import OpDict, current_context, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.dialects.symbolic import Apply, Atom, AxisOf, Size, Symbol, sizes
from dlcomp.lowering.emit import ALLOCATIONS
from dlcomp.lowering.schedule.kernel import is_index_arithmetic, shape_of
from dlcomp.lowering.script.codegen import syntax
from dlcomp.lowering.script.polyhedral.program import IF_ADJACENT, Move, Program
from dlcomp.lowering.script.polyhedral.statements import buffer_of

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//",
    "and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_CASTS = ("ext", "trunc", "sitofp", "uitofp", "fpto")


def listing(programs: Sequence[Program]) -> str:
    return "\n".join(_Printer(programs).program(programs[0], {})) or "pass"


def _indented(lines: Iterator[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    pass"]


def _bare(text: str) -> str:
    """Without the brackets around the whole."""
    depth = 0
    for character in text[:-1]:
        if (depth := depth + (character == "(") - (character == ")")) == 0:
            return text
    return text[1:-1] if len(text) > 1 else text


def _type_name(to: ir.Type) -> str:
    return {"i1": "bool", "index": "int"}.get(text := str(to)) or {"f": "float", "i": "int"}[
        text[0]
    ] + text[1:]


class _Printer:
    def __init__(self, programs: Sequence[Program]) -> None:
        self.inner = OpDict((program.operations[0], program) for program in programs[1:])
        self.loops = {name for program in programs for name in program.marks}
        self.analysis = current_context().analysis
        self.counters: dict[Atom, Size] = {}
        self.elements = OpDict[syntax.Element]()
        self.names: dict[ir.Value, str] = {}

    def program(self, program: Program, counters: dict[Atom, Size]) -> Iterator[str]:
        self.counters = counters
        return self._nodes(syntax.loops_of(program))

    def _nodes(self, nodes: Sequence[syntax.Node]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, syntax.For):
                yield self._header(node)
                yield from _indented(self._nodes(node.body))
            elif isinstance(node, syntax.If):
                yield from self._branch(
                    self._condition(node.condition),
                    self._nodes(node.body),
                    self._nodes(node.otherwise),
                )
            elif isinstance(node, syntax.Allocate):
                if shape := [self._size(x) for x in node.storage.shape if x != 1]:
                    yield _allocation(node.storage.buffer.name, shape, node.storage.buffer.element)
                yield from self._nodes(node.body)
            else:
                yield from self._instance(node)

    def _header(self, loop: syntax.For) -> str:
        mark, stop = loop.mark, self._size(loop.start + loop.count)
        bounds = stop if loop.start == 0 else f"{self._size(loop.start)}, {stop}"
        if mark.kind == "parallel" and mark.detail:
            return f'for {loop.counter.name} in bind("{mark.detail}", {bounds}):'
        keyword = (
            "range" if mark.kind in {"serial", "intrinsic"} or mark == IF_ADJACENT else mark.kind
        )
        remark = f"  # by the intrinsic {mark.detail}" * (mark.kind == "intrinsic")
        return f"for {loop.counter.name.replace('+', '_')} in {keyword}({bounds}):{remark}"

    @staticmethod
    def _branch(condition: str, then: Iterator[str], otherwise: Iterator[str]) -> Iterator[str]:
        yield from (f"if {_bare(condition)}:", *_indented(then))
        if rest := list(otherwise):
            yield from ("else:", *_indented(iter(rest)))

    def _instance(self, instance: syntax.Instance) -> Iterator[str]:
        self.counters |= {
            x: sizes.substitute(at, self.counters) for x, at in instance.counters.items()
        }
        work, outer = instance.statement.work, self.elements
        self.elements = OpDict([*outer.items(), *instance.by_operation.items()])
        if not isinstance(work, Move):
            yield from self._statement(work)
        elif work.kind == "fetch":
            yield f"prefetch({self._element(instance.elements[0])})"
        else:
            source, target = map(self._element, instance.elements)
            yield f"{target} = {_bare(self._value(work.value)) if work.value else source}"
        self.elements = outer

    def _statement(self, operation: ir.Operation) -> Iterator[str]:
        name, blocks = operation.name, walk.blocks(operation)
        if (inner := self.inner.get(operation)) and all(
            x.work != operation for x in inner.statements
        ):
            yield from self.program(inner, self.counters)
        elif (
            name == "memref.store"
            and scripts.name_of(buffer_of(operation)) not in scripts.FAULT_PORTS
        ):
            target, value = self._access(operation), _bare(self._value(operation.operands[0]))
            yield f"{target} = {value}"
        elif name in ALLOCATIONS and (shape := shape_of(operation.result)):
            own = scripts.name_of(operation.result) or "t"
            yield _allocation(own, [*map(self._size, shape)], operation.result.type.element_type)
        elif name == Report.name:
            yield "fail()"
        elif name == "scf.if" and not operation.results:
            bodies = [self._block(x) for x in blocks] + [iter(())]
            yield from self._branch(self._value(operation.operands[0]), *bodies[:2])
        elif name == "scf.while" and not operation.results:
            yield f"while {_bare(self._value(walk.terminator(blocks[0]).operands[0]))}:"
            yield from _indented(self._block(blocks[1]))

    def _block(self, block: ir.Block) -> Iterator[str]:
        """A value that is loaded long before its use gets a name, since the element may change."""
        stale: list[ir.Operation] = []
        for operation in walk.operations(block):
            stale += [operation] * (operation.name == "memref.load")
            if operation.name == "memref.store":
                for load in [x for x in stale if buffer_of(x) == buffer_of(operation)]:
                    if any(_comes_after(user, operation) for user in walk.users(load.result)):
                        text, self.names[load.result] = self._access(load), f"t{len(self.names)}"
                        stale.remove(load)
                        yield f"{self.names[load.result]} = {text}"
            yield from self._statement(operation)

    def _element(self, element: syntax.Element) -> str:
        rest = (0,) * (len(element.index) - len(element.access.rest)) + element.access.rest
        is_given = element.storage.piece is None
        axes = zip(element.index, rest, element.storage.shape, strict=True)
        index = [self._size(at + more) for at, more, size in axes if is_given or size != 1]
        return element.storage.buffer.name + f"[{', '.join(index)}]" * bool(index)

    def _access(self, operation: ir.Operation) -> str:
        if operation in self.elements:
            return self._element(self.elements[operation])
        index = operation.operands[1 + (operation.name == "memref.store") :]
        shown = ", ".join(self._size(self.analysis.size(x)) for x in index)
        return (scripts.name_of(buffer_of(operation)) or "t") + f"[{shown}]" * bool(shown)

    def _value(self, value: ir.Value, depth: int = 0) -> str:
        source = walk.defining(value)
        if value in self.names or depth > 12:
            return self.names.get(value, "...")
        if source is None or is_index_arithmetic(source):
            is_index, size = isinstance(value.type, ir.IndexType), self.analysis.size(value)
            text = self._size(size) if is_index else self._condition(size)
            return f"({text})" if is_index and " " in text else text

        def operands() -> list[str]:
            return [self._value(x, depth + 1) for x in source.operands]

        name = source.name.partition(".")[2]
        if name == "constant":
            number = source.attributes["value"].value
            return (
                f"{number:.7g}" + ".0" * (f"{number:.7g}".lstrip("-").isdigit())
                if isinstance(number, float)
                else str(number)
            )
        if name == "load" or source in self.elements:
            return self._access(source)
        if name == "if":
            then, otherwise = (
                self._value(walk.terminator(x).operands[0], depth + 1) for x in walk.blocks(source)
            )
            return f"({then} if {_bare(operands()[0])} else {otherwise})"
        if name == "select":
            return "({1} if {0} else {2})".format(*operands())
        if name in {"index_cast", "bitcast"}:
            return operands()[0]
        if name.startswith(_CASTS):
            return f"{_type_name(value.type)}({_bare(operands()[0])})"
        if name.startswith("cmp"):
            kinds = arith.CmpIPredicate if name == "cmpi" else arith.CmpFPredicate
            name = kinds(source.attributes["predicate"].value).name.lower()[-2:]
        symbol = _INFIX.get(name) or _INFIX.get(name[:-1]) or _INFIX.get(name[:-2])
        if symbol and len(source.operands) == 2:
            return f"({f' {symbol} '.join(operands())})"
        return f"{name}({', '.join(map(_bare, operands()))})"

    def _condition(self, size: Size) -> str:
        terms = sizes.terms(size := sizes.substitute(size, self.counters))
        if isinstance(size, int):
            return str(bool(size))
        if len(terms) == 1 and all(x.low == 0 and x.high == 1 for x in sizes.atoms(size)):
            return f"({' and '.join(_bare(self._atom(x)) for x in sizes.atoms(size))})"
        if len(sizes.terms(1 - size)) == 1:
            return f"(not {self._condition(1 - size)})"
        return f"({self._size(size)} != 0)"

    def _size(self, size: Size) -> str:
        offset = sizes.terms(size).get((), 0)
        match sizes.as_atom(size - offset):
            case Apply(function="min" | "max" as function, arguments=arguments) if offset:
                return f"{function}({', '.join(self._size(x + offset) for x in arguments)})"
        terms = sorted(
            sizes.terms(sizes.substitute(size, self.counters)).items(),
            key=lambda x: (x[1] < 0, not x[0]),
        )
        parts = [
            "-" * (factor < 0)
            + " * ".join(
                [str(abs(factor))] * (abs(factor) != 1 or not atoms) + [*map(self._atom, atoms)]
            )
            for atoms, factor in terms
        ]
        return _bare(" + ".join(parts).replace("+ -", "- "))

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Apply):
            arguments = [self._size(x) for x in atom.arguments]
            if atom.function == "select":
                return (
                    f"({arguments[1]} if {self._condition(atom.arguments[0])} else {arguments[2]})"
                )
            if atom.function == "floordiv":
                arguments = [f"({x})" if " " in x else x for x in arguments]
            symbol = _INFIX.get(atom.function)
            return (
                f"({f' {symbol} '.join(arguments)})"
                if symbol
                else f"{atom.function}({', '.join(arguments)})"
            )
        assert isinstance(atom, Symbol)
        if isinstance(origin := atom.origin, AxisOf):
            return (
                atom.name
                if atom.name not in {"?", *self.loops}
                else f"{scripts.name_of(origin.tensor)}.shape[{origin.axis}]"
            )
        if not isinstance(origin, ir.Value):
            return atom.name.replace("+", "_")
        source = walk.defining(origin)
        return (
            (scripts.name_of(origin) or "?")
            if source is None
            else "..."
            if is_index_arithmetic(source)
            else self._value(origin)
        )


def _allocation(name: str, shape: Sequence[str], element: ir.Type) -> str:
    return (
        f'{name} = allocate(({", ".join(shape)}{"," * (len(shape) == 1)}), "{_type_name(element)}")'
    )


def _comes_after(user: ir.Operation, store: ir.Operation) -> bool:
    return bool(store.is_before_in_block(walk.ancestor_in(store.block, user)))
