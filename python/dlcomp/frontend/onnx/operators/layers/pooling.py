"""Pooling."""

from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import pooling
from dlcomp.frontend.nn.arrays import indices_along, raised, ravel, unravel
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.nn.windows import Sliding
from dlcomp.frontend.onnx.operators.layers.convolution import WindowAttributes
from dlcomp.frontend.onnx.registry import Ints, Node, importer


@dataclass(frozen=True, kw_only=True)
class PoolAttributes(WindowAttributes):
    kernel_shape: Ints
    ceil_mode: bool = False

    def over(self, x: Tensor) -> Sliding:
        sliding = Sliding.over(x, self.kernel_shape, self.geometry)
        return sliding.with_ceil_mode() if self.ceil_mode else sliding


@importer("MaxPool")
def max_pool(
    x: Tensor, *, window: PoolAttributes, storage_order: Literal[0, 1] = 0, node: Node
) -> tuple[Tensor, Tensor | None]:
    sliding = window.over(x)
    y = pooling.max_pool(x, sliding)
    if not node.wants(1):
        return y, None
    area = sizes.product(sliding.space)
    place = pooling.max_pool_indices(x, y, sliding)
    if storage_order == 1:
        place = ravel(unravel(place, sliding.space)[::-1], sliding.space[::-1])
    plane = ravel([indices_along(y.shape, 0), indices_along(y.shape, 1)], y.shape[:2])
    return y, plane * area + place


@importer("AveragePool", since=7)
def average_pool(x: Tensor, *, window: PoolAttributes, count_include_pad: bool = False) -> Tensor:
    stated = Sliding.over(x, window.kernel_shape, window.geometry)
    return pooling.average_pool(
        x, stated, ceil_mode=window.ceil_mode, count_include_pad=count_include_pad
    )


@importer("LpPool", since=2)
def lp_pool(x: Tensor, *, window: PoolAttributes, p: int = 2) -> Tensor:
    return pooling.lp_pool(x, window.over(x), p)


@importer("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return build.mean(x, range(2, x.rank), keepdims=True)


@importer("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return build.reduce(x, "max", range(2, x.rank), keepdims=True)


@importer("GlobalLpPool", since=2)
@in_working_type
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    require(p >= 1, f"p cannot be {p}")
    powers = raised(build.absolute(x), p)
    return raised(build.reduce(powers, "sum", range(2, x.rank), keepdims=True), 1 / p)
