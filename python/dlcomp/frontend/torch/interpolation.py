"""Linear interpolation one axis at a time.

PyTorch traces it as a gather for each corner, all at the result's size, and so its gradient is
as many scatters.
"""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import Graph
from torch.nn import functional

from dlcomp.frontend.torch.captured import redirect


def interpolate_by_axis(graph: Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=functional.interpolate):
        redirect(node, _interpolate)


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """PyTorch's own checks the arguments and gives the sizes, and is then dead code."""
    usual = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    is_plain = input.is_cpu and input.dtype in (torch.float32, torch.float64) and not antialias
    if mode not in ("bilinear", "trilinear") or not is_plain:
        return usual
    factors = None if recompute_scale_factor else scale_factor
    factors = factors if isinstance(factors, list | tuple) else [factors] * (input.ndim - 2)
    result = input
    for axis, factor in reversed([*enumerate(factors, 2)]):
        result = _along(result, axis, usual.shape[axis], factor, bool(align_corners))
    return result.contiguous(memory_format=suggest_memory_format(input))


def _along(x: Tensor, axis: int, count: int, factor: float | None, aligns_corners: bool) -> Tensor:
    size, outputs = x.shape[axis], torch.arange(count, device=x.device).to(x.dtype)
    if aligns_corners:
        places = outputs * ((size - 1.0) / (count - 1.0) if count > 1 else 0)
    else:
        # An axis that keeps its size is copied, whatever its factor.
        step = size / count if factor is None or count == size else 1 / factor
        places = ((outputs + 0.5) * step - 0.5).clamp(min=0)
    before = places.long().clamp(max=size - 1)
    share = (places - before).clamp(max=1).view(-1, *[1] * (x.ndim - axis - 1))
    first, second = (
        torch.ops.aten._unsafe_index(x, [*[None] * axis, index])
        for index in (before, (before + 1).clamp(max=size - 1))
    )
    return first * (1 - share) + second * share
