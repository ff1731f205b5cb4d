"""Builds the steps of one convolution by Winograd's algorithm, in float32 or in integers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from dlcomp.dialects.core import Sizes, Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import Pad, Reshape, Slice, Transpose
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, into_new, pack, unpack
from dlcomp.dialects.dltensor.winograd import Overlap, WinogradInput, WinogradOutput
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import is_splat, unwidened
from dlcomp.passes.tensor.channel_blocks import in_blocks
from dlcomp.passes.tensor.winograd_tiling import Cut

_Keeping = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Steps:
    op: Conv
    cuts: list[Cut]
    in_block: int
    out_block: int
    is_banded: bool

    @property
    def space(self) -> Sizes:
        return self.op.result.shape[2:]

    @property
    def tiles(self) -> Ints:
        return tuple(x.tile for x in self.cuts)

    @property
    def blocking(self) -> tuple[list[Cut], int, int]:
        return self.cuts, self.in_block, self.out_block

    @property
    def _geometry(self) -> tuple[Ints, Ints, Ints, Ints]:
        return self.tiles, tuple(x.taps for x in self.cuts), self.op.strides, self.op.dilations

    @cached_property
    def whole_tiles(self) -> Tensor:
        """The input, in blocks."""
        data = unwidened(self.op.input)
        extra = [
            x.tiles_for(outputs) * x.tile * x.stride
            + (x.pieces * x.taps - x.stride) * x.dilation
            - size
            for x, outputs, size in zip(self.cuts, self.space, data.shape[2:])
        ]
        return pack(_extended(data, extra), in_blocks(data.rank, self.in_block))

    def products(self, weights: Tensor) -> Tensor:
        patches = into_new(WinogradInput(self.whole_tiles, *self._geometry))
        return (self._banded_products if self.is_banded else self._products)(patches, weights)

    def contract(
        self, data: Tensor, weights: Tensor, equation: str, kept: _Keeping = lambda x: x
    ) -> Tensor:
        """`equation` is that of one group, with blocks of channels C and of features F.

        The data and the sums pass through `kept` as the contraction sees them.
        """
        groups, (left, right, result) = self.op.groups, re.split(",|->", equation)
        if groups > 1:
            data, weights = (
                _reshaped(x, axis, 1, groups, x.shape[axis] // groups)
                for x, axis in ((data, left.index("C")), (weights, right.index("F")))
            )
            equation = left.replace("C", "GC") + equation[len(left) :].replace("F", "GF")
        lhs, rhs = (x if x.dtype == FLOAT32 else into_new(Widen(x)) for x in (kept(data), weights))
        sums, axis = kept(into_new(Contract(lhs, rhs, equation))), result.index("F")
        return sums if groups == 1 else _reshaped(sums, axis, 2, groups * sums.shape[axis + 1])

    def _products(self, patches: Tensor, weights: Tensor) -> Tensor:
        patch, tiles, places, pieces = "abd"[: len(self.cuts)], "zyx"[-len(self.cuts) :], "", ""
        for cut, tile, piece in zip(self.cuts, tiles, "ijk"):
            places += tile
            if cut.pieces > 1:
                axis = len(f"{patch}Cn{places}") - 1
                patches = into_new(Overlap(patches, axis, cut.pieces, cut.dilation))
                places, pieces = places + piece, pieces + piece
        equation = f"{patch}Cn{places}c,{patch}F{pieces}Ccf->{patch}Fn{tiles}f"
        return self.contract(patches, weights, equation)

    def _banded_products(self, patches: Tensor, weights: Tensor) -> Tensor:
        """The same, but so that one kernel takes a few tiles from transform to transform."""
        cuts = self.cuts
        patch, tiles = "abd"[: len(cuts)], "zyx"[-len(cuts) :]
        usual, by_tile = f"{patch}Cn{tiles}c", f"n{tiles}{patch}Cc"
        counts = map(Cut.tiles_for, cuts, self.space)
        shape = *patches.shape[: len(cuts) + 2], *counts, patches.shape[-1]
        needed = into_new(Slice(patches, (0,) * len(shape), (1,) * len(shape), shape))
        rows = into_new(Transpose(needed, tuple(map(usual.index, by_tile))))
        equation = f"{by_tile},{patch}FCcf->n{tiles}{patch}Ff"
        products = self.contract(rows, weights, equation, lambda x: into_new(IntermediateBuffer(x)))
        return into_new(Transpose(products, tuple(map(by_tile.index, usual))))

    def outputs(self, products: Tensor, is_direct: Tensor | None = None) -> Tensor:
        flag = is_direct or build.constant(False)
        return into_new(WinogradOutput(products, flag, *self._geometry, self.space))

    def result(self, outputs: Tensor) -> Tensor:
        wanted = self.op.result
        return unpack(outputs, in_blocks(wanted.rank, self.out_block), wanted.shape)


def _extended(x: Tensor, extra: list[Size]) -> Tensor:
    """With more padding after each spatial axis. Of floats it is 0, which spoils no output."""
    high = (0, 0, *(sizes.maximum(n, 0) for n in extra))
    pad = producer(x, Pad)
    is_plain = pad and (x.dtype != FLOAT32 or is_splat(pad.value, 0)) and not any(pad.interior)
    if pad and is_plain and all(sizes.at_most(0, amount) for amount in pad.high):
        return into_new(replace(pad, high=tuple(a + b for a, b in zip(pad.high, high))))
    zeros = (0,) * x.rank
    return x if high == zeros else into_new(Pad(x, build.constant(0, x.dtype), zeros, high, zeros))


def _reshaped(x: Tensor, axis: int, count: int, *new: Size) -> Tensor:
    """With `new` in place of `count` axes."""
    return into_new(Reshape(x, (*x.shape[:axis], *new, *x.shape[axis + count :])))
