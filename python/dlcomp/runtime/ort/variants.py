"""The compiled forms of a session's model. ONNX Runtime allows calls that one form cannot take."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime.container import is_container
from dlcomp.runtime.model import Model, load
from dlcomp.runtime.ort.errors import Fail, InvalidArgument
from dlcomp.runtime.ort.overrides import Overrides
from dlcomp.runtime.ort.prepared import prepared_or
from dlcomp.support.exports import of_the_compiler

MOST_WITH_STATE = 4


class Variants:
    def __init__(self, source: Path | bytes, overrides: Overrides, threads: int | None) -> None:
        self._overrides, self._threads = overrides, threads
        self._source = None if is_container(source) else source
        self._stamp = self._current_stamp()
        self._with_state: dict[tuple[tuple[str, str], ...], Model | None] = {}
        if self._source is None and repr(overrides) != repr(Overrides()):
            raise InvalidArgument("a saved model cannot take other initializers or sizes")
        self.plain = load(source, threads) if self._source is None else self._compile(overrides, {})

    def untie_axes(self, inputs: Mapping[str, Any]) -> bool:
        """Compiles again if axes of one name have unequal sizes. Those that agree stay tied."""
        groups: dict[str, dict[int, list[tuple[str, int]]]] = defaultdict(lambda: defaultdict(list))
        for spec in self.plain.inputs:
            shape = getattr(inputs.get(spec.name, spec.default), "shape", ())
            for axis, name in enumerate(spec.shape if len(shape) == len(spec.shape) else ()):
                if isinstance(name, str):
                    groups[name][shape[axis]].append((spec.name, axis))
        new = {
            place: f"{name} ({places[0][0]}[{places[0][1]}])"
            for name, by_size in groups.items()
            for places in [*by_size.values()][1:]
            for place in places
        }
        if not new or self._source is None:
            return False
        overrides = replace(self._overrides, axis_names={**self._overrides.axis_names, **new})
        self.plain, self._overrides, self._with_state = self._compile(overrides, {}), overrides, {}
        return True

    def with_state(self, state: Mapping[str, str]) -> Model | None:
        """None if there is no such form. The plain one then gives the same, by a copy."""
        key = tuple(sorted(state.items()))
        if key not in self._with_state and self._source and len(self._with_state) < MOST_WITH_STATE:
            self._with_state[key] = None
            try:
                self._with_state[key] = self._compile(self._overrides, state)
            except CompilerFault:
                raise
            except DlcompError:
                return None
        return self._with_state.get(key)

    def _compile(self, overrides: Overrides, state: Mapping[str, str]) -> Model:
        assert self._source is not None
        if self._current_stamp() != self._stamp:
            raise Fail(f"this call needs a compile, but {self._source!r} has changed or is gone")

        def compile(target: str) -> Model:
            given = self._source, overrides, state, self._threads, target
            return cast(Model, of_the_compiler("compile_for_session")(*given))

        return prepared_or(
            compile, self._source, f"{overrides} {sorted(state.items())}", self._threads
        )

    def _current_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError, ValueError):
            if isinstance(self._source, Path):
                status = os.stat(self._source)  # noqa: PTH116
                return status.st_size, status.st_mtime_ns
        return None

    def with_scalars(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """ONNX Runtime takes an array of one element for a scalar."""
        scalars = {
            x.name for x in self.plain.inputs if x.shape == () and x.has_rank and not x.is_sequence
        }
        boxed = (name for name in scalars if getattr(inputs.get(name), "shape", ()) == (1,))
        return {**inputs, **{name: np.reshape(inputs[name], ()) for name in boxed}}
