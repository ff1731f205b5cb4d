"""Turns a convolution into Winograd's transforms around a batch of matmuls.

    is_direct = winograd_guard(magnitudes(x))
    products = tile_windows(x) @ w if is_direct else winograd_input(x) @ transformed(w)
    y = winograd_output(products, is_direct)

Both paths end in the output transform, so they share its buffer and its fused epilogue.

The patches and products of a large image would pass through memory. So in the *banded* form they
are intermediate buffers, and each path is one kernel:

    y = tile_windows(x) @ w if is_direct else winograd_output(winograd_input(x) @ transformed(w))

Integers need no guard, since their result is exact.
"""

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import BFLOAT16, FLOAT32, INT16, INT32
from dlcomp.dialects.core.fields import Ints
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.elementwise import Abs, Bitcast, Mul, ShiftRight
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape, static
from dlcomp.dialects.dlgraph.reductions import Conv, Reduce
from dlcomp.dialects.dltensor.ops import Empty, Insert, into_new
from dlcomp.dialects.dltensor.winograd_guard import TileWindows, WinogradGuard
from dlcomp.passes.infra.matching import unwidened
from dlcomp.passes.infra.numerics import Liberty, Numerics
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.winograd_filters import ConstantFilters, VariableFilters
from dlcomp.passes.tensor.winograd_integers import divisor_of, filters_of, has_slow_dot
from dlcomp.passes.tensor.winograd_steps import Steps
from dlcomp.passes.tensor.winograd_tiling import Cut, best_cuts, has_constant_filters, should_band
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.tiles import channel_block

exact, guarded = Patterns("dltensor"), Patterns("dltensor", needs=Liberty.GUARDED)


@register_pass("use-winograd")
def use_winograd(root: ir.Operation, *, target: str = "host", precision: str = "f32") -> None:
    """Uses Winograd's algorithm for the convolutions that it is estimated to speed up."""
    found = find_target(target)
    exact.apply(root, found)
    guarded.apply(root, found, precision == "bf16" and found.microkernel_for(BFLOAT16) is not None)


def _magnitudes(steps: Steps, gains: Tensor) -> Tensor:
    """For each position of a blocked input, the bits of its greatest value, weighted by channel.

    Each group counts as an image, since its outputs know nothing of the others' values.
    """
    x = steps.whole_tiles
    per_channel = into_new(Reshape(gains, (x.shape[1], *[1] * (x.rank - 3), x.shape[-1])))
    terms = into_new(Mul(x, into_new(Broadcast(per_channel, x.shape))))
    bits = into_new(Bitcast(into_new(Abs(terms)), INT32))
    if (groups := steps.op.groups) > 1:
        bits = into_new(Reshape(bits, (x.shape[0] * groups, x.shape[1] // groups, *x.shape[2:])))
    return into_new(Reduce(bits, "max", (1, x.rank - 1)))


def _direct(steps: Steps, op: TileWindows, weights: Tensor) -> Tensor:
    """The outputs of each tile, with the axes that `products` gives. Tiles of one are an image."""
    windows, rank = into_new(op), len(op.tiles)
    rows, tiles, taps = "abd"[:rank], "zyx"[-rank:], "ijk"[:rank]
    result = f"nF{tiles}f" if max(op.tiles) == 1 else f"{rows}Fn{tiles}f"
    return steps.contract(windows, weights, f"{rows}Cn{tiles}{taps}c,FC{taps}cf->{result}")


def _steps(op: Conv, target: Target, has_bfloat16: bool = False) -> Steps | None:
    if not all(isinstance(size, int) and size for size in (op.input.shape[1], *op.weights.shape)):
        return None
    features, channels = static(op.weights.shape[:2])
    counts = channels, features // op.groups
    if min(counts) < 2 or not (cuts := best_cuts(op, target, has_bfloat16)):
        return None
    lanes = (target.lanes(x.dtype) for x in (op.input, op.result))
    in_block, out_block = map(channel_block, counts, lanes)
    return Steps(op, cuts, in_block, out_block, should_band(op, cuts, target))


@exact.pattern
def winograd_in_integers(op: Conv, target: Target) -> Tensor | None:
    """The sums wrap, and yet dividing them by an odd number is multiplying by its inverse."""
    is_fit = has_constant_filters(op) and has_slow_dot(op, target)
    if not (is_fit and (steps := _steps(op, target))):
        return None
    weights = ConstantFilters(filters_of(op).astype(INT16), *steps.blocking).transformed()
    multiples = steps.result(steps.outputs(steps.products(weights)))
    odd, shift = divisor_of(steps.cuts)

    def by(kind: type[Mul | ShiftRight], x: Tensor, number: int) -> Tensor:
        constant = build.constant(np.uint32(number).view(INT32))
        return into_new(kind(x, into_new(Broadcast(constant, x.shape))))

    return by(ShiftRight, by(Mul, multiples, pow(odd, -1, 2**32)), shift)


def _filters(steps: Steps, has_bfloat16: bool) -> ConstantFilters | VariableFilters | None:
    if not has_constant_filters(steps.op):
        # Their transform is a contraction, which would be rounded to bfloat16.
        return None if has_bfloat16 else VariableFilters(steps.op.weights, *steps.blocking)
    filters = ConstantFilters(filters_of(steps.op), *steps.blocking, steps.op.groups)
    return filters if np.isfinite(filters.patches).all() else None


@guarded.pattern
def winograd(op: Conv, target: Target, has_bfloat16: bool) -> Tensor | None:
    is_float = unwidened(op.input).dtype == unwidened(op.weights).dtype == FLOAT32
    if not (is_float and (steps := _steps(op, target, has_bfloat16))):
        return None
    if (filters := _filters(steps, has_bfloat16)) is None:
        return None
    whole_tiles, cuts = steps.whole_tiles, steps.cuts
    tiled = static(op.weights.shape[2:]), op.strides, op.dilations, steps.space

    def products_of_patches() -> Tensor:
        return steps.products(filters.transformed())

    def guard() -> Tensor:
        magnitudes = _magnitudes(steps, filters.gains())
        pieces = tuple(x.pieces for x in cuts)
        return into_new(WinogradGuard(magnitudes, steps.tiles, *tiled, pieces))

    def direct(tiles: Ints) -> Tensor:
        return _direct(steps, TileWindows(whole_tiles, tiles, *tiled), filters.direct())

    if Numerics.of(op.operation).allows(Liberty.REGROUPING):
        result = steps.outputs(products_of_patches())
    elif steps.is_banded:
        (result,) = control.cond(
            build.item(guard()),
            lambda: [direct((1,) * len(cuts))],
            lambda: [steps.outputs(products_of_patches())],
        )
    else:
        is_direct = guard()
        # Spelled as the products' sizes are, so that their kernel sees one run of rows.
        counts = map(Cut.tiles_in, cuts, whole_tiles.shape[2:-1])
        rest = op.weights.shape[0] // steps.out_block, op.result.shape[0], *counts, steps.out_block
        shared = Empty((*(x.patch for x in cuts), *rest), FLOAT32).build()

        def stored(part: Tensor) -> list[Tensor]:
            return [Insert(part, shared, (0,) * shared.rank).build()]

        (products,) = control.cond(
            build.item(is_direct),
            lambda: stored(direct(steps.tiles)),
            lambda: stored(products_of_patches()),
        )
        result = steps.outputs(products, is_direct)
    return steps.result(result)
