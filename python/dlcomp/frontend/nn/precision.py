"""Computes float16 and bfloat16 formulas in float32, so that they round only once."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build

P = ParamSpec("P")
Results = TypeVar("Results", bound=Tensor | tuple[Tensor | None, ...])


def widen(x: Tensor) -> Tensor:
    """float16 and bfloat16 as float32; any other type as it is."""
    return build.cast(x, dtypes.working_type(x.dtype))


def in_working_type(formula: Callable[P, Results]) -> Callable[P, Results]:
    """Widens the positional tensors, and gives each result the type of the first."""

    @functools.wraps(formula)
    def widened(*operands: Any, **keywords: Any) -> Any:
        wide: Any = [widen(x) if isinstance(x, Tensor) else x for x in operands]
        results, dtype = formula(*wide, **keywords), operands[0].dtype
        if isinstance(results, Tensor):
            return build.cast(results, dtype)
        return tuple(x and build.cast(x, dtype) for x in results)

    return widened
