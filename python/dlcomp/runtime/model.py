"""A compiled model, loaded and ready to run."""

from collections.abc import Mapping, Sequence
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.program import FaultSite, TensorSpec
from dlcomp.runtime import _native
from dlcomp.runtime.bundles import put_together, take_apart, whole_specs
from dlcomp.runtime.container import Container
from dlcomp.runtime.inputs import Array, describe, format_names, format_shape, prepare_inputs
from dlcomp.runtime.loader import load_executable


class Model:
    """What `dlcomp.compile` returns. Any number of threads may call it at once."""

    def __init__(self, container: Container, threads: int | None = None) -> None:
        self._declare(whole_specs(container.inputs), whole_specs(container.outputs), threads)
        self._executable = load_executable(container, self._threads)
        self._sites = container.sites
        self._input_ports, self._output_ports = container.inputs, container.outputs
        self._has_bundles = (self._parameters, self._outputs) != (
            container.inputs,
            container.outputs,
        )

    def _declare(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], threads: int | None
    ) -> None:
        self._threads = threads or min(_native.available_cpus(), _native.MAX_THREADS)
        self._parameters = list(inputs)
        self._parameter_names = [spec.name for spec in inputs]
        self._inputs = sorted(inputs, key=lambda spec: spec.default is not None)
        self._inputs_in_order = self._inputs == self._parameters
        self._outputs = list(outputs)
        self._output_names = [spec.name for spec in outputs]

    @property
    def inputs(self) -> list[TensorSpec]:
        """In the model's order, except that those with a default come last."""
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(self._outputs)

    @property
    def threads(self) -> int:
        """The most threads that one call uses."""
        return self._threads

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Takes the inputs by name, and returns the outputs by name in the model's order.

        A tensor is an array, a sequence a list of arrays, and an empty optional None.
        """
        outputs = None
        if type(inputs) is dict and len(inputs) == len(self._parameter_names):
            outputs = self._try_as_is([*map(inputs.get, self._parameter_names)])
        if outputs is None:
            outputs = self._prepare_and_run(inputs)
        return dict(zip(self._output_names, outputs))

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name, and returns the one output or a tuple of them."""
        outputs = self._try_as_is(positional) if self._inputs_in_order and not named else None
        if outputs is None:
            outputs = self._prepare_and_run(self._name_arguments(positional, named))
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(describe, each)) for each in (self._inputs, self._outputs))
        return f"<dlcomp.Model {inputs} -> {outputs}>"

    def _name_arguments(self, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        names = [spec.name for spec in self._inputs]
        if len(positional) > len(names):
            raise DlcompError(
                f"too many inputs: got {len(positional)}, but the model takes {format_names(names)}"
            )
        if positional and isinstance(positional[0], Mapping):
            raise DlcompError("got a dict in place of an input", "try model.run(inputs)")
        for name in names[: len(positional)]:
            if name in named:
                raise DlcompError(f"input {name!r} was given both by position and by name")
        return dict(zip(names, positional)) | named

    def _prepare_and_run(self, inputs: object) -> tuple[Array, ...]:
        if not isinstance(inputs, Mapping):
            raise DlcompError(
                f"run takes a dict from input names to arrays, not {type(inputs).__name__}",
                "to pass inputs by position, call the model itself: model(x)",
            )
        return self._run_by_name(inputs)

    def _run_by_name(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        if self._has_bundles:
            inputs = take_apart(self._parameters, inputs)
        outputs = self._execute(prepare_inputs(self._input_ports, inputs))
        if outputs is None:
            raise DlcompError("an input was reshaped by another thread while it was being checked")
        return put_together(self._output_ports, outputs) if self._has_bundles else outputs

    def _try_as_is(self, arrays: Sequence[object]) -> tuple[Array, ...] | None:
        return None if self._has_bundles else self._execute(arrays)

    def _execute(self, arrays: Sequence[object]) -> tuple[Array, ...] | None:
        try:
            return self._executable.run(*arrays)
        except _native.Fault as fault:
            raise self._explain(*fault.args) from None

    def _explain(self, out_of_memory: bool, index: int, values: tuple[int, ...]) -> DlcompError:
        site = self._sites[index] if index >= 0 else FaultSite("", "the run failed")
        if out_of_memory:
            wanted = f"a tensor of shape {format_shape(values)}" if values else "the workspace"
            message = f"out of memory: cannot allocate {wanted}"
        else:
            message = site.message
            for value in values:
                message = message.replace("{}", str(value), 1)
        return DlcompError(f"{site.place}: {message}" if site.place else message)
