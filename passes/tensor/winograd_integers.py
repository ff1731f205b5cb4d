"""Where Winograd's algorithm on 8-bit integers is exact, with int16 patches and int32 sums."""

import math
from collections.abc import Sequence

import numpy as np

from dlcomp.dialects.core import Array, producer
from dlcomp.dialects.core.dtypes import INT8, INT16, INT32
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.dltensor.winograd import Tiling
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.ranges import element_range
from dlcomp.passes.infra.matching import unwidened
from dlcomp.target.cpu import Target


def filters_of(op: Conv) -> Array:
    literal = producer(unwidened(op.weights), Literal)
    assert literal
    values: Array = literal.evaluate()
    return values


def has_slow_dot(op: Conv, target: Target) -> bool:
    """An instruction for bytes is twice as fast as any for int16, which leaves little to gain."""
    is_narrow = unwidened(op.input) != op.input and unwidened(op.weights).dtype == INT8
    dot = target.microkernel_for(INT8)
    return is_narrow and dot is not None and dot.takes(INT16.name) and not target.device


def divisor_of(tilings: Sequence[Tiling]) -> tuple[int, int]:
    """What the outputs come multiplied by: an odd number, and the exponent of a power of two."""
    divisor = math.prod(x.matrices(INT16).divisor for x in tilings)
    shift = (divisor & -divisor).bit_length() - 1
    return divisor >> shift, shift


def is_exact(op: Conv, tilings: Sequence[Tiling]) -> bool:
    """Patches and weights must not wrap, nor the outputs before their last shift."""
    ends = [x for end in element_range(unwidened(op.input)) for x in sizes.bounds(end)]
    filters, matrices = filters_of(op), [x.matrices(INT16) for x in tilings]
    data, sums = max(map(abs, ends)), np.abs(filters.reshape(len(filters), -1), dtype=INT16).sum(1)
    patches = data * math.prod(np.abs(x.input).sum(1).max() for x in matrices)
    weights = -np.iinfo(INT8).min * math.prod(np.abs(x.filter).sum(1).max() for x in matrices)
    outputs = data * int(sums.max()) * 2 ** divisor_of(tilings)[1]
    return bool(max(patches, weights) <= np.iinfo(INT16).max and outputs <= np.iinfo(INT32).max)
