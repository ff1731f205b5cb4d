"""Interpolation one axis at a time: linear, cubic, or by repeating each element.

PyTorch traces it as a gather for each corner, all at the result's size, and so its gradient is
as many scatters. Nor does that trace always give what its kernels do.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx import Graph
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from dlcomp.frontend.torch.captured import redirect

aten = torch.ops.aten

_CUBIC_COEFFICIENT = -0.75
_POWERS_OF_TWO = 1, 2, 4, 8, 16, 32
_SMALL_SIDES = 128


def interpolate_by_axis(graph: Graph) -> None:
    for spelling, function in _spellings().items():
        for node in graph.find_nodes(op="call_function", target=spelling):
            redirect(node, function)


@functools.cache
def _spellings() -> dict[Any, Callable[..., Tensor]]:
    """Dynamo captures the functions, and `torch.export` the operators."""

    def upsample(
        input: Tensor,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> Tensor:
        return _interpolate(input, size, scale_factor, mode, align_corners)

    def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
        return _interpolate(input, size, scale_factor, "bilinear", True)

    def operator_for(mode: str) -> Callable[..., Tensor]:
        def resize(x: Tensor, size: Any, align_corners: bool, factors: Any) -> Tensor:
            return _interpolate(x, size, factors, mode, align_corners)

        return upsample if mode == "nearest" else resize

    names = "nearest1d nearest2d nearest3d linear1d bilinear2d trilinear3d bicubic2d"
    return {
        functional.interpolate: _interpolate,
        functional.upsample: upsample,
        functional.upsample_nearest: upsample,
        functional.upsample_bilinear: upsample_bilinear,
        **{getattr(aten, f"upsample_{x}").vec: operator_for(x[:-2]) for x in names.split()},
    }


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
    has_bytes = input.dtype == torch.uint8 and input.ndim == 4
    if mode == "nearest":
        result = _nearest(input, usual, factors)
    elif mode.endswith(("linear", "cubic")) and (input.is_floating_point() or has_bytes):
        result = input if has_bytes else input.to(torch.promote_types(input.dtype, torch.float32))
        for axis, factor in reversed([*enumerate(factors, 2)]):
            count = usual.shape[axis]
            result = _along(result, axis, count, factor, bool(align_corners), mode == "bicubic")
    else:
        return usual
    return result.to(usual.dtype).contiguous(memory_format=suggest_memory_format(input))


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


def _along(
    x: Tensor, axis: int, count: int, factor: float | None, aligns_corners: bool, is_cubic: bool
) -> Tensor:
    size, has_bytes = x.shape[axis], x.dtype == torch.uint8
    if (has_bytes or not is_cubic) and factor not in (None, 1) and count == size:
        factor = None  # An axis that keeps its size is copied, whatever its factor.
    outputs = torch.arange(count, device=x.device).to(torch.float64 if has_bytes else x.dtype)
    if aligns_corners:
        places = outputs * ((size - 1.0) / (count - 1.0) if count > 1 else 0)
    else:
        places = (outputs + 0.5) * (size / count if factor is None else 1 / factor) - 0.5
    places = places if is_cubic else places.clamp(min=0)
    before = places.floor().long().clamp(max=size - 1)
    share = (places - before).clamp(max=1)
    weights = _cubic_weights(share) if is_cubic else [1 - share, share]
    taps = [(before + n).clamp(0, size - 1) for n in (range(-1, 3) if is_cubic else range(2))]
    if not has_bytes:
        return _weighted_sum(x, axis, taps, weights)
    weights, unit = _in_fixed_point(taps, weights)
    total = _weighted_sum(x.float(), axis, taps, weights)  # Exact: it is below 2**24.
    return (total / unit + 0.5).floor().clamp(0, 255).to(x.dtype)


def _weighted_sum(x: Tensor, axis: int, taps: list[Tensor], weights: list[Tensor]) -> Tensor:
    terms = (
        aten._unsafe_index(x, [*[None] * axis, tap]) * weight.view(-1, *[1] * (x.ndim - axis - 1))
        for tap, weight in zip(taps, weights)
    )
    return functools.reduce(torch.add, terms)


def _cubic_weights(share: Tensor) -> list[Tensor]:
    a = _CUBIC_COEFFICIENT
    near = [((a + 2) * x - (a + 3)) * x * x + 1 for x in (share, 1 - share)]
    far = [((a * x - 5 * a) * x + 8 * a) * x - 4 * a for x in (share + 1, 2 - share)]
    return [far[0], *near, far[1]]


def _in_fixed_point(taps: list[Tensor], weights: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    """As for bytes: taps on one element are merged, and the greatest weight fills an int16."""
    merged, greatest = [weights[0]], weights[0]
    for earlier, tap, weight in zip(taps, taps[1:], weights[1:]):
        merged[-1:] = merged[-1] * (tap != earlier), merged[-1] * (tap == earlier) + weight
        greatest = greatest.maximum(merged[-1])
    unit = torch.where(greatest.max() * 2**15 + 0.5 < 2**15, 2.0**15, 2.0**14)
    return [(x * unit + 0.5 * x.sign()).trunc().float() for x in merged], unit
