"""The `onnx.backend` interface: pass this module wherever a backend is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from dlcomp import api
from dlcomp.errors import DlcompError
from dlcomp.runtime.model import Model

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = [spec.name for spec in model.outputs]
        self._outputs = namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The outputs can be indexed by number or by name."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = self._model._name_arguments(listed, {})
        outputs = self._model.run(inputs)
        return self._outputs(*(outputs[name] for name in self._names))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Does not look into the model: `prepare` says what it cannot compile."""
    return supports_device(device)


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    """Compiles the model. Keywords are those of `dlcomp.compile`."""
    if not supports_device(device):
        raise DlcompError(f"the device must be 'CPU', not {device!r}")
    # onnx's test runner passes its tolerances along.
    options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
    return _Prepared(api.compile(model, **options))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node on tensors, in the newest opset unless another is given."""
    arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    newest = 1 if node.domain else onnx.defs.onnx_opset_version()
    model = helper.make_model(
        helper.make_graph([node], node.op_type, declared, outputs),
        opset_imports=[helper.make_opsetid(node.domain, opset_version or newest)],
    )
    return run_model(model, arrays, device, **kwargs)
