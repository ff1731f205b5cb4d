"""Applies what a session's options, and its calls so far, change in a model."""

from onnx import ModelProto, helper, numpy_helper

from dlcomp.errors import require
from dlcomp.runtime.inputs import format_shape
from dlcomp.runtime.ort.overrides import Overrides


def apply_overrides(model: ModelProto, overrides: Overrides) -> None:
    """Names that the model lacks are passed over: options may be shared among sessions."""
    for tensor in model.graph.initializer:
        if (new := overrides.initializers.get(tensor.name)) is not None:
            old = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
            require(
                old == (new.dtype, new.shape),
                f"the initializer '{tensor.name}' is {old[0]} of shape {format_shape(old[1])}, "
                f"but the one in the options is {new.dtype} of shape {format_shape(new.shape)}",
            )
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    denoted = {name.lower(): size for name, size in overrides.denoted_sizes.items()}
    for declared in model.graph.input:
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
            size = overrides.sizes.get(dim.dim_param, denoted.get(dim.denotation.lower()))
            if size is not None and not dim.HasField("dim_value"):
                dim.dim_value = size
            elif name := overrides.axis_names.get((declared.name, axis)):
                dim.dim_param = name
