"""Shows how the CPU time and the memory of a compile grow with the number of nodes."""

import itertools
from collections import defaultdict
from typing import Any

import click
import numpy as np
import onnx
from onnx import helper, numpy_helper

from dlcomp.compiler.build import build_objects
from dlcomp.compiler.options import Options, silent
from dlcomp.runtime.children import collect_garbage_rarely
from probe import peak_megabytes
from processes import cpu_seconds, in_new_process

WIDTH = 32


class Graph:
    def __init__(self, nodes: int) -> None:
        self.proto, self.nodes = onnx.GraphProto(), nodes
        self.random = np.random.default_rng(0)

    def has_room(self) -> bool:
        return len(self.proto.node) < self.nodes

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(operator, inputs, [name], None, **attributes))
        return name

    def constant(self, value: object) -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32) / WIDTH)


def layers(graph: Graph, x: str) -> str:
    """Residual blocks with exporters' shape arithmetic: many kernel calls, few distinct kernels."""
    while graph.has_room():
        y = graph.node("LayerNormalization", x, graph.weight(WIDTH), graph.weight(WIDTH))
        y = graph.node("MatMul", y, graph.weight(WIDTH, WIDTH))
        y = graph.node("Relu", graph.node("Add", y, graph.weight(WIDTH)))
        rows = graph.node("Shape", y, end=1)
        heads = graph.node("Concat", rows, graph.constant([2, WIDTH // 2]), axis=0)
        y = graph.node("Softmax", graph.node("Reshape", y, heads))
        x = graph.node("Add", x, graph.node("Flatten", y))
    return x


def chain(graph: Graph, x: str) -> str:
    """Elementwise nodes in a row, all of which could fuse."""
    operators = itertools.cycle(["Add", "Mul", "Max"])
    while graph.has_room():
        x = graph.node("Tanh", graph.node(next(operators), x, graph.weight(WIDTH)))
    return x


def fan(graph: Graph, x: str) -> str:
    """Branches that all read the input, and are summed."""
    total = x
    while graph.has_room():
        branch = graph.node("Relu", graph.node("MatMul", x, graph.weight(WIDTH, WIDTH)))
        total = graph.node("Add", total, branch)
    return total


def choices(graph: Graph, x: str) -> str:
    """`If` nodes in a row, each on a condition that depends on data."""

    def branch(operator: str) -> onnx.GraphProto:
        node = helper.make_node(operator, [x], ["result"])
        return helper.make_graph([node], operator, [], [onnx.ValueInfoProto(name="result")])

    while graph.has_room():
        is_large = graph.node("Greater", graph.node("ReduceSum", x, keepdims=0), graph.weight())
        x = graph.node("If", is_large, then_branch=branch("Tanh"), else_branch=branch("Neg"))
    return x


def unrolled(graph: Graph, x: str) -> str:
    """A recurrence that was traced step by step, and one `Concat` of all its states."""
    state, matrix = graph.weight(1, WIDTH), graph.weight(WIDTH, WIDTH)
    states: list[str] = []
    while graph.has_room():
        row = graph.node("Gather", x, graph.constant(len(states)))
        state = graph.node("Tanh", graph.node("Add", graph.node("MatMul", state, matrix), row))
        states.append(state)
    return graph.node("Concat", *states, axis=0)


KINDS = {grow.__name__: grow for grow in (layers, chain, fan, choices, unrolled)}


def model_of(kind: str, nodes: int) -> bytes:
    graph = Graph(nodes)
    last = KINDS[kind](graph, "x")
    rows = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", WIDTH])
    graph.proto.input.append(rows)
    graph.proto.output.add(name=last)
    model = helper.make_model(graph.proto, opset_imports=[helper.make_opsetid("", 20)])
    return bytes(model.SerializeToString())


def measure(kind: str, nodes: int) -> tuple[dict[str, float], float]:
    """The CPU seconds of each step, and by how many megabytes the compiler's peak rose."""
    collect_garbage_rarely()
    build_objects(model_of(kind, 1), Options(), silent).link()  # Start-up does not count.
    model, before, marks = model_of(kind, nodes), peak_megabytes(), []
    build_objects(model, Options(), lambda step, _: marks.append((step, cpu_seconds()))).link()
    seconds = defaultdict[str, float](float)
    for (step, start), (_, end) in itertools.pairwise([*marks, ("", cpu_seconds())]):
        seconds[step] += end - start
    return seconds, peak_megabytes() - before


@click.command(help=__doc__)
@click.argument("kinds", nargs=-1, type=click.Choice(list(KINDS)))
@click.option("--nodes", type=(int, int), default=(1000, 10_000), show_default=True)
@click.option("--steps", is_flag=True, help="Also list the steps that take the most time.")
def main(kinds: tuple[str, ...], nodes: tuple[int, int], steps: bool) -> None:
    def row(label: str, small: float, large: float, unit: str) -> None:
        growth = f"{large / small:5.1f}x" if small else ""
        click.echo(f"{label:32} {small:9.2f} {unit:2} {large:9.2f} {unit:2} {growth}")

    click.echo(f"{'nodes':32} {nodes[0]:9}    {nodes[1]:9}")
    for kind in kinds or KINDS:
        (small, low), (large, high) = (in_new_process(measure, kind, count) for count in nodes)
        row(f"{kind}: time", sum(small.values()), sum(large.values()), "s")
        row(f"{kind}: memory", low, high, "MB")
        for step in sorted(large, key=large.__getitem__, reverse=True)[: 10 * steps]:
            row(f"  {step}", small[step], large[step], "s")


if __name__ == "__main__":
    main()
