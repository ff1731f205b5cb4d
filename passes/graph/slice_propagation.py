"""Slice propagation: computes only the rows that are read, such as a classifier's one token.

Going up from each slice, a tensor is narrowed if all of its users read the same region of it.
"""

from dataclasses import dataclass, replace

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, current_context, functions, view, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.blocks import BlockMatmul
from dlcomp.dialects.dlgraph.composites import AlongAxis
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.movement import Reshape, Slice, Transpose, matching_axes, retype
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.registry import register_pass


@dataclass(frozen=True)
class _Region:
    axis: int
    start: Size
    count: int

    def of(self, tensor: Tensor) -> Tensor:
        return build.narrow(tensor, self.axis, self.start, self.count)


@register_pass("compute-only-what-is-read")
def compute_only_what_is_read(root: ir.Operation) -> None:
    """Moves a slice up through the matmuls whose other rows nothing reads."""
    for host in functions.hosts(root):
        ops = [op for x in walk.operations(walk.body(host)) if (op := view(x)) and op.out is None]
        if _rebuild(ops, _needed_regions(ops)):
            current_context().analysis.clear()
            remove_dead_code(host)


def _taken(op: Slice) -> _Region | None:
    """If it takes at most half of one axis, from a place that is known before the input is."""
    axes = zip(op.starts, op.steps, op.shape, op.input.shape, strict=True)
    cut = [axis for axis, (*part, size) in enumerate(axes) if part != [0, 1, size]]
    if len(cut) != 1 or op.steps[cut[0]] != 1:
        return None
    start, count, size = op.starts[cut[0]], op.shape[cut[0]], op.input.shape[cut[0]]
    if not isinstance(count, int) or sizes.at_most(size, 2 * count - 1):
        return None
    is_early = sizes.symbols(start) <= sizes.symbols(size)
    return _Region(cut[0], start, count) if is_early else None


def _source_axes(op: Op, axis: int) -> list[int | None] | None:
    """For each input, the axis that `axis` of the result runs along, if it has one."""
    match op:
        case Elementwise():
            return [axis] * len(op.inputs)
        case AlongAxis() if op.axis != axis:
            return [axis]
        case Transpose():
            return [op.perm[axis]]
        case Reshape():
            groups = matching_axes(op.input.shape, op.shape)
            return [old[0] for old, new in groups if new == [axis] and len(old) == 1] or None
        case BlockMatmul() if axis == 0:
            return [0, None]
        case Contract():
            *operands, result = op.labels()
            if all(labels.count(result[axis]) <= 1 for labels in operands):
                return [x.index(result[axis]) if result[axis] in x else None for x in operands]
    return None


def _needed_regions(ops: list[Op]) -> dict[ir.Value, _Region]:
    found: dict[ir.Value, _Region] = {}
    asked: dict[ir.Value, list[_Region | None]] = {}
    for op in reversed(ops):
        wanted: list[_Region | None] = [_taken(op)] if isinstance(op, Slice) else []
        requests = asked.pop(op.operation.result, []) if op.operation.results else []
        region = requests[0] if len(set(requests)) == 1 else None
        is_all = region and len(requests) == len(list(op.operation.result.uses))
        if region and is_all and (axes := _source_axes(op, region.axis)):
            found[op.operation.result] = region
            wanted = [None if axis is None else replace(region, axis=axis) for axis in axes]
        for tensor, request in zip(op.inputs, wanted, strict=False):
            asked.setdefault(tensor.value, []).append(request)
    return found


def _rebuild(ops: list[Op], regions: dict[ir.Value, _Region]) -> bool:
    """From each matmul down. Above the first, a slice is only a view, and costs nothing."""
    narrowed: dict[Tensor, Tensor] = {}
    for op in ops:
        if isinstance(op, Slice) and op.input in narrowed:
            with ir.InsertionPoint(op.operation), op.operation.location:
                same = retype(narrowed[op.input], op.result.value.type)
            op.result.value.replace_all_uses_with(same.value)
        elif (isinstance(op, Contract | BlockMatmul) or narrowed.keys() & op.inputs) and (
            op.operation.results and (region := regions.get(op.operation.result))
        ):
            with ir.InsertionPoint(op.operation), op.operation.location:
                narrowed[op.result] = _narrowed(op, region, narrowed)
    return bool(narrowed)


def _narrowed(op: Op, region: _Region, narrowed: dict[Tensor, Tensor]) -> Tensor:
    axes = iter(_source_axes(op, region.axis) or [])

    def operand(x: Tensor) -> Tensor:
        axis = next(axes)
        return x if axis is None else narrowed.get(x) or replace(region, axis=axis).of(x)

    smaller = op.mapped(operand)
    if isinstance(smaller, Reshape):
        smaller.shape = tuple(
            region.count if i == region.axis else n for i, n in enumerate(smaller.shape)
        )
    return smaller.build()
