"""Takes GGUF's blocks apart into values and scales, with nothing rounded."""

from collections.abc import Callable

import numpy as np

from dlcomp.dialects.core import Array
from dlcomp.dialects.dlgraph.block_formats import BlockFormat, Quantized

_SUPER_BLOCK = 256
_Parts = tuple[Array, Array] | tuple[Array, Array, Array]


def _fields(data: Array, bits: int, run: int) -> Array:
    """Of each `run` bytes of a row: their lowest fields, then their next ones, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: Array = data.reshape(len(data), -1, 1, run) >> shifts & 2**bits - 1
    return fields.reshape(len(data), -1)


def _halves(data: Array) -> Array:
    return data.copy().view("<f2")


def _five_bits(data: Array) -> Array:
    return np.asarray(_fields(data[:, 4:], 4, 16) | _fields(data[:, :4], 1, 1) << 4)


def _less_minima(data: Array) -> Array:
    return np.asarray(_halves(data) * np.array([1, -1], np.float16))


def _with_six_bit_factors(blocks: Array, values: Array) -> _Parts:
    """Four factors of each kind are in the low bits of four bytes. Four more use the spare bits."""
    own, nibbles = (x.reshape(-1, 2, 4) for x in (blocks[:, 4:12], _fields(blocks[:, 12:16], 4, 4)))
    return (
        values,
        _less_minima(blocks[:, :4]),
        np.concatenate([own & 63, nibbles | own >> 6 << 4], 2),
    )


def _q3_k(b: Array) -> _Parts:
    factors = (_fields(b[:, 96:104], 4, 8) | _fields(b[:, 104:108], 2, 4) << 4).astype(np.int8) - 32
    return (
        _fields(b[:, 32:96], 2, 32) | _fields(b[:, :32], 1, 32) << 2,
        _halves(b[:, 108:]),
        factors,
    )


def _q5_k(b: Array) -> _Parts:
    return _with_six_bit_factors(b, _fields(b[:, 48:], 4, 32) | _fields(b[:, 16:48], 1, 32) << 4)


def _q6_k(b: Array) -> _Parts:
    values = _fields(b[:, :128], 4, 64) | _fields(b[:, 128:192], 2, 32) << 4
    return values, _halves(b[:, 208:]), b[:, 192:208]


TYPES: dict[str, tuple[BlockFormat, Callable[[Array], _Parts]]] = {
    "Q4_0": (BlockFormat(4, 8), lambda b: (_fields(b[:, 2:], 4, 16), _halves(b[:, :2]))),
    "Q4_1": (BlockFormat(4, 0, 32, 1), lambda b: (_fields(b[:, 4:], 4, 16), _halves(b[:, :4]))),
    "Q5_0": (BlockFormat(5, 16), lambda b: (_five_bits(b[:, 2:]), _halves(b[:, :2]))),
    "Q5_1": (BlockFormat(5, 0, 32, 1), lambda b: (_five_bits(b[:, 4:]), _halves(b[:, :4]))),
    "Q8_0": (BlockFormat(8, 128), lambda b: (b[:, 2:] ^ 128, _halves(b[:, :2]))),
    "Q2_K": (
        BlockFormat(2, 0, _SUPER_BLOCK, 1, 16),
        lambda b: (_fields(b[:, 16:80], 2, 32), _less_minima(b[:, 80:]), _fields(b[:, :16], 4, 16)),
    ),
    "Q3_K": (BlockFormat(3, 4, _SUPER_BLOCK, 0, 16), _q3_k),
    "Q4_K": (
        BlockFormat(4, 0, _SUPER_BLOCK, 1, 32),
        lambda b: _with_six_bit_factors(b, _fields(b[:, 16:], 4, 32)),
    ),
    "Q5_K": (BlockFormat(5, 0, _SUPER_BLOCK, 1, 32), _q5_k),
    "Q6_K": (BlockFormat(6, 32, _SUPER_BLOCK, 0, 16), _q6_k),
}
"""With what gives the values, the scales and any factors of rows that are one block each."""


def from_blocks(kind: str, data: Array, depth: int) -> Quantized:
    """`data` has the bytes of each row of a matrix."""
    format, take_apart = TYPES[kind]
    values, *scales = take_apart(data.reshape(len(data) * depth // format.block, -1))
    return Quantized.of(format, values.reshape(-1, depth), *scales)
