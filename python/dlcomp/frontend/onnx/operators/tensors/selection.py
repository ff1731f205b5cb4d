"""TopK, NonZero, Compress and Unique: operators that choose elements by their values."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.frontend.nn import arrays, reductions
from dlcomp.frontend.nn.unique import unique_slices
from dlcomp.frontend.onnx.registry import importer


@importer("TopK")
def top_k_by_attribute(x: Tensor, *, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    return reductions.top_k(x, k, axis, descending=True)


@importer("TopK", since=10)
def top_k(
    x: Tensor, k: Tensor, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Without `sorted`, any order will do."""
    return reductions.top_k(x, build.item(k), axis, descending=largest)


@importer("NonZero", since=9)
def non_zero(x: Tensor) -> Tensor:
    positions = arrays.true_positions(build.cast(x, BOOL))
    if x.rank == 0:
        return build.full([0, *positions.shape], 0, INT64)
    return arrays.stack(arrays.unravel(positions, x.shape), 0)


@importer("Compress", since=9)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    positions = arrays.true_positions(arrays.expect_shape(condition, "condition", None))
    return build.gather(arrays.flatten(x) if axis is None else x, positions, axis or 0)


@importer("Unique", since=11)
def unique(x: Tensor, *, axis: int | None = None, sorted: bool = True) -> tuple[Tensor, ...]:
    x, axis = (arrays.flatten(x), 0) if axis is None else (x, axis)
    return unique_slices(x, axis, is_sorted=sorted)
