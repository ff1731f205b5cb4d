"""`IOBinding`: inputs and outputs that stay bound from run to run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlcomp.runtime.inputs import Array, format_names
from dlcomp.runtime.ort.errors import InvalidArgument
from dlcomp.runtime.ort.values import OrtValue, array_at, check_device


class IOBinding:
    def __init__(self, session: Any) -> None:
        ports = (
            (*session.get_inputs(), *session.get_overridable_initializers()),
            session.get_outputs(),
        )
        self._input_names, self._output_names = ([x.name for x in side] for side in ports)
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, Array | None] = {}
        """In the order of binding. None asks for a new array."""
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise InvalidArgument(
                f"the model has no input {name!r}; it takes {format_names(self._input_names)}"
            )
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument(
                "an output that is bound to memory needs its element_type and shape"
            )
        else:
            self._bind_output(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue.numpy())

    def _bind_output(self, name: str, destination: Array | None) -> None:
        if name not in self._output_names:
            raise InvalidArgument(
                f"the model has no output {name!r}; it gives {format_names(self._output_names)}"
            )
        self._destinations[name] = self._results[name] = destination

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(self._results[name]) for name in self._destinations]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            x.copy() if isinstance(x, np.ndarray) else x
            for x in map(self._results.get, self._destinations)
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _shared(self) -> dict[str, str]:
        """Each input whose memory is an output's too, but no other input's, with that output."""
        arrays = {name: x for name, x in self._inputs.items() if isinstance(x, np.ndarray)}
        places = {_place(x): name for name, x in arrays.items() if x.size and x.flags.carray}
        bound = {_place(x): name for name, x in self._destinations.items() if x is not None}
        return {
            name: bound[place]
            for place, name in places.items()
            if place in bound
            and sum(np.may_share_memory(arrays[name], x) for x in arrays.values()) == 1
        }


def _place(array: Array) -> tuple[object, ...]:
    return array.__array_interface__["data"][0], array.dtype, array.shape
