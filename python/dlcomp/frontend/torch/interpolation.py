"""Interpolation one axis at a time: linear, or by repeating each element.

PyTorch traces it as a gather for each corner, all at the result's size, and so its gradient is
as many scatters.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import Graph
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from dlcomp.frontend.torch.captured import redirect

_POWERS_OF_TWO = 1, 2, 4, 8, 16, 32
_SMALL_SIDES = 128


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
    if not input.is_cpu or antialias:
        return usual
    factors = None if recompute_scale_factor else scale_factor
    factors = factors if isinstance(factors, list | tuple) else [factors] * (input.ndim - 2)
    is_wide = input.dtype in (torch.float32, torch.float64)
    if mode == "nearest":
        result = _nearest(input, usual, factors)
    elif mode in ("linear", "bilinear", "trilinear") and is_wide:
        result = input
        for axis, factor in reversed([*enumerate(factors, 2)]):
            result = _along(result, axis, usual.shape[axis], factor, bool(align_corners))
    else:
        return usual
    return result.contiguous(memory_format=suggest_memory_format(input))


def _nearest(x: Tensor, usual: Tensor, factors: Sequence[float | None]) -> Tensor:
    sides = [*zip(x.shape[2:], usual.shape[2:])]
    used: list[Any] = [
        _as_eager_takes(x, usual, *side, factor) for side, factor in zip(sides, factors)
    ]
    counts = [_repetitions(*side, factor) for side, factor in zip(sides, used)]
    if None in counts:
        return usual if used == [*factors] else functional.interpolate(x, None, used)
    for axis, count in reversed([*enumerate(counts, 2)]):
        x = x.repeat_interleave(count, axis)
    return x


def _as_eager_takes(
    x: Tensor, y: Tensor, size: int, count: int, factor: float | None
) -> float | None:
    """One of its kernels ignores the factor where a size stays or doubles. Tracing does not."""
    if factor is None or not 1 < factor < 3 or factor == 2 or x.ndim == 3:
        return factor
    if count != int(factor) * size:
        return factor
    channels_last = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    is_by_pixel = x.is_contiguous(memory_format=channels_last) and x.shape[1] > 3
    is_small = x.ndim == 4 and y.shape[2] + y.shape[3] <= _SMALL_SIDES
    return float(int(factor)) if is_by_pixel or is_small else factor


def _repetitions(size: int, count: int, factor: float | None) -> int | None:
    """Only with a power of two is PyTorch's arithmetic of places exact."""
    fitting = (x for x in _POWERS_OF_TWO if statically_known_true(count == x * size))
    return next((x for x in fitting if factor in (None, x)), None)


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
