"""The model's inputs and outputs as the file declares them, and what the caller adds to that."""

from collections.abc import Mapping
from dataclasses import replace

from mlir import ir
from onnx import ModelProto, TensorShapeProto, ValueInfoProto

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.locations import located
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.onnx.tensors import TensorReader, check_rank, element_type
from dlcomp.frontend.specialization import MANY, Observations
from dlcomp.runtime.inputs import format_names, format_shape
from dlcomp.runtime.program import PART_SEPARATOR, TensorSpec

_FIRST_IR_VERSION_WITH_DEFAULTS = 4
_ANONYMOUS = ("", "?", "-1", "None")
"""What converters write for a size that is unknown. Two of these need not be equal."""


def declared_inputs(model: ModelProto, tensors: TensorReader) -> list[TensorSpec]:
    """Before IR version 4 every initializer had to be listed as an input, and was none."""
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    specs: dict[str, TensorSpec] = {}
    for declared in model.graph.input:
        name = declared.name
        with located(ir.Location.name(f"input '{name}'")):
            require(name not in specs, "it is declared twice")
            _check_name(name)
            if name not in initializers:
                specs[name] = _declared(declared)
            elif model.ir_version >= _FIRST_IR_VERSION_WITH_DEFAULTS:
                specs[name] = _with_default(declared, tensors.read(initializers[name]))
    return list(specs.values())


def declared_outputs(model: ModelProto) -> list[TensorSpec]:
    """Only a hint: the compiled model's are those of the values that it computes."""
    specs = []
    for declared in model.graph.output:
        _check_name(declared.name)
        try:
            specs.append(_declared(declared))
        except DlcompError:
            specs.append(TensorSpec(declared.name, dtypes.FLOAT32, (), has_rank=False))
    return specs


def _check_name(name: str) -> None:
    require(name != "", "an input or output of the model has no name")
    require(PART_SEPARATOR not in name, f"the name {name!r} has the reserved character U+001F")


def _declared(declared: ValueInfoProto) -> TensorSpec:
    is_optional = declared.type.HasField("optional_type")
    content = declared.type.optional_type.elem_type if is_optional else declared.type
    is_sequence = content.HasField("sequence_type")
    element = content.sequence_type.elem_type if is_sequence else content
    kind = element.WhichOneof("value")
    require(kind is not None, "it has no type")
    require(kind == "tensor_type", f"a {str(kind).removesuffix('_type')} is not supported here")
    tensor = element.tensor_type
    check_rank(len(tensor.shape.dim))
    shape = tuple(map(_declared_size, tensor.shape.dim))
    if is_sequence or is_optional:
        shape = tuple(size if isinstance(size, int) and not is_sequence else None for size in shape)
    dtype, has_rank = element_type(tensor.elem_type), tensor.HasField("shape")
    return TensorSpec(declared.name, dtype, shape, None, is_sequence, is_optional, has_rank)


def _declared_size(size: TensorShapeProto.Dimension) -> int | str | None:
    if size.HasField("dim_value"):
        return size.dim_value if size.dim_value >= 0 else None
    return None if size.dim_param in _ANONYMOUS else size.dim_param


def _with_default(declared: ValueInfoProto, default: dtypes.Array) -> TensorSpec:
    """The sizes that are declared dynamic stay so. For the rest, the initializer knows best."""
    stated = [*map(_declared_size, declared.type.tensor_type.shape.dim)]
    shape: tuple[int | str | None, ...] = default.shape
    if len(stated) == default.ndim:
        shape = tuple(n if isinstance(size, int) else size for size, n in zip(stated, shape))
    return TensorSpec(declared.name, default.dtype, shape, default)


def with_shapes(specs: list[TensorSpec], shapes: Mapping[str, tuple[int, ...]]) -> list[TensorSpec]:
    """Fixing a named size in one input fixes it in all."""
    by_name = {spec.name: spec for spec in specs}
    for name, shape in shapes.items():
        if name not in by_name:
            raise DlcompError(
                f"a shape is given for '{name}', but the model's inputs are {format_names(by_name)}"
            )
        spec = by_name[name]
        require(not spec.is_sequence, f"a shape is given for '{name}', which is a sequence")
        check_rank(len(shape))
        fixed = _with_rank(spec, len(shape))
        mismatch = (
            f"the shape given for '{name}' is {format_shape(shape)}, "
            f"but the model and the other shapes require {format_shape(fixed.shape)}"
        )
        require(len(fixed.shape) == len(shape), mismatch)
        by_name[name] = fixed
        for axis, size in enumerate(shape):
            _fix_size(by_name, name, axis, size)
        require(by_name[name].shape == tuple(shape), mismatch)
    return [*map(_without_unfit_default, by_name.values())]


def with_observations(specs: list[TensorSpec], observations: Observations) -> list[TensorSpec]:
    by_name = {spec.name: spec for spec in specs}
    for (name, about, axis), answer in observations:
        if isinstance(answer, tuple):
            for axis, size in enumerate(answer[0]):
                _fix_size(by_name, name, axis, size)
        elif about == "rank":
            check_rank(answer)
            by_name[name] = _with_rank(by_name[name], answer)
        elif about == "size" or answer < MANY:
            _fix_size(by_name, name, axis, answer)
    return [*map(_without_unfit_default, by_name.values())]


def _with_rank(spec: TensorSpec, rank: int) -> TensorSpec:
    return spec if spec.has_rank else replace(spec, shape=(None,) * rank, has_rank=True)


def _fix_size(specs: dict[str, TensorSpec], name: str, axis: int, size: int) -> None:
    shape = specs[name].shape
    if (symbol := shape[axis]) is None:
        specs[name] = replace(specs[name], shape=(*shape[:axis], size, *shape[axis + 1 :]))
    elif isinstance(symbol, str):
        for other, spec in specs.items():
            specs[other] = replace(
                spec, shape=tuple(size if x == symbol else x for x in spec.shape)
            )


def _without_unfit_default(spec: TensorSpec) -> TensorSpec:
    """A default cannot stand in for an input that has been given another shape."""
    if spec.default is None or spec.default.shape == spec.shape:
        return spec
    pairs = zip(spec.shape, spec.default.shape)
    if any(isinstance(size, int) and size != actual for size, actual in pairs):
        return replace(spec, default=None)
    return spec
