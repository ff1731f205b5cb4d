"""The order in which to import a graph's nodes, which files do not always keep."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from onnx import GraphProto, NodeProto

from dlcomp.errors import DlcompError


def node_name(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def names_read(node: NodeProto) -> set[str]:
    """The node's inputs, and what its subgraphs capture."""
    return {*node.input, *(name for graph in subgraphs(node) for name in _captures(graph))} - {""}


def _captures(graph: GraphProto) -> set[str]:
    read = {output.name for output in graph.output}.union(*map(names_read, graph.node))
    own = [value.name for value in (*graph.input, *graph.initializer)]
    return read.difference(own, *(node.output for node in graph.node))


def needed_nodes(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that `outputs` depend on, each after its producers and otherwise as they come."""
    reads = [names_read(node) for node in nodes]
    needed, kept = set(outputs), []
    for number in reversed(_sorted(nodes, reads)):
        if needed.intersection(nodes[number].output):
            needed |= reads[number]
            kept.append(nodes[number])
    return kept[::-1]


def _sorted(nodes: Sequence[NodeProto], reads: Sequence[set[str]]) -> list[int]:
    producers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if (first := producers.setdefault(name, number)) != number:
                both = f"'{node_name(nodes[first])}' and '{node_name(node)}'"
                raise DlcompError(f"'{name}' is an output of two nodes, {both}")
    awaited = [{producers[name] for name in names if name in producers} for names in reads]
    consumers = defaultdict(list)
    for number, earlier in enumerate(awaited):
        for producer in earlier:
            consumers[producer].append(number)
    ready, order = [number for number, earlier in enumerate(awaited) if not earlier], []
    while ready:
        order.append(heapq.heappop(ready))
        for consumer in consumers[order[-1]]:
            awaited[consumer].remove(order[-1])
            if not awaited[consumer]:
                heapq.heappush(ready, consumer)
    if len(order) < len(nodes):
        names = [f"'{node_name(nodes[number])}'" for number in _find_cycle(awaited)]
        shown = names if len(names) <= 8 else [*names[:4], "...", *names[-3:]]
        raise DlcompError(f"the graph has a cycle: node {' needs '.join(shown)}")
    return order


def _find_cycle(awaited: Sequence[set[int]]) -> list[int]:
    """Every node that still waits does so for another, so following them must come round."""
    number = next(number for number, earlier in enumerate(awaited) if earlier)
    steps: dict[int, int] = {}
    while number not in steps:
        steps[number] = len(steps)
        number = min(awaited[number])
    return [*list(steps)[steps[number] :], number]
