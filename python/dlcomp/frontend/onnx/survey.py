"""Validates a whole model before it is imported: its operators, size and nesting."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onnx import GraphProto, NodeProto

from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx import limits, schemas
from dlcomp.frontend.onnx.graph import Functions, function_key
from dlcomp.frontend.onnx.order import node_name, subgraphs
from dlcomp.frontend.onnx.registry import find_importer, importers

_BLOCKED_DOMAIN = "com.microsoft.nchwc"
_BLOCKED_HINT = (
    "their weights are in blocks of 8 or 16 channels, by the CPU that ONNX Runtime optimized the "
    "model on, and the file does not say which; use the original, or optimize at a level up to 2"
)
_MOST_NODES_NAMED = 5
_LOOPS = ("Loop", "Scan", "SequenceMap")


def is_supported(domain: str, operator: str, opset: int) -> bool:
    schema = schemas.find_schema(domain, operator, opset)
    has_body = schema is not None and schemas.has_body(schema)
    return has_body or find_importer(domain, operator, opset) is not None


def check_supported(graph: GraphProto, functions: Functions, opsets: Mapping[str, int]) -> None:
    """Refuses a model that is past the limits, or lists all of its unsupported operators."""
    survey = _Survey(functions)
    if survey.measure(graph.node, opsets, depth=0).nodes > limits.MOST_NODES:
        raise DlcompError(f"the model has more than {limits.MOST_NODES:,} nodes")
    if survey.unsupported:
        lines = [
            f"  {operator}: {_listed(names)}" for operator, names in survey.unsupported.items()
        ]
        is_blocked = any(name.startswith(_BLOCKED_DOMAIN) for name in survey.unsupported)
        message = "\n".join(["the model has operators that are not supported:", *lines])
        raise DlcompError(message, _BLOCKED_HINT if is_blocked else None)


def _listed(names: list[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:_MOST_NODES_NAMED])
    more = len(names) - _MOST_NODES_NAMED
    return f"node{'s' * (len(names) > 1)} {shown}" + (f" and {more} more" if more > 0 else "")


class _Extent(NamedTuple):
    nodes: int
    levels: int
    loops: int
    """How many of the levels are loops, at most."""


class _Survey:
    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self.unsupported: defaultdict[str, list[str]] = defaultdict(list)
        self._extents: dict[tuple[str, str, str], _Extent | None] = {}

    def measure(self, nodes: Iterable[NodeProto], opsets: Mapping[str, int], depth: int) -> _Extent:
        _check_nesting(depth)
        count = levels = loops = 0
        for node in nodes:
            inner = [self.measure(graph.node, opsets, depth + 1) for graph in subgraphs(node)]
            if function_key(node) in self.functions:
                inner.append(self._measure_function(node, opsets, depth + 1))
            else:
                self._note_if_unsupported(node, opsets)
            count += 1 + sum(extent.nodes for extent in inner)
            levels = max([levels, *(extent.levels + 1 for extent in inner)])
            loops = max([loops, *(extent.loops + (node.op_type in _LOOPS) for extent in inner)])
        _check_nesting(depth + levels)
        if loops > limits.DEEPEST_LOOPS:
            raise DlcompError(f"loops nest more than {limits.DEEPEST_LOOPS} deep")
        return _Extent(count, levels, loops)

    def _measure_function(self, node: NodeProto, opsets: Mapping[str, int], depth: int) -> _Extent:
        key = function_key(node)
        if key not in self._extents:
            self._extents[key], function = None, self.functions[key]
            own_opsets = {**opsets, **schemas.read_opsets(function.opset_import)}
            self._extents[key] = self.measure(function.node, own_opsets, depth)
        if (extent := self._extents[key]) is None:
            raise DlcompError(f"the function {node.op_type} calls itself")
        return extent

    def _note_if_unsupported(self, node: NodeProto, opsets: Mapping[str, int]) -> None:
        domain = schemas.canonical_domain(node.domain)
        opset = opsets.get(domain, 1)
        if not is_supported(domain, node.op_type, opset):
            label = f"{domain}.{node.op_type}" if domain else node.op_type
            if versions := importers().get((domain, node.op_type)):
                label += f" (the model is of opset {opset}, and it came in {min(versions)})"
            self.unsupported[label].append(node_name(node))


def _check_nesting(depth: int) -> None:
    if depth > limits.DEEPEST_NESTING:
        raise DlcompError(f"subgraphs and functions nest more than {limits.DEEPEST_NESTING} deep")
