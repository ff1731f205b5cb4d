"""An ONNX model as a function that a traced one can call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dlcomp.compiler.arguments import check_source
from dlcomp.dialects.core import Array as Numbers
from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.locations import plain_errors
from dlcomp.dialects.symbolic import Size
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.onnx import signature
from dlcomp.frontend.onnx.files import external_locations, open_model
from dlcomp.frontend.onnx.graph import import_graph
from dlcomp.frontend.onnx.model import scope_of
from dlcomp.frontend.specialization import Undecided
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import dtype_of, is_weak, tensor
from dlcomp.runtime.inputs import check_names
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.lazy import lazy
from dlcomp.support.sources import OnnxSource, PrintedModule, Recipe, Snapshot


def import_onnx(model: Any) -> "ImportedModel":
    """`model` is a path, bytes or a `ModelProto`. The result can be called in `jit` and `grad`."""
    if isinstance(source := check_source(model), PrintedModule | Recipe):
        raise DlcompError("import_onnx takes an ONNX model", "write one with torch.onnx.export")
    if isinstance(source, Path):  # Weights are read at each trace, when the files may be others.
        source = Snapshot.of(source, external_locations(source))
    return ImportedModel(source)


class ImportedModel:
    def __init__(self, source: OnnxSource) -> None:
        self._model, tensors = open_model(source)
        with new_module(), plain_errors():
            self._scope = scope_of(self._model, tensors)
            self.inputs = signature.declared_inputs(self._model, self._scope.tensors)

    @lazy
    def _initializers(self) -> dict[str, Numbers]:
        return {x.name: self._scope.tensors.read(x) for x in self._model.graph.initializer}

    @property
    def weights(self) -> dict[str, Numbers]:
        """Copies of the initializers that are floats, by name."""
        floats = (x for x in self._initializers.items() if dtypes.kind(x[1].dtype) == "float")
        return {name: array.copy() for name, array in floats}

    def __call__(
        self, /, *positional: Any, weights: Mapping[str, Any] | None = None, **named: Any
    ) -> Any:
        """Gives the one output, or a tuple. `weights` replace some or all initializers."""
        return operation(self._build)(positional, named, weights or {})

    def _build(
        self, positional: tuple[Any, ...], named: dict[str, Any], weights: Mapping[str, Any]
    ) -> Any:
        names = [x.name for x in sorted(self.inputs, key=lambda x: x.default is not None)]
        if len(positional) > len(names) or named.keys() & names[: len(positional)]:
            raise DlcompError(f"the model takes the inputs {', '.join(names)}, each once")
        check_names(self.inputs, given := dict(zip(names, positional)) | named)
        if unknown := weights.keys() - self._initializers.keys():
            raise DlcompError(f"the model has no weight {min(unknown)!r}")
        specs = {name: TensorSpec(name, x.dtype, x.shape) for name, x in self._initializers.items()}
        specs |= {spec.name: spec for spec in self.inputs}
        sizes: dict[str, Size] = {}
        values = {
            name: _checked(specs[name], x, sizes) for name, x in (dict(weights) | given).items()
        }
        try:
            results = import_graph(self._model.graph, self._scope, values)
        except Undecided as error:
            raise DlcompError(error.message, "pass that as a constant") from None
        if not all(isinstance(result, Tensor) for result in results):
            raise DlcompError("a model that gives sequences or optionals cannot be traced")
        return results[0] if len(results) == 1 else tuple(results)


def _checked(spec: TensorSpec, x: Any, sizes: dict[str, Size]) -> Tensor:
    """`sizes` gathers what the model's names for sizes stand for."""
    if spec.is_sequence or (dtype_of(x) != spec.dtype and not is_weak(x)):
        wanted_type = "a sequence of " * spec.is_sequence + str(spec.dtype)
        raise DlcompError(f"'{spec.name}' must be {wanted_type}, not {dtype_of(x)}")
    value = tensor(x, spec.dtype)
    if not spec.has_rank:
        return value
    for label, size in zip(spec.shape, value.shape):
        if isinstance(label, str):
            sizes.setdefault(label, size)
    wanted = (sizes.get(size) if isinstance(size, str) else size for size in spec.shape)
    return expect_shape(value, f"'{spec.name}'", *wanted)
