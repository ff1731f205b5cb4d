"""Imports a whole model as the function `@main`."""

from collections.abc import Mapping
from pathlib import Path

from mlir import ir
from onnx import ModelProto, ValueInfoProto

from dlcomp.dialects import functions, walk
from dlcomp.dialects.context import Context
from dlcomp.dialects.fields import integer
from dlcomp.dialects.tensor import Tensor
from dlcomp.frontend.onnx import schemas
from dlcomp.frontend.onnx.files import read_model
from dlcomp.frontend.onnx.graph import Scope, import_graph
from dlcomp.frontend.onnx.signature import Argument, read_arguments
from dlcomp.frontend.onnx.survey import check_supported
from dlcomp.frontend.onnx.tensors import TensorReader


def import_onnx(
    source: Path | bytes, shapes: Mapping[str, tuple[int, ...]] | None = None
) -> ir.Module:
    """The model in `dlgraph`, in a new context. `shapes` fixes the shapes of the named inputs."""
    model = read_model(source)
    scope = Scope(
        TensorReader(source if isinstance(source, Path) else None),
        {(schemas.canonical_domain(f.domain), f.name, f.overload): f for f in model.functions},
        schemas.read_opsets(model.opset_import),
    )
    check_supported(model.graph, scope.functions, scope.opsets)
    with Context() as context, ir.Location.unknown():
        module = ir.Module.create()
        module.operation.attributes[functions.VERSION] = integer(functions.CURRENT_VERSION)
        with ir.InsertionPoint(module.body):
            _build_entry(model, read_arguments(model, scope.tensors, shapes or {}), scope)
        context.facts.clear()
    return module


def _build_entry(model: ModelProto, arguments: list[Argument], scope: Scope) -> None:
    entry = functions.create(functions.ENTRY, [argument.mlir_type() for argument in arguments])
    functions.set_port_attributes(entry, "arg", [argument.attributes() for argument in arguments])
    body = walk.body(entry)
    inputs = {argument.name: Tensor(value) for argument, value in zip(arguments, body.arguments)}
    with ir.InsertionPoint(body):
        results = import_graph(model.graph, scope, inputs)
    functions.finish(entry, [result.value for result in results])
    ports = [_result_attributes(*pair) for pair in zip(model.graph.output, results)]
    functions.set_port_attributes(entry, "res", ports)


def _result_attributes(declared: ValueInfoProto, result: Tensor) -> dict[str, ir.Attribute]:
    """An axis that is one of the inputs' has its name; for others, the file's serves as a label."""
    labels = [dimension.dim_param for dimension in declared.type.tensor_type.shape.dim]
    if len(labels) != result.rank:
        labels = [""] * result.rank
    names = ["" if isinstance(size, int) else label for size, label in zip(result.shape, labels)]
    attributes: dict[str, ir.Attribute] = {functions.NAME: ir.StringAttr.get(declared.name)}
    return attributes | ({functions.AXES: functions.strings(names)} if any(names) else {})
