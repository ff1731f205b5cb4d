"""Makes a model of some of another's nodes. What they read from the rest becomes an input."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from dlcomp.cli.check.compare import Arrays
from dlcomp.frontend.onnx.order import names_read, needed_nodes

_FIRST_IR_VERSION_WITH_PLAIN_CONSTANTS = 4


def with_every_value_as_output(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    known = {info.name for info in copy.graph.output}
    names = (name for node in _live_nodes(model) for name in node.output if name)
    copy.graph.output.extend(ValueInfoProto(name=name) for name in names if name not in known)
    return copy


def _live_nodes(model: ModelProto) -> list[NodeProto]:
    return needed_nodes(model.graph.node, [info.name for info in model.graph.output])


class Cutter:
    def __init__(self, model: ModelProto, values: Arrays, fixed: Mapping[str, object]) -> None:
        """`values` has the inputs and what each node gave. The inputs in `fixed` are static."""
        self.model, self.values, self.nodes = model, values, _live_nodes(model)
        graph = model.graph
        weights = (x for x in graph.initializer if x.name not in values)
        self.weights: dict[str, onnx.TensorProto] = {x.name: x for x in weights}
        self.constants = set(self.weights)
        for node in self.nodes:
            if names_read(node) <= self.constants:
                self.constants.update(node.output)
        self.sizes = _inferred_sizes(model)
        free = (x.name for x in graph.input if x.name in values and x.name not in fixed)
        self.is_static = not any(self._dynamic_axes(name) for name in free)

    def cut(self, nodes: Sequence[NodeProto]) -> tuple[ModelProto, Arrays]:
        """The model and its inputs. It gives out whatever the other nodes would have read."""
        made = [name for node in nodes for name in node.output if name]
        inside = set().union(*map(names_read, nodes))
        others = (node for node in self.nodes if set(made).isdisjoint(node.output))
        outside = {info.name for info in self.model.graph.output}.union(*map(names_read, others))
        read = sorted(inside.difference(made))
        inputs = {name: self.values[name] for name in read if name not in self.constants}
        graph = helper.make_graph(
            nodes,
            self.model.graph.name or "reduced",
            [*map(self._info, inputs)],
            [self._info(name) for name in made if name in outside],
            [self._constant(name) for name in read if name in self.constants],
        )
        part = ModelProto(
            ir_version=max(self.model.ir_version, _FIRST_IR_VERSION_WITH_PLAIN_CONSTANTS),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
            graph=graph,
        )
        return part, inputs

    def can_cut(self, nodes: Sequence[NodeProto]) -> bool:
        """Sequences and optionals cannot be saved as inputs, so they must stay inside."""
        inside = set().union(*map(names_read, nodes))
        made = {name for node in nodes for name in node.output if name in self.values}
        others = (node for node in self.nodes if made.isdisjoint(node.output))
        crossing = (inside - made - self.weights.keys()) | (
            made & set().union(*map(names_read, others))
        )
        return all(isinstance(self.values.get(name), np.ndarray) for name in crossing)

    def _constant(self, name: str) -> onnx.TensorProto:
        if name in self.weights:
            return self.weights[name]
        return numpy_helper.from_array(self.values[name], name)

    def _dynamic_axes(self, name: str) -> dict[int, str | None]:
        sizes = self.sizes.get(name, [None] * self.values[name].ndim)
        return {axis: size for axis, size in enumerate(sizes) if not isinstance(size, int)}

    def _info(self, name: str) -> ValueInfoProto:
        """Dynamic sizes stay so, since a fault may depend on that."""
        value, dynamic = self.values[name], {} if self.is_static else self._dynamic_axes(name)
        shape = [dynamic.get(axis, size) for axis, size in enumerate(value.shape)]
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, element, shape)


def _inferred_sizes(model: ModelProto) -> dict[str, list[int | str | None]]:
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except onnx.shape_inference.InferenceError:
        graph = model.graph
    return {
        info.name: [
            size.dim_value if size.HasField("dim_value") else size.dim_param or None
            for size in info.type.tensor_type.shape.dim
        ]
        for info in (*graph.value_info, *graph.input)
        if info.type.tensor_type.HasField("shape")
    }
