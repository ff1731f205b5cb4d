"""Decides whether a convolution leaves its channels as planes, with its vectors along a line.

Blocks of channels are the usual layout. But few features leave their lanes empty, and a result that
is wanted as planes has to be transposed back. Costs are in multiply-adds for each output.
"""

import math
from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer, view, walk
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.composites import LogSoftmax, Softmax
from dlcomp.dialects.dlgraph.elementwise import Elementwise
from dlcomp.dialects.dlgraph.movement import Concat, Gather, Pad, Reshape, Slice, static
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Conv, Reduce, Window
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.typical import typical_images
from dlcomp.passes.infra.matching import is_constant, stride_along, unviewed
from dlcomp.target.cpu import Target
from dlcomp.target.tiles import BLOCK_VECTORS

_TRANSPOSITION_CYCLES = 0.8
"""For each element. A copy takes half as long."""
_SCATTERED = 1.08
"""Each step of a pointwise sum reads another plane."""
_UNALIGNED = 1.15
"""Taps along a line load vectors that span two cache lines."""
_SHUFFLED = 1.6
"""With a stride of two."""
_ACROSS_GROUPS = 1.3
"""A vector of several groups shuffles what it loads."""
_DEPTHWISE_IN_PLANES, _DEPTHWISE_IN_BLOCKS = 2.4, 1.5
"""For each tap, which is a load. In blocks it is aligned, and neighbours share it."""
_FEWEST_VECTORS = 8
"""In a plane. With fewer, most tiles are leftovers."""
_PLANES_READ = 0.5
"""Of a transposition: what a layer in blocks loses if it reads planes."""
_LAYERS_AHEAD = 6
_LOOKAHEAD = 32
_KEEPS_LAYOUT = Elementwise | Pad | Concat | Window | Gather | Slice | Reshape


def stays_in_planes(op: Conv, target: Target) -> bool:
    if target.device or not _is_in_planes(op.input):
        return False
    return _gain(op, target, _LAYERS_AHEAD) > 0


def spans_groups(op: Conv, lanes: int) -> bool:
    """Whether each vector of a block covers whole groups, whose channels one shuffle spreads."""
    features, depth = op.weights.shape[:2]
    if not (isinstance(features, int) and isinstance(depth, int) and 1 < op.groups < features):
        return False
    per_group, block = features // op.groups, BLOCK_VECTORS * lanes
    return depth > 0 and features % block == lanes % per_group == per_group % depth == 0


def is_returned_as_planes(op: Gather) -> bool:
    """As a segmenter's last resize is. The gathers of one tensor are the taps of a filter."""
    taps = [x for x in map(view, walk.users(op.data.value)) if isinstance(x, Gather)]
    return all(
        user.name == "func.return" or _reduces_channels(view(user)) for user in _later_users(*taps)
    )


def _reduces_channels(op: Op | None) -> bool:
    if isinstance(op, Softmax | LogSoftmax):
        return op.axis == 1
    return isinstance(op, Reduce) and op.axes == (1,)


def _gain(op: Conv, target: Target, layers: int) -> float:
    """For each position of its result, with what the next layers gain or lose by its planes."""
    if (saving := _saving(op, target)) is None:
        return -math.inf
    (features,), transposition = static(op.weights.shape[:1]), _transposition(target)
    users, onward = [*_later_users(op)], 0.0
    if all(x.name == "func.return" for x in users):
        return features * (saving + transposition)
    for user in (x for x in users if x.name != "func.return"):
        if not isinstance(later := view(user), Conv):
            onward -= features * transposition
            continue
        # Only blocks are written straight into the next layer's padding.
        padding = features * transposition / 2 * bool(producer(later.input, Pad))
        switching = features * transposition * (1 if later.groups > 1 else _PLANES_READ)
        ahead = _gain(later, target, layers // len(users) - 1) if layers > 0 else -math.inf
        onward += max(ahead / math.prod(later.strides), -switching) - padding
    return features * saving + onward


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

    (_, sides), is_fixed = typical_images(op.result.shape), isinstance(op.result.shape[-1], int)
    if math.prod(sides) < _FEWEST_VECTORS * lanes:
        return None
    line = math.prod(sides) if op.is_pointwise else sides[-1]
    # The end of a dynamic line goes a vector at a time, at half the speed.
    along = spare_lanes(line) if is_fixed else 1 + 1.5 * lanes / line
    if op.is_depthwise:
        if stride > 1 or line <= (2 if is_fixed else 4) * lanes:
            return None
        unshared = min(max(op.dilations), 2)
        blocks = depth * _DEPTHWISE_IN_BLOCKS * unshared * spare_lanes(features)
        packing = _transposition(target) / (2 if producer(op.input, Pad) else 1)
        return blocks + packing - depth * _DEPTHWISE_IN_PLANES * along
    loads = _SCATTERED if op.is_pointwise else _SHUFFLED if stride > 1 else _UNALIGNED
    blocks = _ACROSS_GROUPS if spans_groups(op, lanes) else spare_lanes(features // op.groups)
    return depth * (blocks - loads * along)


def _is_in_planes(tensor: Tensor) -> bool:
    while pad := producer(tensor, Pad):
        tensor = pad.input
    return stride_along(tensor, tensor.rank - 1) == 1


def _later_users(*ops: Op) -> Iterator[ir.Operation]:
    """The first ops after them that care about the layout, or may get another from an operand."""
    found, passed = [op.result for op in ops], []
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
        if tensor.rank < 2 or stride_along(tensor, 1) == 0:
            return True  # It has no channels of its own.
        return _is_in_planes(tensor) and not _is_later(source, ops[0])

    yield from (op.operation for op in passed if not all(map(is_settled, op.inputs)))


def _is_later(operation: ir.Operation, than: Op) -> bool:
    own = than.operation
    return bool(operation.block == own.block and own.is_before_in_block(operation))
