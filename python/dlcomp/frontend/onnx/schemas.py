"""What onnx's own schemas say about an operator: the types it takes, and its function body."""

from collections.abc import Iterable, Sequence
from functools import cache

from onnx import FunctionProto, NodeProto, OperatorSetIdProto, TensorProto, TypeProto, defs, helper

from dlcomp.dialects.core import DType, Tensor
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.values.kinds import Value
from dlcomp.frontend.onnx.values.sequences import TensorSequence, static_part


def canonical_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(entry.domain): entry.version for entry in imports}


@cache
def find_schema(domain: str, operator: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(operator, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def has_body(schema: defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def function_body(
    schema: defs.OpSchema, opset: int, node: NodeProto, inputs: Sequence[Value | None]
) -> FunctionProto:
    """The operator written with others, for this node and the types of its inputs."""

    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        body = schema.get_function_with_opset_version(nearest(versions))  # type: ignore[attr-defined]
    else:
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            nearest(schema.context_dependent_function_opset_versions),  # type: ignore[attr-defined]
            node.SerializeToString(),
            [_type_proto(value).SerializeToString() for value in inputs],
        )
    function: FunctionProto = FunctionProto.FromString(body)
    if not function.node:
        raise DlcompError("onnx does not define the operator for these inputs and attributes")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def _type_proto(value: Value | None) -> TypeProto:
    if not isinstance(value, Tensor | TensorSequence):
        return TypeProto()
    shape = static_part(value.shape) if isinstance(value, Tensor) else None
    tensor = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)
    return tensor if isinstance(value, Tensor) else helper.make_sequence_type_proto(tensor)


def check_inputs(schema: defs.OpSchema, inputs: Sequence[Value | None]) -> None:
    """Requires as many inputs as the schema does, with element types that it allows."""
    if len(inputs) < schema.min_input:
        raise DlcompError(f"it takes at least {schema.min_input} inputs, but has {len(inputs)}")
    formals, bound = _formal_inputs(schema), dict[str, DType]()
    for number, value in enumerate(inputs[: schema.max_input]):
        if not isinstance(value, Tensor):
            continue
        name, variable, allowed = formals[min(number, len(formals) - 1)]
        if _spelling(value.dtype) not in allowed:
            raise DlcompError(f"input {number} ({name}) cannot be a tensor of {value.dtype}")
        if variable and (first := bound.setdefault(variable, value.dtype)) != value.dtype:
            raise DlcompError(
                f"input {number} ({name}) must be of {first} like the ones before it, "
                f"but is of {value.dtype}"
            )


@cache
def _formal_inputs(schema: defs.OpSchema) -> list[tuple[str, str, frozenset[str]]]:
    """Each one's name, the type variable that ties it to others (or ""), and its types."""
    return [(x.name, x.type_str * x.is_homogeneous, frozenset(x.types)) for x in schema.inputs]


@cache
def _spelling(dtype: DType) -> str:
    return f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()})"
