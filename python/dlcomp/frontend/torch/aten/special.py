"""Special functions. They are computed in float64, to about nine digits, for narrower results."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce

import torch
from numpy.polynomial import chebyshev

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT64
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import all_of
from dlcomp.frontend.torch.aten.registry import Call, aten

Function = Callable[[Tensor], Tensor]
Smooth = Callable[[torch.Tensor], torch.Tensor]

_DEGREE = 32
_MIDDLE = 4.0
"""`(x - 4) / (x + 4)` maps the positive numbers to where a polynomial is fitted."""
_LEAST_DEPTH, _GREATEST_DEPTH = math.log(math.log(2)), math.log(105)
"""Of `log(-log(q))`, for a probability `q` from a half down to float32's least."""
_SHIFT = 8
"""Steps of the gamma function's recurrence, after which Stirling's series is good enough."""
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    *lower, highest = coefficients
    return reduce(lambda total, each: total * x + each, lower[::-1], build.scalar(highest, x.dtype))


@cache
def _fit(function: Smooth) -> list[float]:
    """The polynomial that meets it at Chebyshev's points between -1 and 1."""
    series = chebyshev.chebinterpolate(lambda t: function(torch.tensor(t)).numpy(), _DEGREE)
    return [*map(float, chebyshev.cheb2poly(series))]


def _for_magnitudes(smooth: Smooth) -> Function:
    """`smooth` must have a limit at infinity."""

    def unfolded(t: torch.Tensor) -> torch.Tensor:
        return smooth(_MIDDLE * (1 + t) / (1 - t))

    return lambda x: _polynomial(1 - 2 * _MIDDLE / (build.absolute(x) + _MIDDLE), _fit(unfolded))


_erfcx_part = _for_magnitudes(lambda x: torch.special.erfcx(x) * (1 + x))
_i0_part = _for_magnitudes(lambda x: torch.special.i0e(x) * (1 + x).sqrt())
_i1_part = _for_magnitudes(lambda x: torch.special.i1e(x) / x * (1 + x) ** 1.5)


def _erfcx(x: Tensor) -> Tensor:
    tail = _erfcx_part(x) / (1 + build.absolute(x))
    return build.select(build.less(x, 0), 2 * build.exp(x * x) - tail, tail)


def _erfc(x: Tensor) -> Tensor:
    tail = build.exp(-x * x) * _erfcx_part(x) / (1 + build.absolute(x))
    return build.select(build.less(x, 0), 2 - tail, tail)


def _i0e(x: Tensor) -> Tensor:
    return _i0_part(x) / build.sqrt(1 + build.absolute(x))


def _i1e(x: Tensor) -> Tensor:
    finite = build.minimum(build.absolute(x), 1e200)
    size = _i1_part(x) * (finite / (1 + finite)) / build.sqrt(1 + finite)
    return build.select(build.less(x, 0), -size, size)


def _quantile_part(t: torch.Tensor) -> torch.Tensor:
    depth = torch.exp(_LEAST_DEPTH + (t + 1) / 2 * (_GREATEST_DEPTH - _LEAST_DEPTH))
    tail = torch.exp(-depth)
    return torch.special.ndtri(tail) / ((tail - 0.5) * depth.sqrt())


def _quantile(offset: Tensor, tail: Tensor) -> Tensor:
    """Of the normal distribution, at `0.5 + offset`. The smaller side's chance is `tail`."""
    depth = -build.log(tail)
    t = (build.log(depth) - _LEAST_DEPTH) * (2 / (_GREATEST_DEPTH - _LEAST_DEPTH)) - 1
    return _polynomial(build.minimum(t, 1), _fit(_quantile_part)) * offset * build.sqrt(depth)


def _angle(x: Tensor) -> Tensor:
    """`pi * x`, less whole half turns, so that it is 0 at the poles."""
    return (x - build.round_even(x)) * math.pi


def _log_gamma(x: Tensor) -> Tensor:
    is_negative = build.less(x, 0)
    z = build.select(is_negative, 1 - x, x)
    far = z + _SHIFT
    terms = [b / ((2 * n + 1) * (2 * n + 2)) for n, b in enumerate(_BERNOULLI)]
    stirling = (far - 0.5) * build.log(far) - far + _polynomial(1 / (far * far), terms) / far
    steps = reduce(build.mul, (z + n for n in range(_SHIFT)))
    value = stirling + math.log(math.tau) / 2 - build.log(build.absolute(steps))
    mirrored = build.log(math.pi / build.absolute(build.sin(_angle(x)))) - value
    value = build.select(is_negative, mirrored, value)
    value = build.select(build.equal((x - 1) * (x - 2), 0), 0, value)
    return build.select(build.equal(build.absolute(x), math.inf), math.inf, value)


def _digamma(x: Tensor) -> Tensor:
    is_negative = build.less(x, 0)
    z = build.select(is_negative, 1 - x, x)
    far = z + _SHIFT
    terms = [0, *(b / (2 * n + 2) for n, b in enumerate(_BERNOULLI))]
    value = build.log(far) - 0.5 / far - _polynomial(1 / (far * far), terms)
    value = value - reduce(build.add, (1 / (z + n) for n in range(1, _SHIFT)), 1 / z)
    angle = _angle(x)
    mirrored = value - math.pi * build.cos(angle) / build.sin(angle)
    is_pole = all_of(is_negative, build.equal(angle, 0))
    return build.select(is_pole, math.nan, build.select(is_negative, mirrored, value))


def _register(functions: dict[str, Function]) -> None:
    def importer(call: Call, x: Tensor, function: Function) -> Tensor:
        require(call.dtype != FLOAT64, "it is not implemented to float64's precision")
        return function(build.cast(build.cast(x, call.dtype), FLOAT64))

    for name, function in functions.items():
        aten(name)(lambda call, x, f=function: importer(call, x, f))


_register(
    {
        "erfc": _erfc,
        "special_erfcx": _erfcx,
        "erfinv": lambda x: _quantile(x / 2, (1 - build.absolute(x)) / 2) * math.sqrt(0.5),
        "special_ndtri": lambda p: _quantile(p - 0.5, build.minimum(p, 1 - p)),
        "lgamma": _log_gamma,
        "digamma": _digamma,
        "special_i0e": _i0e,
        "special_i1e": _i1e,
        **dict.fromkeys(
            ["i0", "special_modified_bessel_i0"], lambda x: _i0e(x) * build.exp(build.absolute(x))
        ),
        **dict.fromkeys(
            ["special_i1", "special_modified_bessel_i1"],
            lambda x: _i1e(x) * build.exp(build.absolute(x)),
        ),
    }
)
