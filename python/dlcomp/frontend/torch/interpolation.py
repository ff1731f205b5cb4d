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
from dlcomp.frontend.torch.resampling import Resampler

aten = torch.ops.aten

_POWERS_OF_TWO = 1, 2, 4, 8, 16, 32
_SMALL_SIDES = 128


def interpolate_by_axis(graph: Graph) -> None:
    for spelling, function in _spellings().items():
        for node in graph.find_nodes(op="call_function", target=spelling):
            redirect(node, function)


@functools.cache
def _spellings() -> dict[Any, Callable[..., Tensor]]:
    """Dynamo captures the functions, and `torch.export` the operators."""

    def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
        return _interpolate(input, size, scale_factor, "bilinear", True)

    def operator_for(mode: str, antialias: bool = False) -> Callable[..., Tensor]:
        def resize(x: Tensor, size: Any, align_corners: bool, factors: Any) -> Tensor:
            return _by_axis(x, size, factors, mode, align_corners, None, antialias)

        return _interpolate if mode == "nearest" else resize

    names = "nearest1d nearest2d nearest3d linear1d bilinear2d trilinear3d bicubic2d"
    return {
        functional.interpolate: _interpolate,
        functional.upsample: _interpolate,
        functional.upsample_nearest: _interpolate,
        functional.upsample_bilinear: upsample_bilinear,
        aten._upsample_bilinear2d_aa.vec: operator_for("bilinear", antialias=True),
        aten._upsample_bicubic2d_aa.vec: operator_for("bicubic", antialias=True),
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
    """PyTorch has the faster kernel for antialiased bytes."""
    resize = functional.interpolate if antialias and input.dtype == torch.uint8 else _by_axis
    return resize(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)


def _by_axis(
    input: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> Tensor:
    """PyTorch's own checks the arguments and gives the sizes, and is then dead code."""
    usual = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if not input.is_cpu:
        return usual
    factors = None if recompute_scale_factor else scale_factor
    factors = factors if isinstance(factors, list | tuple) else [factors] * (input.ndim - 2)
    has_bytes = input.dtype == torch.uint8 and input.ndim == 4
    if mode == "nearest":
        result = _nearest(input, usual, factors)
    elif mode.endswith(("linear", "cubic")) and (input.is_floating_point() or has_bytes):
        resampler = Resampler(mode == "bicubic", bool(align_corners), antialias)
        result = input if has_bytes else input.to(torch.promote_types(input.dtype, torch.float32))
        # The last axis gathers single elements, so it goes when there are fewest. Bytes are
        # rounded after each axis, in PyTorch's order.
        shrinks = statically_known_true(usual.numel() < input.numel()) and not has_bytes
        for axis, factor in [*enumerate(factors, 2)][:: 1 if shrinks else -1]:
            result = resampler.along(result, axis, usual.shape[axis], factor)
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
