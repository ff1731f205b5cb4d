"""Turns what a caller passes into arrays that generated code can read, or says what is wrong."""

import difflib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlcomp.errors import DlcompError
from dlcomp.runtime.program import TensorSpec

Array = NDArray[Any]
Shape = tuple[int | str | None, ...]


def format_shape(shape: Shape) -> str:
    return "x".join("?" if size is None else str(size) for size in shape) or "()"


def format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def describe(spec: TensorSpec) -> str:
    kind = "optional " * spec.is_optional + "list of " * spec.is_sequence
    shape = format_shape(spec.shape) if spec.has_rank else "any shape"
    return f"{spec.name!r} ({kind}{spec.dtype}, {shape})"


def prepare_inputs(specs: Sequence[TensorSpec], values: Mapping[str, object]) -> list[Array]:
    """One checked, C-contiguous, aligned array for each of `specs`."""
    check_names(specs, values)
    arrays = [to_array(spec, values.get(spec.name, spec.default)) for spec in specs]
    check_arrays(specs, arrays)
    for spec in (x for x in specs if x.is_state):
        _check_state(spec, values.get(spec.name), dict(zip((x.name for x in specs), arrays)))
    return [
        np.require(array, spec.dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
        for spec, array in zip(specs, arrays)
    ]


def _check_state(spec: TensorSpec, given: object, arrays: Mapping[str, Array]) -> None:
    """A copy would take the update, and the caller would never see it."""
    what = f"the state {spec.name!r} is updated in place"
    if not (isinstance(given, np.ndarray) and given.flags.carray and given.dtype == spec.dtype):
        raise DlcompError(f"{what}, so it must be a writable, C-contiguous NumPy array")
    for name, other in arrays.items():
        if name != spec.name and np.may_share_memory(given, other):
            raise DlcompError(f"{what}, but shares memory with the input {name!r}")


def check_arrays(specs: Sequence[TensorSpec], arrays: Sequence[Any]) -> None:
    """Of each, only the shape and the dtype are looked at."""
    for spec, array in zip(specs, arrays):
        _check_shape(spec, array.shape)
        _check_dtype(spec, array.dtype)
    _check_symbols(specs, arrays)


def check_names(specs: Sequence[TensorSpec], given: Iterable[str]) -> None:
    names = [spec.name for spec in specs]
    for name in given:
        if name not in names:
            close = difflib.get_close_matches(str(name), names, n=1)
            raise DlcompError(
                f"the model has no input {name!r}; it takes {format_names(names)}",
                f"did you mean {close[0]!r}?" if close else None,
            )
    required = (spec for spec in specs if spec.default is None and not spec.is_optional)
    if missing := [spec for spec in required if spec.name not in given]:
        raise DlcompError(
            f"missing input{'s' * (len(missing) > 1)} {', '.join(map(describe, missing))}; "
            f"got {format_names(given)}"
        )


def to_array(spec: TensorSpec, value: Any) -> Array:
    try:
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        if isinstance(value, list | tuple | range | int | float | complex):
            return _from_python(value, spec.dtype)
        if hasattr(value, "__dlpack__"):
            return _from_tensor(value)
        if hasattr(value, "__array__") or isinstance(value, memoryview):
            return np.asarray(value)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise DlcompError(f"input {spec.name!r} is no array of {spec.dtype}: {error}") from None
    raise DlcompError(f"input {describe(spec)} must be an array, not {type(value).__name__}")


def _from_tensor(tensor: Any) -> Array:
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError):  # NumPy's DLPack has no bfloat16; __array__ may
        if not hasattr(tensor, "__array__"):
            raise
        return np.asarray(tensor)


def _from_python(numbers: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no width, so they take the input's type if their values fit it."""
    exact = np.asarray(numbers)
    if exact.dtype.kind in "OSUMm":
        raise ValueError("it holds something other than machine numbers")
    if exact.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError("it holds complex numbers")
    with warnings.catch_warnings(action="ignore"):
        array = exact.astype(dtype)
    if "int" in dtype.name or dtype == np.bool_:
        # NumPy makes floats of a list that mixes small integers with those past int64.
        if exact.dtype.kind == "f" and dtype == np.uint64:
            array = np.array(numbers, dtype)
        changed = array.astype(exact.dtype) != exact
        changed |= (array.astype(np.float64) < 0) != (exact < 0)
    else:
        changed = np.isfinite(exact) & ~np.isfinite(array)
    if changed.any():
        raise ValueError(f"{exact[changed].flat[0]} does not fit")
    return array


def _fits(shape: tuple[int, ...], wanted: Shape) -> bool:
    return len(shape) == len(wanted) and all(
        size == want for size, want in zip(shape, wanted) if isinstance(want, int)
    )


def _check_shape(spec: TensorSpec, shape: tuple[int, ...]) -> None:
    if not _fits(shape, spec.shape):
        raise DlcompError(
            f"input {spec.name!r} has shape {format_shape(shape)}, "
            f"but the model expects {format_shape(spec.shape)}",
            _shape_hint(shape, spec.shape),
        )


def _shape_hint(shape: tuple[int, ...], wanted: Shape) -> str | None:
    rank = len(shape)
    if _fits((1, *shape), wanted):
        return "the batch axis is missing; try x[None]"
    if shape[:1] == (1,) and _fits(shape[1:], wanted):
        return "there is one leading axis too many; try x[0]"
    if rank != len(wanted):
        return f"it has rank {rank}, and the model expects rank {len(wanted)}"
    if rank > 2:
        orders = {"last": (0, rank - 1, *range(1, rank - 1)), "first": (0, *range(2, rank), 1)}
        for place, order in orders.items():
            if _fits(tuple(shape[axis] for axis in order), wanted):
                return f"the channels come {place} here; try x.transpose{order}"
    if _fits(shape[::-1], wanted):
        return "the axes are in reverse order; try x.T"
    return None


def _check_dtype(spec: TensorSpec, dtype: np.dtype[Any]) -> None:
    if dtype == spec.dtype or (not dtype.isnative and dtype.newbyteorder() == spec.dtype):
        return
    package = "np" if hasattr(np, spec.dtype.name) else "ml_dtypes"
    raise DlcompError(
        f"input {spec.name!r} has dtype {dtype.name}, but the model expects {spec.dtype}",
        f"try x.astype({package}.{spec.dtype})",
    )


def _check_symbols(specs: Sequence[TensorSpec], arrays: Sequence[Array]) -> None:
    first_use: dict[str, tuple[int, str]] = {}
    for spec, array in zip(specs, arrays):
        for axis, (symbol, size) in enumerate(zip(spec.shape, array.shape)):
            if isinstance(symbol, str):
                place = f"axis {axis} of input {spec.name!r}"
                first_size, first_place = first_use.setdefault(symbol, (size, place))
                if size != first_size:
                    raise DlcompError(
                        f"{place} has size {size} and {first_place} has size {first_size}, "
                        f"but the model calls both {symbol!r}, so they must be equal"
                    )
