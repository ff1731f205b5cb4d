"""Rebuilds a graph as calls of compiled segments, with the nodes that stay in PyTorch between them.

Each node goes in the earliest stage that its operands allow. A stage first runs its PyTorch nodes,
in their old order, and then its one segment.
"""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node, Proxy, map_arg
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from dlcomp.frontend.torch.dynamo.draws import draw_mask_natively
from dlcomp.frontend.torch.dynamo.placement import Place, Placement
from dlcomp.frontend.torch.dynamo.region import Region
from dlcomp.frontend.torch.dynamo.segment import Segment, Settings
from dlcomp.frontend.torch.graph import traced
from dlcomp.frontend.torch.symbols import expression


def partitioned(
    module: GraphModule, placement: Placement, settings: Settings, written: Collection[Node]
) -> GraphModule:
    """It takes its inputs in one list, and empties that. `written` are the inputs that change."""
    stages = _stages(module.graph, placement)
    members: dict[tuple[int, bool], list[Node]] = defaultdict(list)
    for node, place in placement.places.items():
        if node.op == "call_function" and place not in (Place.EITHER, Place.DERIVED):
            members[stages[node], place == Place.COMPILED].append(node)
    regions = _regions(module.graph, placement, members)
    outer = _OuterGraph(module.graph, placement)
    for key in sorted(members):
        if key in regions:
            outer.call(Segment(regions[key], settings, written), regions[key])
        else:
            for node in members[key]:
                outer.copy(node)
    outer.graph.output(map_arg(module.graph.output_node().args[0], outer.copy))
    return GraphModule(module, outer.graph)


def _stages(graph: Graph, placement: Placement) -> dict[Node, int]:
    for_segments: dict[Node, int] = {}
    for_pytorch: dict[Node, int] = {}
    last_effect = 0
    for node in graph.nodes:
        place = placement.places[node]
        operands = [] if place == Place.DERIVED else node.all_input_nodes
        compiled = max((for_segments[x] for x in operands), default=0)
        eager = max((for_pytorch[x] for x in operands), default=0)
        if place == Place.COMPILED:
            eager = compiled + 1
        elif place != Place.EITHER:
            if node.op == "call_function" and _has_effect(node):
                eager = last_effect = max(eager, last_effect)
            compiled = eager
        for_segments[node], for_pytorch[node] = compiled, eager
    return for_segments


def _has_effect(node: Node) -> bool:
    """Random draws among them: their order decides their numbers."""
    return node.is_impure() or isinstance(node.target, torch._ops.HigherOrderOperator)


def _regions(
    graph: Graph, placement: Placement, members: dict[tuple[int, bool], list[Node]]
) -> dict[tuple[int, bool], Region]:
    def with_views(nodes: Iterable[Node]) -> set[Node]:
        found = set(pending := [*nodes])
        while pending:
            operands = pending.pop().all_input_nodes
            pending += (new := {x for x in operands if placement.places[x] == Place.EITHER} - found)
            found |= new
        return found

    groups = {key: with_views(nodes) for key, nodes in members.items()}
    groups_and_end = *groups.values(), with_views([graph.output_node()])
    read = ({x for node in group for x in node.all_input_nodes} - group for group in groups_and_end)
    exported = set().union(*read)
    return {
        key: Region(
            sorted(node for node in groups[key] if node.op != "get_attr"),
            [node for node in nodes if node in exported],
            placement.symbols,
        )
        for key, nodes in members.items()
        if key[1]
    }


class _OuterGraph:
    def __init__(self, source: Graph, placement: Placement) -> None:
        self.graph, self.placement = Graph(), placement
        arguments = self.graph.placeholder("arguments")
        self.copies = {
            node: self.graph.call_function(operator.getitem, (arguments, number))
            for number, node in enumerate(source.find_nodes(op="placeholder"))
        }
        self.graph.call_method("clear", (arguments,))
        tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        self.numbers: dict[Any, Proxy] = {}
        for symbol, (node, axis) in placement.symbols.items():
            holder = Proxy(self.copies[node], tracer)
            self.numbers[symbol] = holder if axis is None else holder.size(axis)

    def copy(self, node: Node) -> Any:
        if node not in self.copies:
            if self.placement.places[node] == Place.DERIVED:
                self.copies[node] = self._computed(expression(traced(node)))
            else:
                self.copies[node] = self.graph.node_copy(node, self.copy)
                draw_mask_natively(self.copies[node])
        return self.copies[node]

    def _computed(self, expr: Any) -> Node:
        """By the Python code that PyTorch's guards would have for it."""
        symbols = [x for x in self.numbers if x in expr.free_symbols]
        formula = sympy.lambdify(symbols, expr, [SYMPY_INTERP], PythonPrinter())
        formula.__module__ = __name__  # FX asks for one.
        return self.graph.call_function(formula, tuple(self.numbers[x].node for x in symbols))

    def call(self, segment: Segment, region: Region) -> None:
        arguments = *map(self.copy, region.inputs), *(self.numbers[x].node for x in region.symbols)
        boxed = self.graph.call_function(list, (arguments,))
        results = self.graph.call_function(segment.as_function(), (boxed,))
        for number, node in enumerate(region.outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (results, number))
