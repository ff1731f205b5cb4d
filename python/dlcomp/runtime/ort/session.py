"""`InferenceSession`, which stands in for ONNX Runtime's."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import check_output_name
from dlcomp.runtime.container import is_container
from dlcomp.runtime.model import load
from dlcomp.runtime.ort.options import PROVIDER, RunOptions, SessionOptions
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.exports import of_the_compiler

Provider = str | tuple[str, Mapping[str, Any]]
_RENAMED_TYPES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """Such as `tensor(float)` or `seq(tensor(int64))`."""
    shape: list[int | str | None]

    @staticmethod
    def of(spec: TensorSpec) -> "NodeArg":
        element = _RENAMED_TYPES.get(spec.dtype.name, spec.dtype.name.replace("_", ""))
        kind = f"tensor({element.replace('e2m1fn', 'e2m1').replace('e8m0fnu', 'e8m0')})"
        kind = f"seq({kind})" if spec.is_sequence else kind
        kind = f"optional({kind})" if spec.is_optional else kind
        return NodeArg(spec.name, kind, [] if spec.is_sequence else list(spec.shape))


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """Takes an ONNX model or a saved one. Any number of threads may run it; it can be pickled."""

    def __init__(
        self,
        path_or_bytes: str | PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise DlcompError(
                f"sess_options must be SessionOptions, not {type(sess_options).__name__}",
                "pass providers by keyword: providers=[...]",
            )
        _check_providers(providers)
        make = load if is_container(path_or_bytes) else of_the_compiler("compile")
        self._model = make(path_or_bytes, threads=self._options.intra_op_num_threads or None)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs in that order, or all of them if none is named."""
        watch = None
        if run_options is not None:
            (watch := partial(_stop_if_told, run_options))()
        if output_names:
            self._check_outputs(output_names)
        outputs = self._model._run_watched(input_feed, watch)
        return [outputs[name] for name in output_names or outputs]

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.of(spec) for spec in self._model.inputs if spec.default is None]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg.of(spec) for spec in self._model.inputs if spec.default is not None]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(spec) for spec in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**deepcopy(self._model._metadata))

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _check_providers(providers)

    def _check_outputs(self, names: Sequence[str]) -> None:
        if isinstance(names, str | Mapping):
            raise DlcompError("run takes a list of output names or None, and then the inputs")
        for name in names:
            check_output_name(name, self._model._output_names)


def _check_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if name != PROVIDER:
            warnings.warn(f"dlcomp has no provider {name!r}, and uses the CPU", stacklevel=3)


def _stop_if_told(options: RunOptions) -> None:
    if options.terminate:
        raise DlcompError("the run was stopped, since `terminate` is set in its options")
