"""How an importer is declared, and what it is told.

An importer takes the `Call`, and then all arguments of the operator's schema, in order. What it
gives is cast and reshaped to what tracing found, so it need not heed `keepdim`. Of several
results, one that may go unused can be a function that builds it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch.fx import Node, map_arg

from dlcomp.dialects.core import DType, Ints, Operand, Sizes, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.symbolic import Expr, Size
from dlcomp.frontend.torch.symbols import Symbols
from dlcomp.frontend.torch.tensors import to_dtype

Importer = TypeVar("Importer", bound=Callable[..., Any])
Results = Sequence[Tensor | Callable[[], Tensor] | None]

IMPORTERS: dict[str, Callable[..., Any]] = {}


def name_of(target: Any) -> str:
    """Such as "mm", "add.Tensor", "prims.iota" or "cond". An input's is empty."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removeprefix("aten.").removesuffix(".default")
    if isinstance(target, torch._ops.HigherOrderOperator):
        return str(target.name())
    return f"{target.__module__}.{target.__name__}" if callable(target) else ""


def aten(*names: str) -> Callable[[Importer], Importer]:
    def register(function: Importer) -> Importer:
        IMPORTERS.update(dict.fromkeys(names, function))
        return function

    return register


def traced_arguments(node: Node) -> list[Any]:
    """In the order of the schema, with the defaults filled in."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return [*node.args]
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


@dataclass(frozen=True)
class Call:
    node: Node
    symbols: Symbols

    @property
    def result(self) -> torch.Tensor:
        """As traced; the first, if there are several."""
        traced = self.node.meta["val"]
        return traced[0] if isinstance(traced, list | tuple) else traced

    @property
    def dtype(self) -> DType:
        """Of each part, if it is complex."""
        return to_dtype(self.result.dtype)

    @property
    def shape(self) -> Sizes:
        return tuple(map(self.symbols.size, self.result.shape))

    def argument(self, number: int) -> Any:
        """As traced, with its strides."""
        return map_arg(traced_arguments(self.node)[number], lambda node: node.meta["val"])

    def widened(self, value: Operand) -> Tensor:
        """In the type that the result is computed in, and then rounded from."""
        is_truth = self.dtype == dtypes.BOOL
        if is_truth or dtypes.kind(self.dtype) != "float":
            value = as_tensor(value, self.dtype)
        return as_tensor(value, dtypes.INT32 if is_truth else dtypes.working_type(self.dtype))


def as_tensor(value: Operand, dtype: DType) -> Tensor:
    """A Python integer wraps around, as it does in PyTorch."""
    if isinstance(value, Tensor):
        return build.cast(value, dtype)
    if isinstance(value, Expr):
        return build.scalar(value, dtype)
    with np.errstate(all="ignore"):
        return build.constant(np.array(value).astype(dtype))


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets axis 0 or -1 of a scalar be named."""
    return x if x.rank else build.reshape(x, [1])


def each_axis(values: Sequence[Size], rank: int) -> Ints:
    """A parameter of a window, where one entry stands for all."""
    return static(tuple(values)) * (rank if len(values) == 1 else 1)
