"""Imports a whole model as the function `@main`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from mlir import ir
from onnx import GraphProto, ModelProto

from dlcomp.dialects.attributes import AXES, DEFAULT, DEFAULT_SHAPE, NAME
from dlcomp.dialects.core import Tensor, current_context, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.frontend.onnx import schemas, signature
from dlcomp.frontend.onnx.files import open_model, read_metadata
from dlcomp.frontend.onnx.graph import Scope, import_graph
from dlcomp.frontend.onnx.least_sizes import LeastSizes, assume_least_sizes, useful_least_sizes
from dlcomp.frontend.onnx.overrides import apply_overrides
from dlcomp.frontend.onnx.survey import check_supported
from dlcomp.frontend.onnx.tensors import TensorReader
from dlcomp.frontend.onnx.values.forms import Form, Part, unpack_all
from dlcomp.frontend.onnx.values.kinds import Value
from dlcomp.frontend.onnx.values.sequences import TensorList
from dlcomp.frontend.specialization import MANY, Observations, Question, Undecided
from dlcomp.runtime.ort.overrides import Overrides
from dlcomp.runtime.program import DECLARED_OUTPUTS, PART_SEPARATOR, TensorSpec
from dlcomp.support.sources import OnnxSource

Attributes = dict[str, ir.Attribute]


def import_onnx(
    source: OnnxSource,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    observations: Observations = (),
    *,
    is_portable: bool = True,
    state: Mapping[str, str] | None = None,
    overrides: Overrides | None = None,
) -> ir.Module:
    """The model in `dlgraph`, in a new context. `shapes` fixes the shapes of the named inputs.

    Raises `Undecided` if more must be known of the inputs; `observations` are the answers so far.
    `is_portable` and `state` are those of the `Scope`.
    """
    model, tensors = open_model(source)
    apply_overrides(model, overrides or Overrides())
    scope = replace(scope_of(model, tensors, is_portable=is_portable), state=state or {})
    module, least = _import(model, scope, shapes or {}, observations, {})
    return _import(model, scope, shapes or {}, observations, least)[0] if least else module


def _import(
    model: ModelProto,
    scope: Scope,
    shapes: Mapping[str, tuple[int, ...]],
    observations: Observations,
    least: LeastSizes,
) -> tuple[ir.Module, LeastSizes]:
    """Also gives the sizes that a second import had better assume."""
    with new_module() as module:
        declared = signature.with_shapes(signature.declared_inputs(model, scope.tensors), shapes)
        inputs = signature.with_observations(declared, observations)
        outputs = signature.declared_outputs(model)
        current_context().metadata = metadata = read_metadata(model)
        metadata[DECLARED_OUTPUTS] = {spec.name: spec.shape for spec in outputs}
        try:
            _build_entry(model.graph, scope, inputs, outputs, observations, least)
        except Undecided as error:
            known = (*declared,), (*outputs,), metadata
            raise Undecided(error.message, error.questions, *known) from None
        return module, useful_least_sizes(functions.entry(module.operation))


def scope_of(model: ModelProto, tensors: TensorReader, *, is_portable: bool = True) -> Scope:
    """Refuses a model with operators that are not supported."""
    scope = Scope(
        tensors,
        {(schemas.canonical_domain(f.domain), f.name, f.overload): f for f in model.functions},
        schemas.read_opsets(model.opset_import),
        is_portable=is_portable,
    )
    check_supported(model.graph, scope.functions, scope.opsets)
    return scope


def _build_entry(
    graph: GraphProto,
    scope: Scope,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    observations: Observations,
    least: LeastSizes,
) -> None:
    if unranked := [spec.name for spec in inputs if not spec.has_rank]:
        questions = tuple(Question(name, "rank") for name in unranked)
        raise Undecided(f"the model does not state the rank of input '{unranked[0]}'", questions)
    forms = [_declared_form(spec) for spec in inputs]
    parts = [(spec, part) for spec, form in zip(inputs, forms) for part in form.parts()]
    entry = functions.create(functions.ENTRY, [part.mlir_type() for _, part in parts])
    functions.set_port_attributes(entry, "arg", [_argument_attributes(*pair) for pair in parts])
    with ir.InsertionPoint(walk.body(entry)):
        values = unpack_all(forms, map(Tensor, walk.body(entry).arguments))
        named = {spec.name: value for spec, value in zip(inputs, values)}
        _assume_rough_sizes(named, observations)
        assume_least_sizes(entry, least)
        results = import_graph(graph, scope, named | _observed_values(inputs, observations))
        ports = [port for pair in zip(outputs, results) for port in _result_ports(*pair)]
    functions.finish(entry, [tensor.value for tensor, _ in ports])
    functions.set_port_attributes(entry, "res", [attributes for _, attributes in ports])


def _declared_form(spec: TensorSpec) -> Form:
    shape = tuple(size if isinstance(size, int) else None for size in spec.shape)
    return Form(spec.dtype, shape, spec.is_sequence, spec.is_optional)


def _assume_rough_sizes(inputs: Mapping[str, Value], observations: Observations) -> None:
    for (name, about, axis), answer in observations:
        if about == "rough size" and isinstance(tensor := inputs[name], Tensor):
            symbol = sizes.as_atom(tensor.shape[axis])
            if symbol is not None and answer == MANY:
                symbol.low = MANY


def _observed_values(inputs: Sequence[TensorSpec], observations: Observations) -> dict[str, Value]:
    types = {spec.name: spec.dtype for spec in inputs}
    values: dict[str, Value] = {}
    for question, answer in observations:
        if isinstance(answer, tuple):
            shape, content = answer
            array = np.frombuffer(content, types[question.input]).reshape(shape)
            values[question.input] = build.constant(array)
    return values


def _port_attributes(name: str, role: str | None, axes: Sequence[str] = ()) -> Attributes:
    attributes: Attributes = {}
    attributes[NAME] = ir.StringAttr.get(PART_SEPARATOR.join(filter(None, (name, role))))
    if any(axes):
        attributes[AXES] = functions.strings(axes)
    return attributes


def _argument_attributes(spec: TensorSpec, part: Part) -> Attributes:
    if spec.is_sequence or spec.is_optional:
        return _port_attributes(spec.name, part.role)
    axes = [size if isinstance(size, str) else "" for size in spec.shape]
    attributes = _port_attributes(spec.name, None, axes)
    if spec.default is not None:
        key = current_context().weights.add(spec.default)
        attributes[DEFAULT] = ir.StringAttr.get(key)
        attributes[DEFAULT_SHAPE] = ir.DenseI64ArrayAttr.get(spec.default.shape)
    return attributes


def _result_ports(declared: TensorSpec, value: Value) -> list[tuple[Tensor, Attributes]]:
    if isinstance(value, Tensor):
        labels = declared.shape if len(declared.shape) == value.rank else [None] * value.rank
        axes = [_axis_name(size, label) for size, label in zip(value.shape, labels)]
        return [(value, _port_attributes(declared.name, None, axes))]
    with located(ir.Location.name(f"output '{declared.name}'")):
        if isinstance(value, TensorList):  # The caller, unlike the IR, can take any mix of ranks.
            rank = max((item.rank for item in value.items), default=0)
            form = Form(value.dtype, (None,) * rank, is_sequence=True)
        else:
            form = Form.of(value)
        pairs = zip(form.pack(value), form.parts())
        return [(tensor, _port_attributes(declared.name, part.role)) for tensor, part in pairs]


def _axis_name(size: Size, label: int | str | None) -> str:
    """That of the input's axis, if the size is one; else what the file calls it."""
    symbol = sizes.as_atom(size)
    if isinstance(symbol, Symbol) and symbol.name != "?":
        return symbol.name
    return label if isinstance(label, str) and not isinstance(size, int) else ""
