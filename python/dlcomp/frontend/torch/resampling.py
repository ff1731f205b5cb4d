"""Resizes one axis by weighted sums, with the taps and weights of PyTorch's kernels."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

_CUBIC_COEFFICIENT, _ANTIALIASED_CUBIC_COEFFICIENT = -0.75, -0.5
_MOST_UNROLLED_TAPS = 4
_FINEST_PRECISION = 22


@dataclass(frozen=True)
class Resampler:
    is_cubic: bool
    aligns_corners: bool
    antialiases: bool

    def along(self, x: Tensor, axis: int, count: int, factor: float | None) -> Tensor:
        size, has_bytes = x.shape[axis], x.dtype == torch.uint8
        may_copy = has_bytes or self.antialiases or not self.is_cubic
        if may_copy and factor not in (None, 1) and count == size:
            factor = None  # An axis that keeps its size is copied, whatever its factor.
        step = size / count if factor is None else 1 / factor
        if self.aligns_corners:
            step = (size - 1.0) / (count - 1.0) if count > 1 else 0.0
        outputs = torch.arange(count, device=x.device).to(torch.float64 if has_bytes else x.dtype)
        find = self._stretched_taps if self.antialiases else self._nearest_taps
        taps, weights = find(outputs, step, size)
        if not has_bytes:
            return _weighted_sum(x, axis, taps, weights)
        weights, precision = _in_fixed_point(taps, weights)
        total = _weighted_sum(x.int(), axis, taps, weights) + (1 << precision - 1)
        return (total >> precision).clamp(0, 255).to(x.dtype)

    @property
    def _radius(self) -> int:
        return 2 if self.is_cubic else 1

    def _weights(self, distances: Tensor) -> Tensor:
        x = distances.abs()
        if not self.is_cubic:
            return (1 - x).clamp(min=0)
        a = _ANTIALIASED_CUBIC_COEFFICIENT if self.antialiases else _CUBIC_COEFFICIENT
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
        return near.where(x < 1, far.where(x < 2, 0))

    def _nearest_taps(self, outputs: Tensor, step: float, size: int) -> tuple[Tensor, Tensor]:
        """Each is [taps, outputs]. The edges repeat."""
        places = (outputs + 0.5) * step - 0.5
        if self.aligns_corners:  # A dynamic count may turn out 1, and the step then infinite.
            places = (outputs * step).where(outputs > 0, 0)
        places = places if self.is_cubic else places.clamp(min=0)
        before = places.floor().long().clamp(max=size - 1)
        offsets = torch.arange(1 - self._radius, 1 + self._radius, device=outputs.device)[:, None]
        weights = self._weights((places - before).clamp(max=1) - offsets)
        return (before + offsets).clamp(0, size - 1), weights

    def _stretched_taps(self, outputs: Tensor, step: float, size: int) -> tuple[Tensor, Tensor]:
        """The filter widens as the axis shrinks, and ends at the edges."""
        stretch = torch.sym_max(step, 1.0)
        centres, reach = (outputs + 0.5) * step, self._radius * stretch
        first = (centres - reach + 0.5).long().clamp(min=0)
        end = (centres + reach + 0.5).long().clamp(max=size)
        taps = first + torch.arange(math.ceil(2 * reach) + 1, device=outputs.device)[:, None]
        weights = self._weights((taps - centres + 0.5) * (1 / stretch)).where(taps < end, 0)
        total = weights.sum(0)
        return taps.minimum(end - 1).clamp(min=0), weights / total.where(total != 0, 1)


def _weighted_sum(x: Tensor, axis: int, taps: Tensor, weights: Tensor) -> Tensor:
    def terms(taps: Tensor, weights: Tensor) -> Tensor:
        taken: Tensor = torch.ops.aten._unsafe_index(x, [*[None] * axis, taps])
        return taken * weights.view(*weights.shape, *[1] * (x.ndim - axis - 1))

    if type(taps.shape[0]) is int and taps.shape[0] <= _MOST_UNROLLED_TAPS:
        return functools.reduce(torch.add, map(terms, taps, weights))
    return terms(taps, weights).sum(axis, dtype=x.dtype)


def _in_fixed_point(taps: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """As for bytes: taps on one element are merged, and the greatest weight fills an int16."""
    order = torch.arange(taps.shape[0], device=taps.device)[:, None]
    is_same, is_earlier = taps[:, None] == taps, order[:, None] < order
    running = (weights[:, None] * (is_same & ~is_earlier.transpose(0, 1))).sum(0)
    merged = running.where(~(is_same & is_earlier).any(1), 0)
    units = 2 << torch.arange(_FINEST_PRECISION, device=taps.device)
    precision = (running.max() * units + 0.5 < 2**15).sum().int()
    return (merged * (1 << precision) + 0.5 * merged.sign()).int(), precision
