"""Complex tensors, as their two real parts, and the operators on them.

Outside a graph, such a tensor has one more axis, of size 2.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.fourier import fourier
from dlcomp.frontend.torch.aten.control_flow import assert_metadata
from dlcomp.frontend.torch.aten.pointwise import hypotenuse
from dlcomp.frontend.torch.aten.registry import IMPORTERS, Call


@dataclass(frozen=True)
class Complex:
    real: Tensor
    imaginary: Tensor

    @classmethod
    def of_pairs(cls, pairs: Tensor) -> Self:
        return cls(*(arrays.entry(pairs, pairs.rank - 1, part) for part in range(2)))

    def pairs(self) -> Tensor:
        return arrays.stack([self.real, self.imaginary], self.real.rank)

    def mapped(self, function: Callable[[Tensor], Tensor]) -> "Complex":
        return Complex(function(self.real), function(self.imaginary))


def _part(value: Any, name: str) -> Any:
    match value:
        case list():
            return [_part(each, name) for each in value]
        case Complex():
            return getattr(value, name)
        case complex():
            return value.real if name == "real" else value.imag
        case Tensor() if name == "imaginary":
            return build.full(value.shape, 0, value.dtype)
    return value if name == "real" else 0


def _operand(call: Call, value: Any) -> Complex:
    return Complex(*(call.widened(_part(value, name)) for name in ("real", "imaginary")))


def _is_complex(value: Any) -> bool:
    return isinstance(value, Complex | complex)


def _by_parts(name: str, places: Sequence[int], call: Call, *arguments: Any) -> Any:
    """For an operator that is linear in the arguments at `places`. A real result drops a part."""
    require(call.dtype != dtypes.BOOL, "a complex number becomes a truth value")
    others = (x for place, x in enumerate(arguments) if place not in places)
    require(not any(map(_is_complex, others)), "a factor is complex")
    real, imaginary = (
        IMPORTERS[name](
            call, *(_part(x, part) if n in places else x for n, x in enumerate(arguments))
        )
        for part in ("real", "imaginary")
    )
    if not call.result.is_complex():
        return real
    if isinstance(real, list):
        return [*map(Complex, real, imaginary)]
    return Complex(real, imaginary)


def _product(times: Callable[[Tensor, Tensor], Tensor], call: Call, a: Any, b: Any) -> Complex:
    x, y = _operand(call, a), _operand(call, b)
    if not _is_complex(a):
        return y.mapped(partial(times, x.real))
    if not _is_complex(b):
        return x.mapped(lambda part: times(part, y.real))
    return Complex(
        times(x.real, y.real) - times(x.imaginary, y.imaginary),
        times(x.real, y.imaginary) + times(x.imaginary, y.real),
    )


def _quotient(call: Call, a: Any, b: Any) -> Complex:
    """The divisor is scaled first, since its square may be out of range."""
    x, y = _operand(call, a), _operand(call, b)
    if not _is_complex(b):
        return x.mapped(lambda part: part / y.real)
    scale = build.maximum(build.absolute(y.real), build.absolute(y.imaginary))
    is_zero = build.equal(scale, 0)
    c, d = build.select(is_zero, 1, y.real / scale), build.select(is_zero, 0, y.imaginary / scale)
    turned = _product(build.mul, call, x, Complex(c, -d))
    return turned.mapped(lambda part: part / (c * c + d * d) / scale)


def _direction(call: Call, x: Complex) -> Complex:
    length = hypotenuse(x.real, x.imaginary)
    return x.mapped(lambda part: build.select(build.equal(length, 0), 0, part / length))


def _polar(call: Call, length: Tensor, angle: Tensor) -> Complex:
    return Complex(length * build.cos(angle), length * build.sin(angle))


def _normalised(x: Tensor, lengths: Sequence[Size], kind: int) -> Tensor:
    """PyTorch numbers the ways: none, by the root of the count, and by the count."""
    count = build.scalar(sizes.product(lengths), x.dtype)
    return x / (count if kind == 2 else build.sqrt(count)) if kind else x


def _along_each(pairs: Tensor, axes: Sequence[int], inverse: bool) -> Tensor:
    for axis in axes:
        pairs = fourier(pairs, axis, pairs.shape[axis], inverse=inverse)
    return pairs


def _complex_to_complex(
    call: Call, x: Complex, axes: Sequence[int], kind: int, is_forward: bool
) -> Complex:
    pairs = _along_each(x.pairs(), axes, not is_forward)
    return Complex.of_pairs(_normalised(pairs, [pairs.shape[n] for n in axes], kind))


def _real_to_complex(
    call: Call, x: Tensor, axes: Sequence[int], kind: int, is_half: bool
) -> Complex:
    pairs = fourier(build.unsqueeze(x, [x.rank]), axes[-1], x.shape[axes[-1]], onesided=is_half)
    pairs = _along_each(pairs, axes[:-1], False)
    return Complex.of_pairs(_normalised(pairs, [x.shape[n] for n in axes], kind))


def _complex_to_real(call: Call, x: Complex, axes: Sequence[int], kind: int, last: Size) -> Tensor:
    pairs = _along_each(x.pairs(), axes[:-1], True)
    signal = fourier(pairs, axes[-1], last, inverse=True, onesided=True)
    return _normalised(signal, [signal.shape[n] for n in axes], kind)


FOURIER_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "_fft_c2c": _complex_to_complex,
    "_fft_r2c": _real_to_complex,
    "_fft_c2r": _complex_to_real,
}
_LINEAR = {
    (0,): """alias detach clone lift_fresh lift_fresh_copy view _unsafe_view squeeze squeeze.dim
        squeeze.dims unsqueeze expand permute slice.Tensor select.int split_with_sizes unfold
        diagonal flip cat repeat index.Tensor _unsafe_index.Tensor index_select gather neg
        sum sum.dim_IntList mean mean.dim cumsum scalar_tensor _to_copy
        prims.convert_element_type prims.broadcast_in_dim""",
    (1,): "full",
    (0, 1): """add.Tensor add.Scalar sub.Tensor sub.Scalar slice_scatter select_scatter
        copy full_like fill.Scalar fill.Tensor""",
    (0, 2): "constant_pad_nd index_put _unsafe_index_put",
    (1, 2): "where.self",
}
"""By the places of the arguments that are split into their parts."""

COMPLEX_IMPORTERS: dict[str, Callable[..., Any]] = {
    **{
        x: partial(_by_parts, x, places) for places, names in _LINEAR.items() for x in names.split()
    },
    **dict.fromkeys(["mul.Tensor", "mul.Scalar"], partial(_product, build.mul)),
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], partial(_product, build.matmul)),
    **dict.fromkeys(["div.Tensor", "div.Scalar"], _quotient),
    **dict.fromkeys(["_conj", "_conj_physical"], lambda _, x: Complex(x.real, -x.imaginary)),
    "reciprocal": lambda call, x: _quotient(call, 1, x),
    "view_as_complex": lambda _, pairs: Complex.of_pairs(pairs),
    "view_as_real": lambda _, x: x.pairs(),
    "complex": lambda call, *parts: Complex(*(build.broadcast(x, call.shape) for x in parts)),
    "polar": _polar,
    "exp": lambda call, x: _polar(call, build.exp(x.real), x.imaginary),
    "abs": lambda _, x: hypotenuse(x.real, x.imaginary),
    "angle": lambda _, x: build.atan2(x.imaginary, x.real),
    "sgn": _direction,
    "_assert_tensor_metadata": assert_metadata,
    **FOURIER_TRANSFORMS,
}
