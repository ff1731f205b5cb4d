"""Weights that are quantized in blocks, and how they are packed for any CPU.

A matrix has a row for each output. `PANEL` rows are interleaved, so that a vector holds four
adjacent weights of each of several rows, as a dot instruction wants them. For each block, a panel
has one record: the scales, the minima, the sub-blocks' factors of each, and then the values.

The values come in groups of `GROUP` for each row, which are eight steps of four. A group is split
into bit planes (6 bits are 4 and 2), and each byte of a plane holds that of consecutive steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dlcomp.dialects.core.dtypes import FLOAT32, Array

PANEL, GROUP, STEP = 32, 32, 4
STEPS = GROUP // STEP
LINE = PANEL * STEP
"""The bytes of one step of a panel, and of one bit of a group."""


class BlockFormat(NamedTuple):
    """A weight is `scale * (value - zero) + minimum`, for an unsigned value of `bits` bits."""

    bits: int
    zero: int
    block: int = GROUP
    """So many weights share a scale and a minimum."""
    has_minima: int = 0
    sub_block: int = 0
    """If not 0, each so many weights multiply those two by factors of their own, of int8."""
    scale_bytes: int = 2

    @property
    def is_valid(self) -> bool:
        sizes = self.block > 0 and self.block % GROUP == 0 and self.sub_block in (0, 16, GROUP)
        values = 1 <= self.bits <= 8 and 0 <= self.zero < 2**self.bits
        return sizes and values and self.has_minima in (0, 1) and self.scale_bytes in (2, 4)

    @property
    def planes(self) -> list[tuple[int, int]]:
        """The lowest bit and the width of each."""
        widths = [width for width in (8, 4, 2, 1) if self.bits & width]
        return [(sum(widths[:number]), width) for number, width in enumerate(widths)]

    @property
    def sub_blocks(self) -> int:
        return self.sub_block and self.block // self.sub_block

    @property
    def factors_start(self) -> int:
        return (1 + self.has_minima) * PANEL * self.scale_bytes

    @property
    def values_start(self) -> int:
        return self.factors_start + (1 + self.has_minima) * PANEL * self.sub_blocks

    @property
    def record_bytes(self) -> int:
        return self.values_start + self.block // GROUP * self.bits * LINE


@dataclass(frozen=True)
class Quantized:
    """A matrix, before it is packed."""

    format: BlockFormat
    values: Array
    """uint8, [rows, depth]."""
    scales: Array
    """[rows, blocks, 1], or with minima [rows, blocks, 2]."""
    factors: Array
    """int8, as `scales` with one more axis, of sub-blocks."""

    @classmethod
    def of(
        cls, format: BlockFormat, values: Array, scales: Array, factors: Array | None = None
    ) -> Self:
        scales = scales.reshape(len(values), -1, 1 + format.has_minima)
        factors = np.empty(0, np.int8) if factors is None else factors.astype(np.int8)
        factors = factors.reshape(*scales.shape, format.sub_blocks)
        return cls(format, values, scales.astype(f"f{format.scale_bytes}"), factors)

    @classmethod
    def stacked(cls, matrices: Sequence[Self]) -> Self:
        parts = zip(*((x.values, x.scales, x.factors) for x in matrices))
        return cls(matrices[0].format, *map(np.concatenate, parts))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(
            self, values=self.values[rows], scales=self.scales[rows], factors=self.factors[rows]
        )

    def dequantized(self) -> Array:
        terms = self.scales.astype(FLOAT32)[..., None]
        terms = terms * self.factors if self.format.sub_block else terms
        values = self.values.reshape(*terms.shape[:2], terms.shape[3], -1).astype(FLOAT32)
        weights = terms[:, :, 0, :, None] * (values - self.format.zero)
        if self.format.has_minima:
            weights += terms[:, :, 1, :, None]
        return np.asarray(weights.reshape(self.shape))

    def packed(self) -> Array:
        """uint8, [panels, blocks, record]. The rows must fill their panels."""
        panels, blocks = len(self.values) // PANEL, self.scales.shape[1]
        groups, lines = self.format.block // GROUP, list[Array]()
        words = np.ascontiguousarray(self.values).view(np.uint32)
        steps = words.reshape(panels, PANEL, blocks, groups, STEPS).transpose(4, 0, 2, 3, 1)
        for low, width in self.format.planes:
            plane = np.split(steps >> low & byte_mask(width), width)
            lines += (
                np.bitwise_or.reduce([x << n * width for n, x in enumerate(line)]) for line in plane
            )
        heads = (
            np.moveaxis(x.reshape(panels, PANEL, blocks, x[0, 0].size), 1, 3)
            for x in (self.scales, self.factors)
        )
        fields = (np.ascontiguousarray(x) for x in (*heads, np.stack(lines, 3)))
        return np.concatenate([x.reshape(panels, blocks, -1).view(np.uint8) for x in fields], 2)

    @classmethod
    def unpacked(cls, format: BlockFormat, packed: Array) -> Self:
        panels, blocks, _ = packed.shape
        fields = np.split(packed, [format.factors_start, format.values_start], 2)
        types = f"f{format.scale_bytes}", "i1", "u4"
        scales, factors, words = (
            np.moveaxis(x.copy().view(to).reshape(panels, blocks, -1, PANEL), 3, 1)
            for x, to in zip(fields, types)
        )
        lines = words.reshape(-1, format.bits)
        steps = np.zeros((len(lines), STEPS), np.uint32)
        for step in range(STEPS):
            for low, width in format.planes:
                line, shift = divmod(step * width, 8)
                steps[:, step] |= (lines[:, low + line] >> shift & byte_mask(width)) << low
        return cls.of(format, steps.view(np.uint8).reshape(panels * PANEL, -1), scales, factors)


def byte_mask(bits: int) -> int:
    """The lowest `bits` of each byte of a word."""
    return ((1 << bits) - 1) * 0x01010101
