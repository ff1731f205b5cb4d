"""Keeps formulas of several steps from rounding to a narrow float after each."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from dlcomp.dialects import build, dtypes
from dlcomp.dialects.tensor import Tensor

P = ParamSpec("P")


def widen(x: Tensor) -> Tensor:
    """float16 and bfloat16 as float32; any other type as it is."""
    return build.cast(x, dtypes.working_type(x.dtype))


def in_working_type(formula: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Widens the positional tensors, and gives the result the type of the first."""

    @functools.wraps(formula)
    def widened(*operands: Any, **keywords: Any) -> Tensor:
        wide: Any = [widen(x) if isinstance(x, Tensor) else x for x in operands]
        return build.cast(formula(*wide, **keywords), operands[0].dtype)

    return widened
