"""Imports the nodes of a functional FX graph of ATen operators."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from mlir import ir
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.locations import located, node_location
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn.arrays import expect_shape, is_float
from dlcomp.frontend.onnx.limits import HIGHEST_RANK
from dlcomp.frontend.torch.aten import IMPORTERS, Call, name_of, traced_arguments
from dlcomp.frontend.torch.aten.complex_numbers import COMPLEX_IMPORTERS, Complex
from dlcomp.frontend.torch.symbols import SYMBOLIC, Symbols, expression, follows_from
from dlcomp.frontend.torch.tensors import parts_axis, to_array, to_dtype

_FILLING = "full", "full_like", "fill.Scalar", "scalar_tensor", "arange.start_step"


def traced(node: Node) -> Any:
    """What tracing found that it gives: tensors without data, or symbolic numbers."""
    return node.meta.get("val")


def attribute(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def is_arithmetic(node: Node) -> bool:
    """Whether it computes a number from sizes and other numbers, and reads no element."""
    is_number = isinstance(traced(node), (*SYMBOLIC, int, float))
    if isinstance(node.target, torch._ops.OpOverload):
        return is_number and name_of(node.target).startswith("sym_")
    return is_number and node.op == "call_function" and node.target is not operator.getitem


def is_operator(node: Node) -> bool:
    """Whether it needs an importer."""
    is_call = node.op == "call_function" and node.target is not operator.getitem
    return is_call and not is_arithmetic(node)


def is_derived(node: Node, symbols: Collection[Any]) -> bool:
    """Whether it is a number that compiled code can compute from these symbols."""
    is_given = node.op == "placeholder" and isinstance(traced(node), SYMBOLIC)
    return (is_given or is_arithmetic(node)) and follows_from(expression(traced(node)), symbols)


def number_type(number: Any) -> DType:
    if isinstance(number, bool | torch.SymBool):
        return dtypes.BOOL
    return dtypes.FLOAT64 if isinstance(number, float | torch.SymFloat) else dtypes.INT64


def check_tensor(tensor: torch.Tensor) -> None:
    require(tensor.device.type == "cpu", f"a tensor is on {tensor.device}")
    require(tensor.layout == torch.strided, f"a tensor has the layout {tensor.layout}")
    require(tensor.ndim <= HIGHEST_RANK, f"a tensor has over {HIGHEST_RANK} axes")
    to_dtype(tensor.dtype)


def constant(tensor: torch.Tensor) -> Tensor | Complex:
    check_tensor(tensor)
    return _from_real(build.constant(to_array(tensor)), tensor)


def _from_real(tensor: Tensor, like: torch.Tensor) -> Tensor | Complex:
    return Complex.of_pairs(tensor) if like.is_complex() else tensor


def has_complex_numbers(node: Node) -> bool:
    seen = tree_leaves((map_arg((node.args, node.kwargs), traced), traced(node)))
    return any(x.is_complex() if torch.is_tensor(x) else isinstance(x, complex) for x in seen)


def _importer_of(node: Node) -> Callable[..., Any]:
    name = name_of(node.target)
    if has_complex_numbers(node):
        require(name in COMPLEX_IMPORTERS, "this operator is not supported for complex numbers")
        return COMPLEX_IMPORTERS[name]
    require(name in IMPORTERS, "this operator is not supported")
    return IMPORTERS[name]


def place_of(node: Node) -> ir.Location:
    return node_location(node.name, name_of(node.target))


class GraphImporter:
    def __init__(self, symbols: Symbols | None = None) -> None:
        self.symbols = symbols or Symbols()
        self.values: dict[Node, Any] = {}

    def learn(self, number: Any, scalar: Tensor) -> Any:
        """Takes a tensor of rank 0 for a symbolic number."""
        value = scalar if is_float(scalar) else build.item(scalar)
        self.symbols.learn(number, value)
        return value

    def bind(
        self, inputs: Mapping[Node, Tensor], repeated: Mapping[Node, Collection[int]] | None = None
    ) -> None:
        """Along its `repeated` axes, a tensor is given once."""
        tensors = {x: (repeated or {}).get(x, ()) for x in inputs if torch.is_tensor(traced(x))}
        axes = [
            (expression(size), inputs[node].shape[axis])
            for node, once in tensors.items()
            for axis, size in enumerate(traced(node).shape)
            if not isinstance(size, int) and axis not in once
        ]
        for expr, size in sorted(axes, key=lambda pair: not pair[0].is_Symbol):
            self.symbols.learn(expr, size)
        for node in inputs:
            if node not in tensors:
                self.values[node] = self.learn(traced(node), inputs[node])
        for node, once in tensors.items():
            shape = [*map(self.symbols.size, traced(node).shape), *parts_axis(traced(node))]
            given = (1 if axis in once else size for axis, size in enumerate(shape))
            tensor = expect_shape(inputs[node], f"input '{node.name}'", *given)
            self.values[node] = _from_real(build.broadcast(tensor, shape), traced(node))

    def run(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.op == "call_function" and not is_arithmetic(node):
                with located(place_of(node)):
                    self.values[node] = self._conformed(self._imported(node), traced(node))

    def value(self, argument: Any) -> Any:
        """An operator's argument, as its importer takes it."""
        if isinstance(argument, list | tuple):
            return [*map(self.value, argument)]
        if not isinstance(argument, Node):
            return argument
        if argument in self.values:
            return self.values[argument]
        if argument.op != "get_attr":
            number = traced(argument)
            return self.symbols.number(number) if isinstance(number, SYMBOLIC) else number
        if isinstance(held := attribute(argument), GraphModule):
            return partial(self._call, held)
        return constant(held)

    def _imported(self, node: Node) -> Any:
        if node.target is operator.getitem:
            item = self.values[node.args[0]][node.args[1]]
            return item() if callable(item) else item
        importer = _importer_of(node)
        for tensor in tree_leaves(traced(node)):
            if isinstance(tensor, torch.Tensor):
                check_tensor(tensor)
        arguments = self.value(traced_arguments(node))
        if any(isinstance(traced(x), torch.SymFloat) for x in node.all_input_nodes):
            takes_floats = torch.Tag.pointwise in getattr(node.target, "tags", ())
            require(takes_floats or name_of(node.target) in _FILLING, "an argument is dynamic")
        return importer(Call(node, self.symbols), *arguments)

    def _conformed(self, result: Any, wanted: Any) -> Any:
        """In the type that PyTorch gives, and with its names for the sizes."""
        if isinstance(wanted, SYMBOLIC):
            self.symbols.learn(wanted, result)
        if not isinstance(wanted, torch.Tensor):
            return result
        if isinstance(result, Complex):
            return result.mapped(lambda part: self._conformed(part, wanted))
        if not isinstance(result, Tensor):
            raise DlcompError("this result of the operator is not supported")
        if result.rank == wanted.ndim:
            for size, actual in zip(wanted.shape, result.shape):
                if not isinstance(size, int):
                    self.symbols.learn(size, actual)
        shape = [*map(self.symbols.size, wanted.shape)]
        return build.reshape(build.cast(result, to_dtype(wanted.dtype)), shape)

    def _call(self, module: GraphModule, arguments: Sequence[Any]) -> list[Any]:
        """Imports a branch or a loop's body where ops are being built."""
        inner = GraphImporter(Symbols(dict(self.symbols.known)))
        for node, argument in zip(module.graph.find_nodes(op="placeholder"), arguments):
            inner.values[node] = inner._conformed(argument, traced(node))
        inner.run(module.graph.nodes)
        results = inner.value(module.graph.output_node().args[0])
        return results if isinstance(results, list) else [results]
