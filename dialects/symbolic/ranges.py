"""Bounds on the elements of integer tensors, so that indices which cannot stray go unchecked."""

from functools import reduce

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import Op, Trait, producer
from dlcomp.dialects.core.tensor import Tensor, current_context
from dlcomp.dialects.dlgraph import elementwise as pointwise
from dlcomp.dialects.dlgraph.host import FromSizes, Literal
from dlcomp.dialects.dlgraph.movement import Gather, Iota
from dlcomp.dialects.dltensor.ops import Pack
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.sizes import Size

Range = tuple[Size, Size]

_MOST_OPS_VISITED = 64


def element_range(tensor: Tensor) -> Range:
    """No element of the integer or boolean `tensor` is outside these two bounds."""
    return _Search().range(tensor)


class _Search:
    def __init__(self) -> None:
        self.found: dict[Tensor, Range] = {}

    def range(self, tensor: Tensor) -> Range:
        if tensor not in self.found:
            least, most = (0, 1) if tensor.dtype == dtypes.BOOL else dtypes.extremes(tensor.dtype)
            self.found[tensor] = int(least), int(most)
            op = producer(tensor, Op) if len(self.found) <= _MOST_OPS_VISITED else None
            derived = _of_contents(tensor)
            if derived is None and op and all(map(_is_integral, op.inputs)):
                derived = self._derive(op)
            # Beyond the type's own range, the elements would have wrapped around.
            if derived and all(least <= x <= most for end in derived for x in sizes.bounds(end)):
                self.found[tensor] = derived
        return self.found[tensor]

    def _derive(self, op: Op) -> Range | None:
        match op:
            case Literal():
                values = op.evaluate()
                return (int(values.min()), int(values.max())) if values.size else None
            case Iota():
                return 0, op.shape[op.axis] - 1
            case FromSizes() if op.values:
                return _hull([(value, value) for value in op.values])
            case Gather() if sizes.at_most(1, op.data.shape[op.axis]):
                return self.range(op.data)
            case Pack():
                return _hull([self.range(op.input), (0, 0)])
            case pointwise.Cast() if op.dtype != dtypes.BOOL:
                return self.range(op.input)
            case pointwise.Select():
                return _hull([*map(self.range, op.inputs[1:])])
            case pointwise.Binary():
                return _of_binary(op, *map(self.range, op.inputs))
        return _hull([*map(self.range, op.inputs)]) if op.has(Trait.REARRANGES) else None


def _of_contents(tensor: Tensor) -> Range | None:
    contents = current_context().analysis.contents(tensor.value)
    if contents is None or contents.size == 0:
        return None
    if contents.dtype != object:
        return int(contents.min()), int(contents.max())
    return (contents.item(), contents.item()) if contents.size == 1 else None


def _of_binary(op: pointwise.Binary, left: Range, right: Range) -> Range | None:
    match op:
        case pointwise.Add():
            return left[0] + right[0], left[1] + right[1]
        case pointwise.Sub():
            return left[0] - right[1], left[1] - right[0]
        case pointwise.Min():
            return sizes.minimum(left[0], right[0]), sizes.minimum(left[1], right[1])
        case pointwise.Max():
            return sizes.maximum(left[0], right[0]), sizes.maximum(left[1], right[1])
        case pointwise.Mul() if sizes.at_most(0, left[0]) and sizes.at_most(0, right[0]):
            return left[0] * right[0], left[1] * right[1]
    return None


def _hull(ranges: list[Range]) -> Range:
    lows, highs = zip(*ranges)
    return reduce(sizes.minimum, lows), reduce(sizes.maximum, highs)


def _is_integral(tensor: Tensor) -> bool:
    return dtypes.kind(tensor.dtype) in ("bool", "signed", "unsigned")
