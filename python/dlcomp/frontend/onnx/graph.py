"""Imports graphs node by node: with an operator's importer, or else by expanding its function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial

from mlir import ir
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, helper

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.locations import located, node_location
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from dlcomp.frontend.custom_operators import REGISTERED
from dlcomp.frontend.onnx import schemas
from dlcomp.frontend.onnx.half_floats import Held, Unrounded, in_float32, rounded
from dlcomp.frontend.onnx.order import needed_nodes, node_name
from dlcomp.frontend.onnx.registry import Node, find_importer
from dlcomp.frontend.onnx.tensors import TensorReader, check_rank
from dlcomp.frontend.onnx.values.kinds import Value, describe

Functions = Mapping[tuple[str, str, str], FunctionProto]
"""A model's own functions by domain, name and overload."""


def function_key(node: NodeProto) -> tuple[str, str, str]:
    return schemas.canonical_domain(node.domain), node.op_type, node.overload


@dataclass(frozen=True)
class Scope:
    """What the nodes of one graph or function body can refer to."""

    tensors: TensorReader
    functions: Functions
    opsets: Mapping[str, int]
    values: ChainMap[str, Held] = field(default_factory=ChainMap)
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    """Those of the node whose function this is."""
    nodes: Sequence[NodeProto] = ()
    prefix: str | None = ""
    """Goes before nodes' names. None in onnx's own functions, whose nodes mean nothing to users."""
    is_portable: bool = True
    """Whether the ops must suit a GPU and differentiation. Otherwise they may be a CPU's own, and
    half floats stay float32 between operators."""
    state: Mapping[str, str] = field(default_factory=dict)
    """For each input that the caller has updated in place, the output that replaces it."""

    def lookup(self, name: str) -> Value | None:
        return rounded(self.held(name))

    def held(self, name: str) -> Held:
        if name and name not in self.values:
            raise DlcompError(f"'{name}' is no input, initializer or output of a node")
        # A subgraph is passed rounded values, and must not capture another form of the same one.
        is_captured = name not in self.values.maps[0]
        return rounded(self.values.get(name)) if is_captured else self.values.get(name)


@dataclass(frozen=True)
class Attribute:
    """An attribute with the scope that it was written in, from which a graph captures values."""

    proto: AttributeProto
    scope: Scope

    def decode(self) -> object:
        match self.proto.type:
            case AttributeProto.GRAPH:
                return Subgraph(self.proto.g, self.scope)
            case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
                return self.scope.tensors.read(helper.get_attribute_value(self.proto))
            case AttributeProto.STRING:
                return self.proto.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in self.proto.strings)
        value = helper.get_attribute_value(self.proto)
        return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class Subgraph:
    """A graph as a Python function. Each call imports it anew, at the insertion point."""

    proto: GraphProto
    scope: Scope

    def __call__(self, *inputs: Value) -> list[Value]:
        names = [value.name for value in self.proto.input]
        if len(names) != len(inputs):
            raise DlcompError(f"a subgraph has {len(names)} inputs, but must have {len(inputs)}")
        return import_graph(self.proto, self.scope, dict(zip(names, inputs)))

    @property
    def output_count(self) -> int:
        return len(self.proto.output)

    def input_rank(self, number: int) -> int:
        """As declared, or 0. Exporters differ on whether a loop's counter is a scalar."""
        declared = self.proto.input[number : number + 1]
        return sum(len(value.type.tensor_type.shape.dim) for value in declared)


def import_graph(graph: GraphProto, outer: Scope, inputs: Mapping[str, Value]) -> list[Value]:
    """The graph's outputs. `inputs` take the place of initializers with the same names."""
    scope = replace(outer, values=outer.values.new_child(dict(inputs)))
    dense = [(tensor.name, tensor) for tensor in graph.initializer]
    sparse = [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
    for name, tensor in (*dense, *sparse):
        if name not in inputs:
            with located(ir.Location.name(f"initializer '{name}'")):
                scope.values[name] = build.constant(scope.tensors.read(tensor))
    outputs = _import_nodes(graph.node, [output.name for output in graph.output], scope)
    if None in outputs:
        raise DlcompError(f"output {outputs.index(None)} of graph '{graph.name}' has no value")
    return [output for output in outputs if output is not None]


def _import_nodes(
    nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope
) -> list[Value | None]:
    scope = replace(scope, nodes=nodes)
    for node in needed_nodes(nodes, outputs):
        location = ir.Location.current
        if scope.prefix is not None:
            location = node_location(scope.prefix + node_name(node), node.op_type)
        with located(location):
            _bind_outputs(node, _import_node(node, scope), scope)
    return [scope.lookup(name) for name in outputs]


def _bind_outputs(node: NodeProto, results: Iterable[Held], scope: Scope) -> None:
    remaining = iter(results)
    for number, name in enumerate(node.output):
        result = next(remaining, None)
        if not name:
            continue
        if result is None:
            raise DlcompError(f"it has no output {number} to give to '{name}'")
        if isinstance(result, Unrounded):
            result = replace(result, wide=_checked(result.wide))
        scope.values[name] = _checked(result) if isinstance(result, Tensor) else result


def _checked(result: Tensor) -> Tensor:
    check_rank(result.rank)
    return build.with_short_sizes(result)


def _import_node(node: NodeProto, scope: Scope) -> Sequence[Held]:
    inputs, compute = [scope.held(name) for name in node.input], partial(_compute, node, scope)
    domain, operator, _ = key = function_key(node)
    is_known = domain in ("", "com.microsoft") and key not in scope.functions
    if is_known and not scope.is_portable and (domain, operator) not in REGISTERED:
        count = len([*filter(None, node.output[1:])]) + 1
        if (results := in_float32(operator, count, inputs, compute)) is not None:
            return results
    return compute([*map(rounded, inputs)])


def _compute(node: NodeProto, scope: Scope, inputs: list[Value | None]) -> list[Value | None]:
    attributes = _resolve_attributes(node, scope)
    if function := scope.functions.get(function_key(node)):
        prefix = None if scope.prefix is None else f"{scope.prefix}{node_name(node)}/"
        return _expand(function, node, inputs, attributes, replace(scope, prefix=prefix))

    domain = schemas.canonical_domain(node.domain)
    opset = scope.opsets.get(domain, 1)
    if schema := schemas.find_schema(domain, node.op_type, opset):
        schemas.check_inputs(schema, inputs)
    try:
        if importer := find_importer(domain, node.op_type, opset):
            decoded = {name: attribute.decode() for name, attribute in attributes.items()}
            evaluate = partial(_evaluate, node, scope)
            in_place = tuple(
                n for n, x in enumerate(node.input) if scope.state.get(x) in [*node.output]
            )
            return importer(
                Node(opset, (*node.output,), evaluate, scope.is_portable, in_place), inputs, decoded
            )
        if schema is None or not schemas.has_body(schema):
            raise DlcompError(f"it needs the operator {node.op_type}, which is not supported")
        if unknown := attributes.keys() - schema.attributes.keys():
            raise DlcompError(f"there is no attribute '{min(unknown)}' in opset {opset}")
        body = schemas.function_body(schema, opset, _with_attributes(node, attributes), inputs)
        return _expand(body, node, inputs, attributes, replace(scope, prefix=None))
    except (ValueError, LookupError, ArithmeticError) as error:
        # Importers unpack shapes and index lists as the operator's definition lets them.
        given = ", ".join("none" if value is None else describe(value) for value in inputs)
        raise DlcompError(
            f"its inputs ({given}) and attributes do not fit {node.op_type}: {error}"
        ) from error


def _evaluate(
    asking: NodeProto, scope: Scope, name: str, given: Mapping[str, Value]
) -> Value | None:
    nodes = [deepcopy(x) if given.keys() & x.output else x for x in scope.nodes if x != asking]
    for node in (x for x in nodes if given.keys() & x.output):
        node.output[:] = ["" if output in given else output for output in node.output]
    return _import_nodes(nodes, [name], replace(scope, values=scope.values.new_child(dict(given))))[
        0
    ]


def _resolve_attributes(node: NodeProto, scope: Scope) -> dict[str, Attribute]:
    """One that refers to an attribute which the function's caller left out is absent too."""
    resolved = {}
    for proto in node.attribute:
        if not proto.ref_attr_name:
            resolved[proto.name] = Attribute(proto, scope)
        elif proto.ref_attr_name in scope.attributes:
            resolved[proto.name] = scope.attributes[proto.ref_attr_name]
    return resolved


def _with_attributes(node: NodeProto, attributes: Mapping[str, Attribute]) -> NodeProto:
    copy = NodeProto(input=node.input, output=node.output, op_type=node.op_type, domain=node.domain)
    for name, attribute in attributes.items():
        copy.attribute.append(attribute.proto)
        copy.attribute[-1].name = name
    return copy


def _expand(
    function: FunctionProto,
    node: NodeProto,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Attribute],
    caller: Scope,
) -> list[Value | None]:
    if any(surplus is not None for surplus in inputs[len(function.input) :]):
        raise DlcompError(f"it takes at most {len(function.input)} inputs, but has {len(inputs)}")
    defaults = {proto.name: Attribute(proto, caller) for proto in function.attribute_proto}
    scope = replace(
        caller,
        opsets={**caller.opsets, **schemas.read_opsets(function.opset_import)},
        values=ChainMap(dict(zip(function.input, inputs)), dict.fromkeys(function.input)),
        attributes={**defaults, **attributes},
    )
    wanted = [inner if outer else "" for inner, outer in zip(function.output, node.output)]
    return _import_nodes(function.node, wanted, scope)
