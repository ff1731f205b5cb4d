"""Slice propagation: computes only the rows that are read, such as a classifier's one token.

Going up from each slice, a tensor is narrowed if all of its users read within one region of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, current_context, functions, view, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.blocks import BlockMatmul
from dlcomp.dialects.dlgraph.composites import AlongAxis
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.movement import Pad, Reshape, Slice, Transpose, matching_axes, retype
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.dialects.symbolic.shape_analysis import is_too_long
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.registry import register_pass


@dataclass(frozen=True)
class _Region:
    axis: int
    start: Size
    count: Size
    step: Size = 1
    """Other than 1 for one token of each sequence, where those lie end to end."""

    @property
    def end(self) -> Size:
        return self.start + self.count

    def is_small_in(self, tensor: Tensor) -> bool:
        """Whether it may be half of the axis, or less."""
        return not sizes.at_most(tensor.shape[self.axis], 2 * sizes.bounds(self.count)[1] - 1)

    def along(self, axis: int | None) -> "_Region | None":
        return None if axis is None else replace(self, axis=axis)


@dataclass(frozen=True)
class _Narrowing:
    op: Op
    result: _Region
    inputs: Sequence[_Region | None]
    """None for one that is read whole."""


_Narrowed = dict[Tensor, tuple[Tensor, _Region]]
"""For a tensor, the part of it that is computed."""


@register_pass("compute-only-what-is-read")
def compute_only_what_is_read(root: ir.Operation) -> None:
    """Moves a slice up through the matmuls and convolutions whose other rows nothing reads."""
    for host in functions.hosts(root):
        owners = [host, *walk.nested(host, "scf.if", "scf.while")]
        if sum(_narrow_block(block) for owner in owners for block in walk.blocks(owner)):
            current_context().analysis.clear()
            remove_dead_code(host)


def _narrow_block(block: ir.Block) -> bool:
    """From each matmul down. Above the first, a slice is only a view, and costs nothing."""
    ops = [op for x in walk.operations(block) if (op := view(x)) and op.out is None]
    possible = _narrowings(ops)
    waiting: dict[Tensor, _Narrowing] = {}
    narrowed: _Narrowed = {}
    for op in ops:
        follows = any(x in waiting or x in narrowed for x in op.inputs)
        if isinstance(op, Slice) and follows and (region := _taken(op)):
            # Not where the ops stand: a check between may be all that keeps the slice inside.
            with ir.InsertionPoint(op.operation):
                for needed in _waiting_above(op.input, waiting):
                    done = waiting.pop(needed)
                    narrowed[needed] = _narrowed(done, narrowed), done.result
                with op.operation.location:
                    same = retype(_part(op.input, region, narrowed), op.result.value.type)
            op.result.value.replace_all_uses_with(same.value)
        elif (follows or isinstance(op, Contract | BlockMatmul | Conv)) and (
            op.operation.results and (narrowing := possible.get(op.operation.result))
        ):
            waiting[op.result] = narrowing
    return bool(narrowed)


def _waiting_above(last: Tensor, waiting: dict[Tensor, _Narrowing]) -> list[Tensor]:
    """With `last`, in the order of the block."""
    needed = {last}
    for tensor, narrowing in reversed(waiting.items()):
        if tensor in needed:
            needed.update(narrowing.op.inputs)
    return [tensor for tensor in waiting if tensor in needed]


def _narrowings(ops: list[Op]) -> dict[ir.Value, _Narrowing]:
    found: dict[ir.Value, _Narrowing] = {}
    asked: dict[ir.Value, list[_Region | None]] = {}
    for op in reversed(ops):
        wanted: Sequence[_Region | None] = [_taken(op)] if isinstance(op, Slice) else []
        requests = asked.pop(op.operation.result, []) if op.operation.results else []
        is_all = requests and len(requests) == len(list(op.operation.result.uses))
        region = _hull(requests, op.result) if is_all else None
        if region and (sources := _source_regions(op, region)):
            found[op.operation.result] = _Narrowing(op, region, wanted := sources)
        for tensor, request in zip(op.inputs, wanted, strict=False):
            asked.setdefault(tensor.value, []).append(request)
    return found


def _hull(requests: list[_Region | None], tensor: Tensor) -> _Region | None:
    regions = [x for x in requests if x]
    if len(regions) < len(requests):
        return None
    if len(set(regions)) == 1:
        return regions[0]
    if {(x.axis, x.step) for x in regions} != {(regions[0].axis, 1)}:
        return None
    start = reduce(sizes.minimum, (x.start for x in regions))
    hull = _Region(regions[0].axis, start, reduce(sizes.maximum, (x.end for x in regions)) - start)
    # It is computed for the first slice, before the checks of the others.
    size = tensor.shape[hull.axis]
    is_inside = sizes.at_most(0, start) and sizes.at_most(hull.end, size)
    is_early = sizes.symbols(start) | sizes.symbols(hull.end) <= sizes.symbols(size)
    return hull if is_inside and is_early and hull.is_small_in(tensor) else None


def _taken(op: Slice) -> _Region | None:
    axes = zip(op.starts, op.steps, op.shape, op.input.shape, strict=True)
    cut = [axis for axis, (*part, size) in enumerate(axes) if part != [0, 1, size]]
    if len(cut) != 1 or op.steps[cut[0]] != 1:
        return None
    region = _Region(cut[0], op.starts[cut[0]], op.shape[cut[0]])
    return region if region.is_small_in(op.input) else None


def _source_regions(op: Op, region: _Region) -> Sequence[_Region | None]:
    """For each input, what `region` of the result is computed from. Empty if that is unknown."""
    axis = region.axis
    match op:
        case Elementwise():
            return [region] * len(op.inputs)
        case AlongAxis() if op.axis != axis:
            return [region]
        case Transpose():
            return [region.along(op.perm[axis])]
        case Reshape() if source := _before_reshape(op, region):
            return [source]
        case BlockMatmul() if axis == 0:
            return [region, None]
        case Contract():
            *operands, result = op.labels()
            if all(x.count(label := result[axis]) <= 1 for x in operands):
                return [region.along(x.index(label) if label in x else None) for x in operands]
        case Conv() if axis >= 2 and region.step == 1 and (field := _receptive_field(op, region)):
            return [field, None]
        case Pad() if inside := _inside_padding(op, region):
            return [inside, None]
    return []


def _before_reshape(op: Reshape, region: _Region) -> _Region | None:
    old, new = op.input.shape, op.shape
    match next((x for x in matching_axes(old, new) if x[1][-1:] == [region.axis]), None):
        case [source], [_]:
            return region.along(source)
        case [source], [outer, inner] if region.count == 1:
            return _Region(source, region.start, new[outer], new[inner])
        case [outer, inner], [_] if (region.count, region.step) == (old[outer], old[inner]):
            return _Region(inner, region.start, 1)
    return None


def _receptive_field(op: Conv, region: _Region) -> _Region | None:
    stride, gap = op.strides[region.axis - 2], op.dilations[region.axis - 2]
    count = (region.count - 1) * stride + (op.weights.shape[region.axis] - 1) * gap + 1
    # The field of no outputs may begin past the input's end, if windows leave gaps between them.
    is_inside = sizes.at_most(1, region.count) or (region.start == 0 and sizes.at_most(0, count))
    return _Region(region.axis, region.start * stride, count) if is_inside else None


def _inside_padding(op: Pad, region: _Region) -> _Region | None:
    axis, size = region.axis, op.input.shape[region.axis]
    if op.low[axis] == op.high[axis] == op.interior[axis] == 0:
        return region
    if op.interior[axis] or region.step != 1 or not sizes.at_most(0, op.low[axis]):
        return None
    ends = region.start - op.low[axis], region.end - op.low[axis]
    first, end = (sizes.maximum(sizes.minimum(n, size), 0) for n in ends)
    is_useful = not is_too_long(end - first) and not sizes.at_most(size, end - first)
    return _Region(axis, first, end - first) if is_useful else None


def _part(tensor: Tensor, region: _Region, narrowed: _Narrowed) -> Tensor:
    if tensor not in narrowed:
        return build.narrow(tensor, region.axis, region.start, region.count, region.step)
    computed, held = narrowed[tensor]
    return build.narrow(computed, region.axis, region.start - held.start, region.count)


def _narrowed(narrowing: _Narrowing, narrowed: _Narrowed) -> Tensor:
    op, region, sources = narrowing.op, narrowing.result, iter(narrowing.inputs)

    def operand(x: Tensor) -> Tensor:
        source = next(sources)
        return x if source is None else _part(x, source, narrowed)

    def with_entry(entries: Sequence[Size], entry: Size) -> tuple[Size, ...]:
        return (*entries[: region.axis], entry, *entries[region.axis + 1 :])

    with op.operation.location:
        smaller = op.mapped(operand)
        if isinstance(smaller, Reshape):
            smaller.shape = with_entry(smaller.shape, region.count)
        elif isinstance(smaller, Pad):
            room = region.count - smaller.input.shape[region.axis]
            low = sizes.minimum(
                sizes.maximum(smaller.low[region.axis] - region.start, 0), region.count
            )
            smaller.low = with_entry(smaller.low, low)
            smaller.high = with_entry(smaller.high, room - low)
        return smaller.build()
