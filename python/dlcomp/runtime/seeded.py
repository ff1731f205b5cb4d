"""Inputs for a model that was given none."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.inputs import Array, format_names, format_shape
from dlcomp.runtime.program import TensorSpec


def seeded_inputs(
    specs: Sequence[TensorSpec], shapes: Mapping[str, tuple[int, ...]] | None = None
) -> dict[str, Array]:
    random, sized = np.random.default_rng(0), _with_shapes(specs, shapes or {})
    return {spec.name: _invent(spec, random) for spec in sized if spec.default is None}


def _with_shapes(
    specs: Sequence[TensorSpec], shapes: Mapping[str, tuple[int, ...]]
) -> list[TensorSpec]:
    """A named size that `shapes` decides is taken for the other inputs too."""
    declared = {spec.name: spec.shape for spec in specs}
    if unknown := shapes.keys() - declared:
        raise DlcompError(
            f"the model has no input {min(unknown)!r}; it takes {format_names(list(declared))}"
        )
    pairs = (pair for name, shape in shapes.items() for pair in zip(declared[name], shape))
    known: dict[object, int] = {symbol: size for symbol, size in pairs if isinstance(symbol, str)}
    return [
        replace(spec, shape=shapes.get(spec.name, tuple(known.get(x, x) for x in spec.shape)))
        for spec in specs
    ]


def _invent(spec: TensorSpec, random: np.random.Generator) -> Array:
    shape = tuple(size if isinstance(size, int) else 1 for size in spec.shape)
    if shape != spec.shape:
        print(
            f"note: using {format_shape(shape)} for {spec.name!r}; choose a shape with --shape",
            file=sys.stderr,
        )
    try:
        if "float" in spec.dtype.name or spec.dtype.kind == "c":
            return random.standard_normal(shape, np.float32).astype(spec.dtype)
        # 0 and 1 are valid whether an integer is an index, a mask or a flag.
        return random.integers(0, 2, shape).astype(spec.dtype)
    except (MemoryError, ValueError):
        raise DlcompError(f"input {spec.name!r} is too large: {format_shape(shape)}") from None
