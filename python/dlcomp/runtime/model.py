"""A compiled model, loaded and ready to run."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime import _native, arguments, host
from dlcomp.runtime.bundles import put_together, take_apart, whole_specs
from dlcomp.runtime.container import Container, read_container
from dlcomp.runtime.inputs import (
    Array,
    check_names,
    describe,
    format_names,
    format_shape,
    prepare_inputs,
)
from dlcomp.runtime.loader import load_executable
from dlcomp.runtime.program import FaultSite, TensorSpec

if TYPE_CHECKING:
    from dlcomp.runtime.cuda.arrays import DeviceArray
    from dlcomp.runtime.cuda.model import DeviceExecutable


def load(path: str | PathLike[str] | bytes, threads: int | None = None) -> "Model":
    """Loads a file that `Model.save` or `dlcomp compile` wrote, or its contents.

    The file is native code: trust it as you would a library. If it has code for several targets,
    the best that this CPU can run is used.

    Raises:
        DlcompError: The file is damaged, of a newer format, or has no code for this CPU.
    """
    threads = arguments.check_threads(threads)
    container = read_container(path if isinstance(path, bytes) else arguments.check_path(path))
    if not any(map(host.can_run, container.programs)):
        raise host.refusal(container.programs)
    model = Model(container, threads)
    if model._device:
        model._device.open()
    return model


def _unpickle(contents: bytes, threads: int | None, number: int = 0) -> "Model":
    return Model(read_container(contents), threads, number)


class Model:
    """What `dlcomp.compile` and `dlcomp.load` return. Any number of threads may call it at once.

    One that was compiled for another CPU can be saved, but refuses to run.
    """

    _device: "DeviceExecutable | None" = None
    _entry_names: Sequence[str] = ()

    def __init__(self, container: Container, threads: int | None = None, number: int = 0) -> None:
        runnable = next(filter(host.can_run, container.programs), None)
        program = runnable or container.programs[0]
        entry, self._number = program.all_entries[number], number
        self._entry_names, self._entries = [*program.entries], dict[str, Model]()
        self._declare(whole_specs(entry.inputs), whole_specs(entry.outputs), threads)
        self._container = container
        if runnable and runnable.device:
            from dlcomp.runtime.cuda.model import DeviceExecutable

            self._device = DeviceExecutable(runnable, runnable.device)
        self._executable: _native.Executable | DeviceExecutable | None = self._device
        if runnable and not runnable.device:
            self._executable = load_executable(runnable, self._threads, number)
        self._sites, self._metadata = program.sites, program.metadata
        self._input_ports, self._output_ports = entry.inputs, entry.outputs
        self._has_bundles = (self._parameters, self._outputs) != (entry.inputs, entry.outputs)

    def _declare(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], threads: int | None
    ) -> None:
        self._chosen_threads = threads
        self._threads = threads or arguments.default_threads()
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

    @property
    def entries(self) -> list[str]:
        """The names of the functions that it has beside the main one."""
        return list(self._entry_names)

    def entry(self, name: str) -> "Model":
        """One of the `entries`, as a model on the same weights."""
        if name not in self._entry_names:
            raise DlcompError(
                f"the model has no entry {name!r}; it has {format_names(self.entries)}"
            )
        if name not in self._entries:
            number = self._entry_names.index(name) + 1
            self._entries[name] = Model(self._container, self._chosen_threads, number)
        return self._entries[name]

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Array] | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Takes the inputs by name, and returns the outputs by name in the model's order.

        A tensor is an array, a sequence a list of arrays, and an empty optional None.

        Args:
            inputs: The inputs by name.
            out: Arrays to receive some or all of the outputs, by name. They may be inputs too.
            timeout: The seconds after which the run is stopped with `RunTimeout`.
        """
        watch = None if timeout is None else arguments.watch_the_clock(timeout)
        if out is None:
            return self._run_watched(inputs, watch)
        out = arguments.check_destinations(out, self._output_names)
        arguments.deliver(results := self._run_watched(inputs, watch), out)
        return results | dict(out)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name, and returns the one output or a tuple of them."""
        outputs = self._try_as_is(positional, None) if self._inputs_in_order and not named else None
        if outputs is None:
            outputs = self._run_by_name(self._name_arguments(positional, named), None)
        return outputs[0] if len(outputs) == 1 else outputs

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the one file that `dlcomp.load` needs. It appears whole or not at all."""
        self._container.save(arguments.check_path(path))

    def to_device(self, array: Array) -> "DeviceArray":
        """A copy on this model's GPU. Given one such input, a run leaves its outputs there too."""
        if self._device is None or not isinstance(array, np.ndarray):
            raise DlcompError("to_device takes a NumPy array, and a model that is for a GPU")
        return self._device.to_device(array)

    def _share_openmp_threads(self) -> None:
        """From now on, uses the process's OpenMP threads whenever they are as many as its own."""
        if isinstance(self._executable, _native.Executable):
            self._executable.share_openmp_threads()

    def _be_frugal(self) -> None:
        """From now on keeps no memory between runs, as when passes of training take turns."""
        if isinstance(self._executable, _native.Executable):
            self._executable.be_frugal()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (bytes(self._container.data), self._chosen_threads, self._number)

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

    def _run_watched(self, inputs: object, watch: arguments.Watch | None) -> dict[str, Any]:
        outputs = None
        if type(inputs) is dict and len(inputs) == len(self._parameter_names):
            outputs = self._try_as_is([*map(inputs.get, self._parameter_names)], watch)
        if outputs is None:
            if not isinstance(inputs, Mapping):
                raise DlcompError(
                    f"run takes a dict from input names to arrays, not {type(inputs).__name__}",
                    "to pass inputs by position, call the model itself: model(x)",
                )
            outputs = self._run_by_name(inputs, watch)
        return dict(zip(self._output_names, outputs))

    def _run_into(
        self, inputs: Mapping[str, Any], watch: arguments.Watch | None, out: Mapping[str, Array]
    ) -> dict[str, Any]:
        """Computes in the arrays of `out` where it can. The caller must `deliver` the others."""
        if self._has_bundles or not isinstance(self._executable, _native.Executable):
            return self._run_watched(inputs, watch)
        run = partial(self._executable.run_into, watch, tuple(map(out.get, self._output_names)))
        is_whole = len(inputs) == len(self._parameter_names)
        try:
            outputs = run(*map(inputs.get, self._parameter_names)) if is_whole else None
            if outputs is None:
                outputs = run(*prepare_inputs(self._input_ports, inputs))
        except _native.Fault as fault:
            raise self._explain(*fault.args) from None
        return (
            self._run_watched(inputs, watch)
            if outputs is None
            else dict(zip(self._output_names, outputs))
        )

    def _run_by_name(
        self, inputs: Mapping[str, Any], watch: arguments.Watch | None
    ) -> tuple[Any, ...]:
        if self._has_bundles:
            inputs = take_apart(self._parameters, inputs)
        if self._device and not self._has_bundles:  # It takes tensors that NumPy cannot.
            check_names(self._input_ports, inputs)
            given = [inputs.get(x.name, x.default) for x in self._input_ports]
            if (outputs := self._execute(given, watch)) is not None:
                return outputs
        outputs = self._execute(prepare_inputs(self._input_ports, inputs), watch)
        if outputs is None:
            raise DlcompError("an input was reshaped by another thread while it was being checked")
        return put_together(self._output_ports, outputs) if self._has_bundles else outputs

    def _try_as_is(
        self, arrays: Sequence[object], watch: arguments.Watch | None
    ) -> tuple[Array, ...] | None:
        return None if self._has_bundles else self._execute(arrays, watch)

    def _execute(
        self, arrays: Sequence[object], watch: arguments.Watch | None
    ) -> tuple[Array, ...] | None:
        if self._executable is None:
            raise host.refusal(self._container.programs)
        try:
            return self._executable.run(watch, *arrays)
        except _native.Fault as fault:
            raise self._explain(*fault.args) from None

    def _run_donating(self, arrays: list[Any]) -> tuple[Array, ...]:
        """Takes out of `arrays` each input that was compiled as donated, as early as it can."""
        assert isinstance(self._executable, _native.Executable)
        try:
            outputs = self._executable.run_donating(arrays)
        except _native.Fault as fault:
            raise self._explain(*fault.args) from None
        if outputs is None:
            return self._run_by_name(dict(zip(self._parameter_names, arrays)), None)
        return outputs

    def _instrumentation(self) -> bytes:
        """What an instrumented model recorded in its last run."""
        return self._executable.notes() if self._executable else b""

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
