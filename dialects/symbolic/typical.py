"""What to plan for where the height and width of an image are dynamic.

A guess changes only the speed. It follows each size through the network, so that a late layer is
planned for a small plane and an early one for a large one.
"""

from mlir import ir

from dlcomp.dialects.core import DYNAMIC
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.size_ir import AxisOf
from dlcomp.dialects.symbolic.sizes import Size, Symbol

IMAGE_SIDE = 448
"""Between what classifiers and detectors are given."""
VOLUME_SIDE = 64


def typical_in_image(size: Size) -> int | None:
    """For a batch of one. None unless `size` follows from such inputs of the function alone."""
    assumed = {symbol: _typical_axis(symbol) for symbol in sizes.symbols(size)}
    if not all(assumed.values()):
        return None
    return max(1, sizes.bounds(sizes.substitute(size, assumed))[1])


def _typical_axis(symbol: Symbol) -> int:
    """0 unless it is an axis of an argument that has several dynamic ones after its batch."""
    origin = symbol.origin
    if not isinstance(origin, AxisOf) or not isinstance(origin.tensor.owner, ir.Block):
        return 0
    shape = origin.tensor.type.shape
    if len(shape) < 4 or (sides := shape[1:].count(DYNAMIC)) < 2:
        return 0
    return 1 if origin.axis == 0 else IMAGE_SIDE if min(sides, len(shape) - 2) == 2 else VOLUME_SIDE
