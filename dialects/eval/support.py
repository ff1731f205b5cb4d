"""What printed programs need beside NumPy. Each carries a copy of the functions that it calls.

An integer is a Python int within the signed range of its width, and an `i1` is a bool.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def wrap(x: Any, bits: int) -> int:
    half = 1 << bits - 1
    return bool(int(x) & 1) if bits == 1 else (int(x) + half) % (2 * half) - half


def unsigned(x: int, bits: int) -> int:
    return x % (1 << bits)


def signed(x: int) -> int:
    return -int(x) if isinstance(x, bool) else x


def quotient(a: int, b: int) -> int:
    """Rounded toward zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def whole(x: Any) -> int:
    """Where there is none, the IR's value is poison, and any will do."""
    return int(x) if np.isfinite(x) else 0


def real(x: int, dtype: Any) -> Any:
    """Rounds once, which going through a Python float would not."""
    return np.array(x, np.int64 if x < 0 else np.uint64).astype(dtype)[()]


def bitcast(x: Any, source: Any, to: Any) -> Any:
    result = np.array(x, source).view(to)[()]
    return int(result) if result.dtype.kind == "i" else result


def store(x: Any, buffer: Any, index: tuple[int, ...]) -> None:
    buffer[index] = np.array(x).astype(buffer.dtype)


def inserted(x: Any, tensor: Any, index: tuple[int, ...]) -> Any:
    store(x, result := tensor.copy(), index)
    return result


def report(buffers: Sequence[Any], site: int, *values: int) -> None:
    if buffers[0][()] == 0:
        for buffer, value in zip(buffers, (2 * site + 1, *values)):
            buffer[()] = value


def call_script(script: Callable[..., None], written: Sequence[int], *operands: Any) -> list[Any]:
    """A script has buffers of signless integers for all but float32 and float64."""
    given = [np.array(x) if number in written else x for number, x in enumerate(operands)]
    kept = (np.float32, np.float64)
    arrays = [x if isinstance(x, int) else np.asarray(x) for x in given]
    script(
        *(x if isinstance(x, int) or x.dtype in kept else x.view(f"i{x.itemsize}") for x in arrays)
    )
    return [given[number] for number in written]


def trampoline(jump: tuple[Any, ...]) -> Any:
    """A continuation returns the next with its arguments, since Python has no tail calls."""
    while jump[0] is not None:
        jump = jump[0](*jump[1:])
    return jump[1]


def halt(*results: Any) -> tuple[None, Any]:
    return None, results[0] if len(results) == 1 else results or None
