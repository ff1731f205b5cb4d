"""Builds the steps of one convolution by Winograd's algorithm, in float32 or in integers."""

from dataclasses import dataclass, replace
from functools import cached_property

from dlcomp.dialects.core import Sizes, Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import Pad, Slice, Transpose
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, into_new, pack, unpack
from dlcomp.dialects.dltensor.winograd import Overlap, WinogradInput, WinogradOutput
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import is_splat, unwidened
from dlcomp.passes.tensor.layouts import in_blocks
from dlcomp.passes.tensor.winograd_tiling import Cut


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
        if self.is_banded:
            return _banded_products(patches, weights, self.cuts, self.space)
        return _products(patches, weights, self.cuts)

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


def _contract(patches: Tensor, weights: Tensor, equation: str) -> Tensor:
    lhs, rhs = (x if x.dtype == FLOAT32 else into_new(Widen(x)) for x in (patches, weights))
    return into_new(Contract(lhs, rhs, equation))


def _products(patches: Tensor, weights: Tensor, cuts: list[Cut]) -> Tensor:
    patch, tiles, places, pieces = "abd"[: len(cuts)], "zyx"[-len(cuts) :], "", ""
    for cut, tile, piece in zip(cuts, tiles, "ijk"):
        places += tile
        if cut.pieces > 1:
            axis = len(f"{patch}Cn{places}") - 1
            patches = into_new(Overlap(patches, axis, cut.pieces, cut.dilation))
            places, pieces = places + piece, pieces + piece
    equation = f"{patch}Cn{places}c,{patch}F{pieces}Ccf->{patch}Fn{tiles}f"
    return _contract(patches, weights, equation)


def _banded_products(patches: Tensor, weights: Tensor, cuts: list[Cut], space: Sizes) -> Tensor:
    """The same, but so that one kernel takes a few tiles from transform to transform."""
    patch, tiles = "abd"[: len(cuts)], "zyx"[-len(cuts) :]
    usual, by_tile = f"{patch}Cn{tiles}c", f"n{tiles}{patch}Cc"
    shape = *patches.shape[: len(cuts) + 2], *map(Cut.tiles_for, cuts, space), patches.shape[-1]
    needed = into_new(Slice(patches, (0,) * len(shape), (1,) * len(shape), shape))
    rows = into_new(Transpose(needed, tuple(map(usual.index, by_tile))))
    equation = f"{by_tile},{patch}FCcf->n{tiles}{patch}Ff"
    products = _contract(into_new(IntermediateBuffer(rows)), weights, equation)
    buffered = into_new(IntermediateBuffer(products))
    return into_new(Transpose(buffered, tuple(map(by_tile.index, usual))))
