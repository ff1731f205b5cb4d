"""Follows the sides of an image through float arithmetic, as in `int(ceil(height / 2) * 2)`.

That is exact while the numbers are small, so the result can stay a symbolic size. As a number that
is read from memory, it would hide from every later layer which of its sizes are equal.
"""

from dataclasses import dataclass

import numpy as np

from dlcomp.dialects.core import Array, Op, Tensor, Trait, current_context, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Cast, Div, Floor, Mul, Neg
from dlcomp.dialects.dlgraph.host import Constant
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.dialects.symbolic.typical import typical_in_image

LARGEST_EXACT = 2**24
"""Of the whole numbers in float32."""
_LARGEST_FACTOR = 1024
_DEPTH = 12


@dataclass(frozen=True)
class _Ratio:
    above: Size
    below: int = 1


class _Unknown(Exception):
    pass


def truncated(x: Tensor) -> Tensor | None:
    """The floats `x` as int64, if they follow from the sides of an image."""
    if x.dtype not in (dtypes.FLOAT32, dtypes.FLOAT64) or x.rank > 1:
        return None
    met: list[Size] = []
    try:
        ratios = [*_ratios(x, met, _DEPTH).flat]
    except _Unknown:
        return None
    dynamic = [size for size in dict.fromkeys(met) if not isinstance(size, int)]
    if not dynamic or not all(_is_linear(size) and typical_in_image(size) for size in dynamic):
        return None
    if not all(ratio.below == 1 or sizes.at_most(0, ratio.above) for ratio in ratios):
        return None
    if any(isinstance(size, int) and abs(size) > LARGEST_EXACT for size in met):
        return None
    for size in dynamic:
        fits = sizes.less_equal(size, LARGEST_EXACT) * sizes.less_equal(-LARGEST_EXACT, size)
        build.check(
            fits, "a size that is computed in floats reaches {}, and would be rounded", size
        )
    return build.reshape(build.from_sizes(x.above // x.below for x in ratios), x.shape)


def _is_linear(size: Size) -> bool:
    return all(len(monomial) <= 1 for monomial in sizes.terms(size))


def _ratios(x: Tensor, met: list[Size], depth: int) -> Array:
    """An object array. Adds each numerator on the way to `met`."""
    op = producer(x, Op) if depth and sizes.at_most(sizes.product(x.shape), 8) else None
    if op is None or op.parts().sizes or x.dtype.itemsize < 4:
        raise _Unknown
    if isinstance(op, Constant):
        return _each(_of_float, op.value)
    if isinstance(op, Cast) and op.input.dtype == dtypes.INT64:
        if (contents := current_context().analysis.contents(op.input.value)) is None:
            raise _Unknown
        result = _each(_Ratio, contents.astype(object))
    else:
        if any(dtypes.kind(operand.dtype) != "float" for operand in op.inputs):
            raise _Unknown
        operands = [_ratios(operand, met, depth - 1) for operand in op.inputs]
        if op.has(Trait.REARRANGES) or isinstance(op, Cast):
            return operands[0] if isinstance(op, Cast) else np.asarray(op.evaluate(*operands))
        result = _each(lambda *ratios: _computed(op, *ratios), *operands)
    met += [ratio.above for ratio in result.flat]
    return result


def _each(function: object, *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)  # type: ignore[call-overload]


def _of_float(value: float) -> _Ratio:
    if not abs(value) <= LARGEST_EXACT or float(value).as_integer_ratio()[1] > _LARGEST_FACTOR:
        raise _Unknown
    return _Ratio(*float(value).as_integer_ratio())


def _computed(op: Op, x: _Ratio, y: _Ratio = _Ratio(1)) -> _Ratio:
    """A quotient by other than a power of two is rounded, but never across a whole number."""
    if isinstance(op, Neg):
        return _Ratio(-x.above, x.below)
    if isinstance(op, Floor):
        is_ceiling = sizes.at_most(x.above, 0)
        return _Ratio(-sizes.ceildiv(-x.above, x.below) if is_ceiling else x.above // x.below)
    if x.below.bit_count() > 1 or y.below.bit_count() > 1:
        raise _Unknown
    if isinstance(op, Mul):
        return _Ratio(x.above * y.above, x.below * y.below)
    if isinstance(op, Div) and isinstance(y.above, int) and 0 < y.above <= _LARGEST_FACTOR:
        return _Ratio(x.above * y.below, x.below * y.above)
    raise _Unknown
