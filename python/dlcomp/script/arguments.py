"""What a script is compiled for: the types of its arguments, and the values of a few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.symbolic import LARGEST_SIZE, Size
from dlcomp.errors import DlcompError
from dlcomp.frontend.tracing.values import Traced, tensor
from dlcomp.runtime.program import Placeholder
from dlcomp.script.semantics import numbers
from dlcomp.script.semantics.numbers import Number, Type, as_shape


def placeholder(shape: Any, dtype: Any = "float32", name: str | None = None) -> Placeholder:
    """An example for `compile` or `schedule`. A size is an int, or a name for any size.

    `name` is ignored: an argument has its parameter's.
    """
    sizes = as_shape(shape)
    for size in sizes:
        is_count = isinstance(size, int | np.integer) and 0 <= size <= LARGEST_SIZE
        if not (is_count or (isinstance(size, str) and size.isidentifier())):
            raise DlcompError(f"a size must be a count or a name such as 'n', not {size!r}")
    return Placeholder(
        tuple(x if isinstance(x, str) else int(x) for x in sizes), numbers.dtype_of(dtype)
    )


@dataclass(frozen=True)
class Leaf:
    """One array or number among the arguments. It is an input of the native code."""

    number: int
    name: str
    kind: Placeholder | Type


@dataclass(frozen=True)
class Signature:
    parameters: tuple[tuple[str, Any], ...]
    """A `Leaf`, a constant such as a string, or a tuple of these."""
    leaves: tuple[Leaf, ...]


def is_array(x: object) -> bool:
    return not isinstance(x, np.generic | type | Tensor) and hasattr(x, "__array__")


def describe(arguments: dict[str, Any]) -> tuple[Signature, list[Any]]:
    """Also gives what was passed for each leaf."""
    leaves: list[Leaf] = []
    values: list[Any] = []
    names: dict[Size, str] = {}

    def visit(name: str, x: Any) -> Any:
        if isinstance(x, tuple | list):
            return tuple(visit(f"{name}[{number}]", item) for number, item in enumerate(x))
        x = np.asarray(x) if is_array(x) else x
        try:
            kind = _kind(x, names)
        except DlcompError as error:
            raise DlcompError(f"argument '{name}': {error.message}", error.hint) from None
        if kind is None:
            return x
        leaves.append(Leaf(len(leaves), name, kind))
        values.append(x)
        return leaves[-1]

    parameters = tuple((name, visit(name, x)) for name, x in arguments.items())
    return Signature(parameters, tuple(leaves)), values


def _kind(x: Any, names: dict[Size, str]) -> Placeholder | Type | None:
    if isinstance(x, Placeholder):
        return x
    if isinstance(x, np.ndarray):
        return Placeholder(x.shape, numbers.dtype_of(x.dtype.newbyteorder("=")))
    if isinstance(x, Traced) and x.is_weak and x.rank == 0:  # a Python number, in a traced function
        return numbers.FLOAT if x.dtype.kind == "f" else numbers.INT
    if isinstance(x, Tensor):
        shape = (
            n if isinstance(n, int) else names.setdefault(n, f"n{len(names)}")
            for n in tensor(x).shape
        )
        return Placeholder(tuple(shape), numbers.dtype_of(x.dtype))
    if type(x) is int and not numbers.fits(x, dtypes.INT64):
        raise DlcompError(f"{x} does not fit in 64 bits with a sign", "pass a numpy.uint64")
    return numbers.type_of(x) if numbers.is_number(x) else None


def flatten(signature: Signature, arguments: dict[str, Any]) -> list[Any]:
    """What a call passes for each leaf."""

    def visit(name: str, wanted: Any, x: Any) -> Iterator[Any]:
        if isinstance(wanted, Leaf):
            yield x
        elif isinstance(wanted, tuple):
            if not isinstance(x, tuple | list) or len(x) != len(wanted):
                raise DlcompError(f"argument '{name}' must be a list of {len(wanted)} items")
            for number, pair in enumerate(zip(wanted, x)):
                yield from visit(f"{name}[{number}]", *pair)
        else:
            check_constant(name, wanted, x)

    return [
        x for name, wanted in signature.parameters for x in visit(name, wanted, arguments[name])
    ]


def check_constant(name: str, wanted: Number, given: Any) -> None:
    if given is not wanted and (is_array(given) or given != wanted):
        raise DlcompError(
            f"this was compiled for {name} = {wanted!r}, not {given!r}",
            "the script needs its value at compile time, so compile it for each one",
        )


def check_updatable(leaves: Sequence[Leaf], values: Sequence[Any], updated: Sequence[int]) -> None:
    """Native code updates a copy, so it would not see its writes through another argument."""
    for number in updated:
        name, array = leaves[number].name, values[number]
        if not (isinstance(array, np.ndarray) and array.flags.writeable):
            raise DlcompError(f"the script writes to '{name}', which must be a writable array")
        for leaf, other in zip(leaves, values):
            is_other = leaf.number != number and isinstance(other, np.ndarray)
            if is_other and np.shares_memory(array, other):
                raise DlcompError(
                    f"the script writes to '{name}', which shares memory with '{leaf.name}'",
                    "pass a copy",
                )


def holds(kind: type, x: Any) -> bool:
    """Whether `x` is of that kind, or is a list with one in it."""
    return any(holds(kind, y) for y in x) if isinstance(x, tuple | list) else isinstance(x, kind)
