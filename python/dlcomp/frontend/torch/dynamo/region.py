"""A part of a graph that is compiled as one model: what crosses its border, and its module."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from mlir import ir
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from dlcomp.compiler.modules import Input, new_entry, printed
from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.core.context import Context, new_module
from dlcomp.dialects.core.locations import plain_errors
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.torch.aten.complex_numbers import Complex
from dlcomp.frontend.torch.graph import (
    GraphImporter,
    check_tensor,
    constant,
    is_derived,
    number_type,
    traced,
)
from dlcomp.frontend.torch.strides import Layout, example
from dlcomp.frontend.torch.symbols import SYMBOLIC, expression
from dlcomp.frontend.torch.tensors import parts_axis, to_dtype
from dlcomp.support.sources import PrintedModule

_WORTH_DONATING = 1 << 19
"""In bytes. To free an input during a run takes the interpreter's lock."""


class Region:
    """A tensor crosses with its axes in the order that they have in memory, so it is not copied."""

    def __init__(
        self, nodes: Sequence[Node], outputs: Sequence[Node], symbols: Collection[Any]
    ) -> None:
        """`symbols` are those that the caller can give the value of."""
        self.nodes, self.outputs = nodes, outputs
        inside = set(nodes)
        read = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
        self.inputs = [x for x in read if x.op != "get_attr" and not is_derived(x, symbols)]
        used = {x for node in (*nodes, *read) for e in _expressions(node) for x in e.free_symbols}
        axes = {e for x in self.inputs if torch.is_tensor(traced(x)) for e in _stepping_sizes(x)}
        self.symbols = [x for x in symbols if x in used and x not in axes]
        """Passed after the inputs, since no axis of those shows them."""

    def imported(
        self,
        frozen: Mapping[Node, torch.Tensor],
        donates: bool = False,
        context: Context | None = None,
    ) -> PrintedModule:
        """`frozen` has the inputs that are to be constants."""
        passed = [node for node in self.inputs if node not in frozen]
        with new_module(context) as module, plain_errors():
            declared = [*map(_declared, passed), *((f"{x}_", _type(x), ()) for x in self.symbols)]
            donated = [node.name for node in passed if donates and _is_large(traced(node))]
            entry, importer = new_entry(declared, donated), GraphImporter()
            with ir.InsertionPoint(walk.body(entry)):
                arguments = [*map(Tensor, walk.body(entry).arguments)]
                for symbol, tensor in zip(self.symbols, arguments[len(passed) :]):
                    importer.learn(symbol, tensor)
                self._bind(importer, dict(zip(passed, arguments)))
                importer.values |= {node: constant(weight) for node, weight in frozen.items()}
                importer.run(self.nodes)
                results = [_in_memory_order(importer.values[x], x) for x in self.outputs]
            functions.finish(entry, [tensor.value for tensor in results])
            return printed(module)

    @staticmethod
    def _bind(importer: GraphImporter, arguments: Mapping[Node, Tensor]) -> None:
        layouts = {x: Layout.of(traced(x)) for x in arguments if torch.is_tensor(traced(x))}
        importer.bind(
            {
                node: _permuted(tensor, layouts[node].inverse) if node in layouts else tensor
                for node, tensor in arguments.items()
            },
            repeated={node: layout.repeated for node, layout in layouts.items()},
        )


def _is_large(value: Any) -> bool:
    size = example(value.numel()) * value.itemsize if torch.is_tensor(value) else 0
    return size >= _WORTH_DONATING


def _expressions(node: Node) -> list[Any]:
    leaves = tree_leaves(traced(node))
    numbers = (size for x in leaves for size in (x.shape if torch.is_tensor(x) else [x]))
    return [expression(number) for number in numbers if isinstance(number, SYMBOLIC)]


def _stepping_sizes(node: Node) -> list[Any]:
    check_tensor(value := traced(node))
    repeated = Layout.of(value).repeated
    return [expression(size) for axis, size in enumerate(value.shape) if axis not in repeated]


def _type(symbol: Any) -> Any:
    return number_type(0 if symbol.is_integer else 0.0)


def _declared(node: Node) -> Input:
    if not isinstance(value := traced(node), torch.Tensor):
        require(isinstance(value, (*SYMBOLIC, int, float)), f"it takes a {type(value).__name__}")
        return node.name, number_type(value), ()
    layout = Layout.of(value)
    exprs = [expression(1 if x in layout.repeated else value.shape[x]) for x in layout.order]
    shape = [int(x) if x.is_Integer else str(x) if x.is_Symbol else None for x in exprs]
    return node.name, to_dtype(value.dtype), [*shape, *parts_axis(value)]


def _in_memory_order(value: Tensor | Complex, node: Node) -> Tensor:
    tensor = value.pairs() if isinstance(value, Complex) else value
    return _permuted(tensor, Layout.of(traced(node)).order)


def _permuted(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """The parts of complex numbers stay last."""
    return build.transpose(tensor, [*order, *range(len(order), tensor.rank)])
