"""`onnxruntime.transformers.io_binding_helper.TypeHelper`, which libraries bind tensors with."""

import importlib
from typing import Any

import numpy as np

from dlcomp.runtime.container import dtype_named
from dlcomp.runtime.ort.errors import InvalidArgument
from dlcomp.runtime.ort.values import ELEMENT_TYPES, type_name


def _type_of(ports: list[Any], name: str) -> str:
    if (found := next((x.type for x in ports if x.name == name), None)) is None:
        raise InvalidArgument(f"the model has no input or output {name!r}")
    return str(found)


def _by_port(session: Any, convert: Any) -> dict[str, Any]:
    return {x.name: convert(x.type) for x in (*session.get_inputs(), *session.get_outputs())}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: Any, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: Any, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        for number, name in ELEMENT_TYPES.items():
            if type_name(name) == ort_type:
                return number
        raise InvalidArgument(f"the type {ort_type} is not supported")

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return dtype_named(ELEMENT_TYPES[TypeHelper.ort_type_to_onnx_type(ort_type)]).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return getattr(importlib.import_module("torch"), np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return dtype_named(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_onnx_type_map(ort_session: Any) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: Any) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: Any) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_torch_type)
