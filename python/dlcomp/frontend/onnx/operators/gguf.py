"""DequantizePacked: the block formats of GGUF files, except those that need a codebook."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT8, INT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.conversion import unpack_bits
from dlcomp.frontend.onnx.registry import Ints, importer

_NON_LINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_DOUBLED_FLOAT4 = np.arange(16, dtype=UINT8).view(ml_dtypes.float4_e2m1fn).astype(FLOAT32) * 2
_HALVED_POWERS = [2.0 ** (code - 128) for code in range(256)]
_HALVED_FLOAT8 = [
    0 if code == 0x7F else (code % 8 + 8 * (exponent > 0)) * 2.0 ** (max(exponent, 1) - 11)
    for code in range(256)
    for exponent in [code // 8 % 16]
]


@dataclass(frozen=True)
class Blocks:
    """Reads fields, by their offsets, from the rows of bytes in `data`."""

    data: Tensor

    def fields(self, start: int, count: int, bits: int = 8, run: int = 1) -> Tensor:
        """Of `count` bytes; see `unpack_bits`."""
        return unpack_bits(build.narrow(self.data, 1, start, count), bits, run)

    def signed(self, start: int, count: int) -> Tensor:
        return build.cast(self.fields(start, count), INT8)

    def number(self, start: int, size: int = 2) -> Tensor:
        """A little-endian float."""
        parts = [build.shift_left(self.fields(start + i, 1), 8 * i) for i in range(size)]
        word = build.cast(arrays.total(parts), np.dtype(f"i{size}"))
        return build.cast(build.bitcast(word, np.dtype(f"f{size}")), FLOAT32)


def _times(scales: Tensor, values: Tensor) -> Tensor:
    """Each scale applies to an equal part of its row."""
    groups = build.reshape(values, [*scales.shape, values.shape[1] // scales.shape[1]])
    return build.reshape(build.unsqueeze(scales, [2]) * build.cast(groups, FLOAT32), values.shape)


def _look_up(table: object, quantized: Tensor) -> Tensor:
    return arrays.take(build.constant(table, FLOAT32), quantized)


def _five_bits(b: Blocks, start: int) -> Tensor:
    return b.fields(start + 4, 16, 4, 16) + 16 * b.fields(start, 4, 1)


def _affine(b: Blocks, start: int, scales: Tensor, minima: Tensor, values: Tensor) -> Tensor:
    """`start` is that of the two floats that scale `scales` and `minima`."""
    offsets = _times(_times(b.number(start + 2), minima), build.full(values.shape, 1, INT32))
    return _times(_times(b.number(start), scales), values) - offsets


def _q2_k(b: Blocks) -> Tensor:
    scales, minima = arrays.split(b.fields(0, 16, 4, 16), 1, [16, 16])
    return _affine(b, 80, scales, minima, b.fields(16, 64, 2, 32))


def _q3_k(b: Blocks) -> Tensor:
    scales = b.fields(96, 8, 4, 8) + 16 * b.fields(104, 4, 2, 4) - 32
    values = b.fields(32, 64, 2, 32) + 4 * b.fields(0, 32, 1, 32) - 4
    return _times(_times(b.number(108), scales), values)


def _with_six_bit_scales(b: Blocks, values: Tensor) -> Tensor:
    """Four scales or minima are in the low bits of four bytes; four more use their spare bits."""
    scales, minima = (
        build.concat([build.bitwise_and(own, 63), nibbles + 16 * build.shift_right(own, 6)], 1)
        for own, nibbles in zip(
            arrays.split(b.fields(4, 8), 1, [4, 4]), arrays.split(b.fields(12, 4, 4, 4), 1, [4, 4])
        )
    )
    return _affine(b, 0, scales, minima, values)


def _q6_k(b: Blocks) -> Tensor:
    values = b.fields(0, 128, 4, 64) + 16 * b.fields(128, 64, 2, 32) - 32
    return _times(_times(b.number(208), b.signed(192, 16)), values)


def _iq4_xs(b: Blocks) -> Tensor:
    scales = b.fields(4, 4, 4) + 16 * b.fields(2, 2, 2) - 32
    return _times(_times(b.number(0), scales), _look_up(_NON_LINEAR, b.fields(8, 128, 4, 16)))


def _tq1_0(b: Blocks) -> Tensor:
    """Each byte is a fraction, whose digits in base 3 are the values."""
    digits = [
        build.shift_right(3 * build.bitwise_and(b.fields(start, count) * 3**place, 255), 8)
        for start, count, places in ((0, 32, 5), (32, 16, 5), (48, 4, 4))
        for place in range(places)
    ]
    return _times(b.number(52), build.concat(digits, 1) - 1)


def _float4(scales: Tensor, quantized: Tensor) -> Tensor:
    return _times(scales, _look_up(_DOUBLED_FLOAT4, quantized))


FORMATS: dict[str, tuple[int, Callable[[Blocks], Tensor]]] = {
    "q1_0": (18, lambda b: _times(b.number(0), 2 * b.fields(2, 16, 1) - 1)),
    "q2_0": (18, lambda b: _times(b.number(0), b.fields(2, 16, 2) - 1)),
    "q4_0": (18, lambda b: _times(b.number(0), b.fields(2, 16, 4, 16) - 8)),
    "q4_1": (20, lambda b: _times(b.number(0), b.fields(4, 16, 4, 16)) + b.number(2)),
    "q5_0": (22, lambda b: _times(b.number(0), _five_bits(b, 2) - 16)),
    "q5_1": (24, lambda b: _times(b.number(0), _five_bits(b, 4)) + b.number(2)),
    "q8_0": (34, lambda b: _times(b.number(0), b.signed(2, 32))),
    "q8_1": (36, lambda b: _times(b.number(0), b.signed(4, 32))),
    "q2_k": (84, _q2_k),
    "q3_k": (110, _q3_k),
    "q4_k": (144, lambda b: _with_six_bit_scales(b, b.fields(16, 128, 4, 32))),
    "q5_k": (
        176,
        lambda b: _with_six_bit_scales(b, b.fields(48, 128, 4, 32) + 16 * b.fields(16, 32, 1, 32)),
    ),
    "q6_k": (210, _q6_k),
    "q8_k": (292, lambda b: _times(b.number(0, 4), b.signed(4, 256))),
    "iq4_nl": (18, lambda b: _times(b.number(0), _look_up(_NON_LINEAR, b.fields(2, 16, 4, 16)))),
    "iq4_xs": (136, _iq4_xs),
    "tq1_0": (54, _tq1_0),
    "tq2_0": (66, lambda b: _times(b.number(64), b.fields(0, 64, 2, 32) - 1)),
    "mxfp4": (
        17,
        lambda b: _float4(_look_up(_HALVED_POWERS, b.fields(0, 1)), b.fields(1, 16, 4, 16)),
    ),
    "nvfp4": (
        36,
        lambda b: _float4(_look_up(_HALVED_FLOAT8, b.fields(0, 4)), b.fields(4, 32, 4, 8)),
    ),
}
"""The bytes of a block, and its values."""


@importer("DequantizePacked", since=29)
def dequantize_packed(
    x: Tensor, *, format: str, shape: Ints, output_dtype: DType = FLOAT32
) -> Tensor:
    family, _, name = format.partition(":")
    if family != "gguf" or name not in FORMATS:
        hint = "the supported ones are gguf: and one of " + ", ".join(FORMATS)
        raise DlcompError(f"the format '{format}' is not supported", hint)
    if dtypes.kind(output_dtype) != "float":
        raise DlcompError(f"output_dtype must be a float type, but is {output_dtype}")
    size, decode = FORMATS[name]
    count = arrays.exact_quotient(arrays.shape_of(x, "x", 1)[0], size, "the bytes of x")
    values = decode(Blocks(build.reshape(x, [count, size])))
    message = "the last axis, of size {}, must hold whole blocks of {}"
    build.check(sizes.equal(shape[-1] % values.shape[1], 0), message, shape[-1], values.shape[1])
    return build.cast(build.reshape(values, shape), output_dtype)
