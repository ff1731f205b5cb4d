"""Which values depend on which, and whether smoothly."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import DECLARED, dtypes, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.dlgraph.elementwise import Select
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.passes.autodiff.rules import WITHOUT_VJP


@dataclass(frozen=True)
class _Edge:
    to: ir.Value
    through: ir.Operation
    is_flat: bool


def is_float(value: ir.Value) -> bool:
    to = value.type
    return (
        isinstance(to, ir.RankedTensorType)
        and dtypes.kind(dtypes.from_mlir(to.element_type)) == "float"
    )


class Flow:
    """Among some ops and all inside them. A choice between floats is no dependence on its test."""

    def __init__(self, operations: Sequence[ir.Operation]) -> None:
        self._edges: dict[ir.Value, list[_Edge]] = defaultdict(list)
        for operation in (x for each in operations for x in (each, *walk.nested(each))):
            reason = WITHOUT_VJP.get(DECLARED.get(operation.name))  # type: ignore[arg-type]
            for source, to in _dependences(operation):
                is_flat = reason.is_flat if reason else not is_float(to) and is_float(source)
                self._edges[source].append(_Edge(to, operation, is_flat))

    def smoothly_from(self, sources: Iterable[ir.Value]) -> set[ir.Value]:
        found, pending = set[ir.Value](), list(sources)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += [edge.to for edge in self._edges[value] if not edge.is_flat]
        return found

    def check(self, sources: Sequence[ir.Value], outputs: set[ir.Value]) -> None:
        """Refuses a dependence through bits, and one that goes through steps alone."""
        smooth = self._smoothly_to(outputs)
        rough = [source for source in sources if source not in smooth]
        for starts, wanted in ((sources, _reads_bits), (rough, _is_step)):
            if culprit := self._between(starts, outputs, wanted):
                cls = DECLARED.get(culprit.name)
                reason = WITHOUT_VJP[cls].text if cls in WITHOUT_VJP else "it gives integers"
                raise LocatedError(
                    culprit.location,
                    f"cannot differentiate through {name_of(culprit)}: {reason}",
                    "if a gradient of 0 is meant, pass its operand through ops.stop_gradient",
                )

    def _smoothly_to(self, outputs: set[ir.Value]) -> set[ir.Value]:
        backwards: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        for source, edges in self._edges.items():
            for edge in edges:
                backwards[edge.to] += [source] * (not edge.is_flat)
        found, pending = set[ir.Value](), list(outputs)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += backwards[value]
        return found

    def _between(
        self,
        sources: Sequence[ir.Value],
        outputs: set[ir.Value],
        wanted: Callable[[ir.Value, _Edge], bool],
    ) -> ir.Operation | None:
        """The first op of that kind on some path to an output."""
        pending: list[tuple[ir.Value, ir.Operation | None]] = [(x, None) for x in sources[::-1]]
        seen = set[tuple[ir.Value, bool]]()
        while pending:
            value, culprit = pending.pop()
            if culprit is not None and value in outputs:
                return culprit
            if (value, culprit is None) not in seen:
                seen.add((value, culprit is None))
                pending += [
                    (x.to, culprit or (x.through if wanted(value, x) else None))
                    for x in self._edges[value]
                ]
        return None


def _is_step(_: ir.Value, edge: _Edge) -> bool:
    return edge.is_flat


def _reads_bits(value: ir.Value, edge: _Edge) -> bool:
    return edge.through.name == "dlgraph.bitcast" and is_float(value)


def name_of(operation: ir.Operation) -> str:
    if scripts.is_call(operation):
        return f"the script {scripts.called_by(operation).rpartition('_')[0]}"
    return str(operation.name)


def _dependences(operation: ir.Operation) -> Iterator[tuple[ir.Value, ir.Value]]:
    name, operands, results = operation.name, list(operation.operands), list(operation.results)
    blocks = walk.blocks(operation)
    ends = [list(walk.terminator(block).operands) for block in blocks]
    if name == "scf.if":
        yield from (pair for yielded in ends for pair in zip(yielded, results))
    elif name == "scf.while":
        for given in (operands, ends[1]):
            yield from zip(given, blocks[0].arguments)
        for taken in (results, blocks[1].arguments):
            yield from zip(ends[0][1:], taken)
    elif name not in {StopGradient.name, "tensor.dim"}:
        chooses = name == Select.name and is_float(results[0])
        read = operands[chooses:] + (walk.captures(operation) if blocks else [])
        yield from ((source, to) for source in read for to in results)
