"""Sequences and optionals: lists and None for the caller, several tensors for generated code."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.inputs import Array, check_names, prepare_inputs
from dlcomp.runtime.program import PART_SEPARATOR, TensorSpec


def whole_specs(ports: Sequence[TensorSpec]) -> list[TensorSpec]:
    """What the caller sees of the tensors that generated code takes or gives."""
    specs: list[TensorSpec] = []
    for (name, separator), group in groupby(ports, lambda p: p.name.partition(PART_SEPARATOR)[:2]):
        if not separator:
            specs += group
            continue
        parts = {port.name.partition(PART_SEPARATOR)[2]: port for port in group}
        spec = parts.get("tensor") or parts.get("elements") or parts["present"]
        if shapes := parts.get("shapes"):
            spec = replace(spec, shape=(None,) * int(shapes.shape[1] or 0), is_sequence=True)
        specs.append(replace(spec, name=name, is_optional="present" in parts))
    return specs


def take_apart(specs: Sequence[TensorSpec], values: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs under the names of the ports."""
    check_names(specs, values)
    ports = dict(values)
    for spec in specs:
        if spec.is_sequence or spec.is_optional:
            for role, array in _parts(spec, ports.pop(spec.name, None)):
                ports[spec.name + PART_SEPARATOR + role] = array
    return ports


def _parts(spec: TensorSpec, value: Any) -> Iterator[tuple[str, Any]]:
    if spec.is_optional:
        yield "present", np.array(value is not None)
        if value is None:
            sizes = [size if isinstance(size, int) else 0 for size in spec.shape]
            value = [] if spec.is_sequence else np.zeros(sizes, spec.dtype)
    if not spec.is_sequence:
        yield "tensor", _checked(spec, spec.name, value)
        return
    if not isinstance(value, list | tuple):
        kind = type(value).__name__
        raise DlcompError(f"input {spec.name!r} must be a list of arrays, not {kind}")
    items = [_checked(spec, f"{spec.name}[{number}]", item) for number, item in enumerate(value)]
    yield "elements", np.concatenate([np.empty(0, spec.dtype), *(item.ravel() for item in items)])
    shapes = np.array([item.shape for item in items], np.int64)
    yield "shapes", shapes.reshape(len(items), len(spec.shape))


def _checked(spec: TensorSpec, name: str, value: Any) -> Array:
    return prepare_inputs([TensorSpec(name, spec.dtype, spec.shape)], {name: value})[0]


def put_together(ports: Sequence[TensorSpec], arrays: Sequence[Array]) -> tuple[Any, ...]:
    """One value for each of `whole_specs(ports)`."""
    parts = {port.name: array for port, array in zip(ports, arrays)}
    return tuple(_whole(spec, parts) for spec in whole_specs(ports))


def _whole(spec: TensorSpec, parts: Mapping[str, Array]) -> Array | list[Array] | None:
    prefix = spec.name + PART_SEPARATOR
    if spec.is_optional and not parts[prefix + "present"]:
        return None
    if not spec.is_sequence:
        return parts[prefix + "tensor" if spec.is_optional else spec.name]
    shapes = [row[row >= 0] for row in parts[prefix + "shapes"]]
    pieces = np.split(parts[prefix + "elements"], np.cumsum([x.prod() for x in shapes], dtype=int))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes)]
