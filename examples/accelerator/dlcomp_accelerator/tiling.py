"""Chooses tiles that fit the scratchpads, and says so in dlcomp's schedule steps."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dlcomp.extend import steps
from dlcomp_accelerator.machine import BLOCK, ENTRIES, PIPELINE_DEPTH, Pad, transfer

KEPT, SUMMED = "yxf", "rsc"
"""The loops: over rows, columns and blocks of features; over taps and blocks of channels."""
Extents = Mapping[str, int]


@dataclass(frozen=True)
class Layer:
    extents: Extents
    width: int
    """Of the input."""
    strides: Sequence[int]
    dilations: Sequence[int]

    def parts(self, tile: Extents) -> dict[Pad, list[int]]:
        """The shape of what a tile needs of each operand."""
        axes = zip("yx", "rs", self.strides, self.dilations)
        window = [(tile[a] - 1) * step + (tile[b] - 1) * gap + 1 for a, b, step, gap in axes]
        return {
            Pad.INPUTS: [*window, tile["c"]],
            Pad.WEIGHTS: [tile[loop] for loop in "frsc"],
            Pad.SUMS: [tile[loop] for loop in KEPT],
        }

    def fits(self, tile: Extents, threads: int) -> bool:
        return all(math.prod(x) * threads <= ENTRIES[pad] for pad, x in self.parts(tile).items())

    def cycles(self, tile: Extents, threads: int) -> int:
        """An estimate. While one virtual thread computes, the others load and store."""
        inputs, weights, store = (transfer(x, math.prod(y)) for x, y in self.parts(tile).items())
        load, compute = inputs + weights, math.prod(tile.values()) + PIPELINE_DEPTH
        tiles, turns = (
            math.prod(-(-self.extents[loop] // tile[loop]) for loop in loops)
            for loops in (KEPT, SUMMED)
        )
        turn = max(load + compute, threads * max(load, compute))
        stall = max(0, store - (threads - 1) * compute)
        return load + -(-tiles // threads) * (turns * turn + stall) + store


def _factors(extent: int) -> set[int]:
    """They cut it into nearly equal parts."""
    counts = (1, 3, 7, *(2**n for n in range(1, extent.bit_length() + 1)))
    return {-(-extent // count) for count in counts if extent <= count * ENTRIES[Pad.SUMS] // 2}


def schedule(layer: Layer, threads: int) -> list[steps.Step]:
    tile = dict.fromkeys(KEPT + "c", 1) | {loop: layer.extents[loop] for loop in "rs"}
    while not layer.fits(tile, threads):
        longer = max("rs", key=tile.get)
        tile[longer] = -(-tile[longer] // 2)
    choices = itertools.product(*(sorted(_factors(layer.extents[loop])) for loop in KEPT + "c"))
    tiles = (tile | dict(zip(KEPT + "c", choice)) for choice in choices)
    tile = min((x for x in tiles if layer.fits(x, threads)), key=lambda x: layer.cycles(x, threads))
    return [
        *(steps.Split(loop, factor, f"{loop}_1") for loop, factor in tile.items()),
        steps.Reorder((*KEPT, *(f"{loop}_1" for loop in KEPT))),
        steps.Reorder((*SUMMED, *(f"{loop}_1" for loop in SUMMED))),
        steps.Tensorize(("y_1", "x_1"), "f_1", BLOCK),
        *(steps.Unroll(f"{loop}_1") for loop in SUMMED),
        steps.Parallel(tuple(KEPT)),
    ]
