"""Lets a printed program run the ops of `dlgraph` and `dltensor`, by their meaning in NumPy."""

from functools import cache
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.declare import DECLARED
from dlcomp.dialects.core.tensor import Tensor, TensorType

_context = cache(Context)


def evaluate(name: str, /, **fields: Any) -> Any:
    """An array stands for each tensor."""
    cls, arrays = DECLARED[name], list[Any]()
    with (
        _context() as context,
        ir.Location.unknown(),
        ir.InsertionPoint((module := ir.Module.create()).body),
    ):
        block = walk.body(functions.create("holder", []))

        def stand_in(value: Any) -> Tensor:
            arrays.append(array := np.asarray(value))
            return Tensor(
                block.add_argument(
                    TensorType(array.dtype, array.shape).to_mlir(), ir.Location.current
                )
            )

        try:
            return cls(**fields).mapped(stand_in).evaluate(*arrays)
        finally:
            context.analysis.clear()
            del module
