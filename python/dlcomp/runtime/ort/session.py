"""`InferenceSession`, which stands in for ONNX Runtime's."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from dlcomp.errors import DlcompError, NotAModel
from dlcomp.runtime.arguments import Watch, check_output_name, deliver
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.ort.binding import IOBinding
from dlcomp.runtime.ort.errors import (
    Fail,
    InvalidArgument,
    InvalidProtobuf,
    NoSuchFile,
    RunFailure,
    raised_as,
)
from dlcomp.runtime.ort.options import PROVIDER, RunOptions, SessionOptions
from dlcomp.runtime.ort.overrides import Overrides
from dlcomp.runtime.ort.values import OrtValue, type_name
from dlcomp.runtime.ort.variants import Variants
from dlcomp.runtime.program import DECLARED_OUTPUTS, TensorSpec
from dlcomp.support.exports import of_the_compiler

Provider = str | tuple[str, Mapping[str, Any]]
Names = Sequence[str] | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """Such as `tensor(float)` or `seq(tensor(int64))`."""
    shape: list[int | str | None]

    @staticmethod
    def of(spec: TensorSpec, declared: Sequence[int | str | None] = ()) -> "NodeArg":
        kind = type_name(spec.dtype.name)
        kind = f"seq({kind})" if spec.is_sequence else kind
        kind = f"optional({kind})" if spec.is_optional else kind
        stated = declared if len(declared) == len(spec.shape) else spec.shape
        shape = [x if isinstance(x, int) or y is None else y for x, y in zip(spec.shape, stated)]
        return NodeArg(spec.name, kind, [] if spec.is_sequence else shape)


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
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        self._options = options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(options, "intra_op_num_threads"):
            raise InvalidArgument(
                f"sess_options must be SessionOptions, not {type(sess_options).__name__}",
                "pass providers by keyword: providers=[...]",
            )
        _check_providers(providers)
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fsdecode(path_or_bytes) if is_path else None
        self._model_bytes = None if is_path else path_or_bytes
        source: Any = Path(self._model_path).absolute() if self._model_path else path_or_bytes
        if is_path and not os.path.isfile(source):  # noqa: PTH113  (It takes any text.)
            raise NoSuchFile(f"cannot read the model {self._model_path!r}: there is no such file")
        threads = options.intra_op_num_threads
        try:
            if isinstance(options, SessionOptions):
                overrides = options._overrides()
            else:
                of_the_compiler("check_foreign_options")(source, options)
                overrides = Overrides()
            self._variants = Variants(source, overrides, threads if threads > 0 else None)
            if options.optimized_model_filepath:
                of_the_compiler("write_for_session")(
                    source, overrides, options.optimized_model_filepath
                )
        except DlcompError as error:
            with raised_as(InvalidProtobuf if isinstance(error, NotAModel) else Fail):
                raise
        model = self._variants.plain
        self._inputs, self._outputs, self._metadata = model.inputs, model.outputs, model._metadata
        self._output_names = [spec.name for spec in self._outputs]

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs in that order, or all of them if none is named."""
        if output_names:
            self._check_outputs(output_names)
        outputs = self._run(input_feed, _watch(run_options))
        return [outputs[name] for name in output_names or outputs]

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        inputs = {name: x._value for name, x in input_dict_ort_values.items()}
        return [*map(OrtValue, self.run(output_names, inputs, run_options))]

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs it, and calls back with the outputs, `user_data` and any error."""

        def work(inputs: Mapping[str, Any]) -> None:
            try:
                outputs = self.run(output_names, inputs, run_options)
            except DlcompError as error:
                callback([], user_data, str(error))
            else:
                callback(outputs, user_data, "")

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Memory that is bound as an input and as an output is updated in place, as state."""
        inputs, bound, state = iobinding._inputs, iobinding._destinations, iobinding._shared()
        if not bound:
            raise InvalidArgument("at least one output must be bound")
        out = {name: array for name, array in bound.items() if array is not None}
        with raised_as(RunFailure):
            outputs = self._run(inputs, _watch(run_options), state, out)
            deliver(outputs, {name: array for name, array in out.items() if name in outputs})
        iobinding._results = {x: outputs[x] if y is None else y for x, y in bound.items()}

    def _run(
        self,
        inputs: Mapping[str, Any],
        watch: Watch | None,
        state: Mapping[str, str] | None = None,
        out: Mapping[str, Array] | None = None,
    ) -> dict[str, Any]:
        variants = self._variants
        try:
            model = (state and variants.with_state(state)) or variants.plain
            return model._run_into(inputs, watch, out) if out else model._run_watched(inputs, watch)
        except DlcompError:
            with raised_as(RunFailure):
                if not isinstance(inputs, Mapping):
                    raise
                fitted = variants.with_scalars(inputs)
                if not variants.untie_axes(fitted) and all(fitted[x] is inputs[x] for x in inputs):
                    raise
        return self._run(fitted, watch, state, out)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.of(spec) for spec in self._inputs if spec.default is None]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg.of(spec) for spec in self._inputs if spec.default is not None]

    def get_outputs(self) -> list[NodeArg]:
        declared = self._metadata.get(DECLARED_OUTPUTS, {})
        return [NodeArg.of(spec, declared.get(spec.name, ())) for spec in self._outputs]

    def get_modelmeta(self) -> ModelMetadata:
        names = self._metadata.keys() & {x.name for x in fields(ModelMetadata)}
        return ModelMetadata(**{name: deepcopy(self._metadata[name]) for name in names})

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

    def disable_fallback(self, *_: object, **__: object) -> None:
        """There is one provider, which has no options and tunes nothing at run time."""

    enable_fallback = set_ep_dynamic_options = set_tuning_results = disable_fallback

    def get_tuning_results(self) -> list[Any]:
        return []

    def end_profiling(self) -> str:
        """No file is written: `dlcomp explain` gives a profile."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def _check_outputs(self, names: Sequence[str]) -> None:
        if isinstance(names, str | Mapping):
            raise InvalidArgument("run takes a list of output names or None, and then the inputs")
        for name in names:
            if name not in self._output_names:
                with raised_as(InvalidArgument):
                    check_output_name(name, self._output_names)


def _check_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if name != PROVIDER:
            warnings.warn(f"dlcomp has no provider {name!r}, and uses the CPU", stacklevel=3)


def _watch(options: RunOptions | None) -> Watch | None:
    if options is None:
        return None
    _stop_if_told(options)
    return partial(_stop_if_told, options)


def _stop_if_told(options: RunOptions) -> None:
    if options.terminate:
        raise Fail("the run was stopped, since `terminate` is set in its options")
