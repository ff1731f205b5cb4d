"""Reads the graph of a model's nodes, or of its kernels, from the IR."""

from collections.abc import Callable, Hashable

from mlir import ir

from dlcomp.dialects.attributes import NAME
from dlcomp.dialects.core import functions, locations, walk
from dlcomp.dialects.core.tensor import is_tensor
from dlcomp.explain.findings import Node, Vertex

Classify = Callable[[ir.Operation], tuple[Hashable, Vertex] | None]
"""Ops with one key are one vertex. Edges pass through an op that has none."""


def nodes_of(location: ir.Location) -> list[Node]:
    return list(dict.fromkeys(map(_node, locations.leaves(location))))


def _node(leaf: ir.Location) -> Node:
    if leaf.is_a_name() and leaf.child_loc.is_a_name():
        return Node(leaf.name_str, leaf.child_loc.name_str)
    return Node(locations.describe(leaf), "")


def graph_of_nodes(entry: ir.Operation) -> list[Vertex]:
    def classify(operation: ir.Operation) -> tuple[Hashable, Vertex] | None:
        nodes = nodes_of(operation.location)
        if not nodes or not any(map(is_tensor, operation.operands)):
            return None
        return nodes[0], Vertex(nodes[0].operator or operation.name, nodes[0].name, "")

    return _graph(entry, classify)


def graph_of_kernels(entry: ir.Operation) -> list[Vertex]:
    def classify(operation: ir.Operation) -> tuple[Hashable, Vertex] | None:
        if not functions.is_kernel_call(operation):
            return None
        kernel, nodes = functions.callee_of(operation), nodes_of(operation.location)
        operators = " + ".join(dict.fromkeys(node.operator for node in nodes if node.operator))
        return operation, Vertex(kernel.rpartition("_")[0], operators, "", kernel=kernel)

    return _graph(entry, classify)


def _shown(value: ir.Value) -> str:
    return str(value.type).removeprefix("tensor<").removesuffix(">")


def _graph(entry: ir.Operation, classify: Classify) -> list[Vertex]:
    graph: list[Vertex] = []
    numbers: dict[Hashable, int] = {}
    origins: dict[ir.Value, set[int]] = {}

    def port(group: str, number: int, value: ir.Value, sources: set[int]) -> None:
        name = functions.port_attributes(entry, group, number).get(NAME)
        kind, detail = "input" if group == "arg" else "output", name.value if name else str(number)
        graph.append(Vertex(kind, detail, _shown(value), sources))

    def read(operation: ir.Operation) -> set[int]:
        return {x for value in operation.operands for x in origins.get(value, ())}

    def visit(operation: ir.Operation) -> None:
        sources, results = read(operation), list(filter(is_tensor, operation.results))
        for block in walk.blocks(operation):
            origins.update(dict.fromkeys(filter(is_tensor, block.arguments), sources))
            for inner in walk.operations(block):
                visit(inner)
            sources = sources | read(walk.terminator(block))
        if results and (found := classify(operation)):
            key, vertex = found
            # A node that has a body, such as a loop, comes again after it.
            if key not in numbers or numbers[key] < max(sources, default=0):
                numbers[key] = len(graph)
                graph.append(vertex)
            graph[numbers[key]].sources |= sources - {numbers[key]}
            graph[numbers[key]].result, sources = _shown(results[0]), {numbers[key]}
        origins.update(dict.fromkeys(results, sources))

    for number, argument in enumerate(walk.body(entry).arguments):
        origins[argument] = {len(graph)}
        port("arg", number, argument, set())
    *operations, last = walk.operations(walk.body(entry))
    for operation in operations:
        visit(operation)
    for number, value in enumerate(last.operands):
        port("res", number, value, origins.get(value, set()))
    return graph
