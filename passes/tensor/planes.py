"""Decides whether a convolution leaves its channels as planes, with its vectors along a line.

Blocks of channels are the usual layout. But few features leave their lanes empty, and a result that
is wanted as planes has to be transposed back. Costs are in multiply-adds for each output.
"""

import math
from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.core import Tensor, producer, view, walk
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.movement import Concat, Gather, Pad, Reshape, Slice
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Conv, Window
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.typical import typical_sides
from dlcomp.passes.infra.matching import is_constant, stride_along, unviewed
from dlcomp.target.cpu import Target

_TRANSPOSITION_CYCLES = 0.8
"""For each element. A copy takes half as long."""
_UNALIGNED = 1.15
"""Taps along a line load vectors that span two cache lines."""
_SHUFFLED = 1.6
"""With a stride of two."""
_DEPTHWISE_IN_PLANES, _DEPTHWISE_IN_BLOCKS = 2.4, 1.5
"""For each tap, which is a load. In blocks it is aligned, and neighbours share it."""
_FEWEST_VECTORS = 8
"""In a plane. With fewer, most tiles are leftovers."""
_LOOKAHEAD = 32
_KEEPS_LAYOUT = Elementwise | Pad | Concat | Window | Gather | Slice | Reshape


def stays_in_planes(op: Conv, target: Target) -> bool:
    if target.device or (saving := _saving(op, target)) is None or not _is_in_planes(op.input):
        return False
    transposition, users = _transposition(target), [*_later_users(op)]
    if all(x.name == "func.return" for x in users):
        return saving + transposition > 0
    goes_on = all(
        x.name == "func.return"
        or (isinstance(later := view(x), Conv) and (_saving(later, target) or 0) > 0)
        for x in users
    )
    # Only blocks are written straight into the next layer's padding.
    return saving > (transposition / 2 if goes_on else transposition)


def _transposition(target: Target) -> float:
    return _TRANSPOSITION_CYCLES * target.fma_units * target.lanes(FLOAT32)


def _saving(op: Conv, target: Target) -> float | None:
    """Of planes over blocks, if the input is in planes. None if they cannot be fast."""
    features, *summed = op.weights.shape
    depth, lanes, stride = sizes.product(summed), target.lanes(FLOAT32), op.strides[-1]
    if not (isinstance(features, int) and isinstance(depth, int) and features and stride <= 2):
        return None
    if op.input.dtype != FLOAT32 or any(producer(x, Widen) for x in op.inputs):
        return None

    def spare_lanes(count: int) -> float:
        return -(-count // lanes) * lanes / count

    space = op.result.shape[2:]
    sides = [max(n, 1) for n in typical_sides(space)]
    if math.prod(sides) < _FEWEST_VECTORS * lanes:
        return None
    is_pointwise = sizes.product(summed[1:]) == 1 and set(op.strides) == {1}
    line = math.prod(sides) if is_pointwise else sides[-1]
    # The end of a dynamic line goes a vector at a time, at half the speed.
    along = spare_lanes(line) if isinstance(space[-1], int) else 1 + 1.5 * lanes / line
    if op.groups == features == op.input.shape[1]:
        if stride > 1 or line <= 2 * lanes:
            return None
        unshared = min(max(op.dilations), 2)
        blocks = depth * _DEPTHWISE_IN_BLOCKS * unshared * spare_lanes(features)
        packing = _transposition(target) / (2 if producer(op.input, Pad) else 1)
        return blocks + packing - depth * _DEPTHWISE_IN_PLANES * along
    loads = 1 if is_pointwise else _SHUFFLED if stride > 1 else _UNALIGNED
    return depth * (spare_lanes(features // op.groups) - loads * along)


def _is_in_planes(tensor: Tensor) -> bool:
    while pad := producer(tensor, Pad):
        tensor = pad.input
    return stride_along(tensor, tensor.rank - 1) == 1


def _later_users(conv: Conv) -> Iterator[ir.Operation]:
    """The first ops after it that care about the layout, or may get another from an operand."""
    found, passed = [conv.result], []
    for each in found:
        for user in walk.users(each.value):
            if not (isinstance(op := view(user), _KEEPS_LAYOUT) and len(found) < _LOOKAHEAD):
                yield user
            elif op.result not in found:
                found.append(op.result)
                passed.append(op)

    def is_settled(tensor: Tensor) -> bool:
        source = walk.defining(unviewed(tensor).value)
        if tensor in found or is_constant(tensor) or source is None:
            return True
        is_later = source.block != conv.operation.block or conv.operation.is_before_in_block(source)
        return not is_later and _is_in_planes(tensor)

    yield from (op.operation for op in passed if not all(map(is_settled, op.inputs)))
