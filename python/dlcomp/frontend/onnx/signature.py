"""The model's inputs: as the file declares them, narrowed by the shapes that the caller gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mlir import ir
from onnx import ModelProto, ValueInfoProto

from dlcomp.dialects import dtypes, functions
from dlcomp.dialects.dtypes import Array, DType
from dlcomp.dialects.locations import located
from dlcomp.dialects.tensor import DYNAMIC, current_context
from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.tensors import TensorReader, check_rank, element_type

Shape = tuple[int | str, ...]
"""A dynamic size is its name, or "" if it has none."""

_FIRST_IR_VERSION_WITH_DEFAULTS = 4


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: DType
    shape: Shape
    default: Array | None = None

    def mlir_type(self) -> ir.Type:
        shape = [size if isinstance(size, int) else DYNAMIC for size in self.shape]
        return ir.RankedTensorType.get(shape, dtypes.to_mlir(self.dtype))

    def attributes(self) -> dict[str, ir.Attribute]:
        attributes: dict[str, ir.Attribute] = {functions.NAME: ir.StringAttr.get(self.name)}
        if any(names := [size if isinstance(size, str) else "" for size in self.shape]):
            attributes[functions.AXES] = functions.strings(names)
        if self.default is not None:
            key = current_context().weights.add(self.default)
            attributes[functions.DEFAULT] = ir.StringAttr.get(key)
        return attributes


def read_arguments(
    model: ModelProto, tensors: TensorReader, shapes: Mapping[str, tuple[int, ...]]
) -> list[Argument]:
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    arguments = []
    for declared in model.graph.input:
        with located(ir.Location.name(f"input '{declared.name}'")):
            if declared.name not in initializers:
                dtype = element_type(declared.type.tensor_type.elem_type)
                arguments.append(Argument(declared.name, dtype, _declared_shape(declared)))
            elif model.ir_version >= _FIRST_IR_VERSION_WITH_DEFAULTS:
                default = tensors.read(initializers[declared.name])
                arguments.append(Argument(declared.name, default.dtype, default.shape, default))
    return _with_shapes(arguments, shapes)


def _declared_shape(declared: ValueInfoProto) -> Shape:
    dimensions = declared.type.tensor_type.shape.dim
    check_rank(len(dimensions))
    return tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
        for size in dimensions
    )


def _with_shapes(arguments: list[Argument], shapes: Mapping[str, Shape]) -> list[Argument]:
    by_name = {argument.name: argument for argument in arguments}
    symbols: dict[str | int, int | str] = {}
    for name, shape in shapes.items():
        if name not in by_name:
            hint = f"its inputs are {', '.join(map(repr, by_name))}"
            raise DlcompError(
                f"a shape is given for '{name}', but the model has no such input", hint
            )
        declared = by_name[name].shape
        expected = tuple(symbols.get(size, size) for size in declared)
        fixed = [
            symbols.setdefault(a, b) if a and isinstance(a, str) else a
            for a, b in zip(declared, shape)
        ]
        if len(shape) != len(declared) or any(a not in ("", b) for a, b in zip(fixed, shape)):
            raise DlcompError(
                f"the shape {shape} is given for input '{name}', but the model expects {expected}"
            )
        by_name[name] = replace(by_name[name], shape=shape)
    return [
        replace(argument, shape=tuple(symbols.get(size, size) for size in argument.shape))
        for argument in by_name.values()
    ]
