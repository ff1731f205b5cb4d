"""What to plan for where sizes are dynamic, above all the height and width of an image.

A guess changes only the speed. It follows each size through the network, so that a late layer is
planned for a small plane and an early one for a large one.
"""

import math
from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.core import DYNAMIC
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.size_ir import AxisOf
from dlcomp.dialects.symbolic.sizes import Size, Symbol

IMAGE_SIDE = 448
"""Between what classifiers and detectors are given."""
VOLUME_SIDE = 64
_OTHER_SIDES = 256, 56, 16
"""For one, two and three spatial axes that do not follow from an image's."""
_FEW = 64
_LINE_ASPECT = 5
"""An image of a fixed height and any width is a line of text."""
_COLOURS = 4
_SHRINKING = 0.75
"""An input with many channels is a map of features. The more it has, the smaller it is."""


def typical_in_image(size: Size) -> int | None:
    """For a batch of one. None unless `size` follows from such inputs of the function alone."""
    assumed = {symbol: _typical_axis(symbol) for symbol in sizes.symbols(size)}
    if not all(assumed.values()):
        return None
    return max(1, sizes.bounds(sizes.substitute(size, assumed))[1])


def typical_size(size: Size) -> int | None:
    """As `typical_in_image`, or else the most that it can be, if that is little."""
    most = sizes.bounds(size)[1]
    return typical_in_image(size) or (max(most, 1) if most <= _FEW else None)


def typical_images(shape: Sequence[Size]) -> tuple[int, list[int]]:
    """For a convolution's operand or result: the count of images, and the sides of one."""
    batch, _, *space = shape
    sides = [typical_size(n) or _OTHER_SIDES[min(len(space), 3) - 1] for n in space]
    return batch if isinstance(batch, int) else 1, sides


def _typical_axis(symbol: Symbol) -> int:
    """0 unless it is an axis of an argument that seems to be an image, or a volume."""
    origin = symbol.origin
    if not isinstance(origin, AxisOf) or not isinstance(origin.tensor.owner, ir.Block):
        return 0
    _, *shape = origin.tensor.type.shape
    if len(shape) == 3 and shape[-1] == DYNAMIC and 0 < shape[0] <= _COLOURS < shape[1]:
        side = _LINE_ASPECT * shape[1]
    elif len(shape) >= 3 and (sides := min(shape.count(DYNAMIC), len(shape) - 1)) >= 2:
        side = IMAGE_SIDE if sides == 2 else VOLUME_SIDE
        side = math.ceil(side * (_COLOURS / max(_COLOURS, *shape)) ** _SHRINKING)
    else:
        return 0
    return int(side) if origin.axis else 1
