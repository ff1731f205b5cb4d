"""Uses what is known of the values of indices, such as the positions that a model counts off."""

from mlir import ir

from dlcomp.dialects import build, sizes, walk
from dlcomp.dialects.declare import Op, producer, view
from dlcomp.dialects.dlgraph.elementwise import Add, Less, LessEqual
from dlcomp.dialects.dlgraph.host import Check, Item
from dlcomp.dialects.dlgraph.movement import Iota, View
from dlcomp.dialects.dlgraph.reductions import Reduce
from dlcomp.dialects.dtypes import INT64
from dlcomp.dialects.sizes import Apply, Size, Symbol
from dlcomp.dialects.tensor import Tensor, current_context
from dlcomp.passes.matching import filled_like
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns, Replacement

_DEPTH = 12

ranges = Patterns("dlgraph")


@register_pass("use-value-ranges")
def use_value_ranges(root: ir.Operation) -> None:
    """Decides comparisons and checks of indices whose least and greatest values are known."""
    ranges.apply(root)


def value_range(tensor: Tensor, depth: int = _DEPTH) -> tuple[Size, Size] | None:
    """No element is less than the first, or greater than the second."""
    if tensor.dtype != INT64 or depth == 0:
        return None
    if (known := build.known(tensor)) is not None:
        return (int(known.min()), int(known.max())) if known.size else None
    contents = current_context().facts.contents(tensor.value)
    if contents is not None and contents.size == 1:
        return _unless_it_wraps(contents.item(), contents.item())
    match producer(tensor, Op):
        case Iota(shape=shape, axis=axis):
            return 0, shape[axis] - 1
        case View(input=source):
            return value_range(source, depth - 1)
        case Add(lhs=lhs, rhs=rhs):
            if (a := value_range(lhs, depth - 1)) and (b := value_range(rhs, depth // 2)):
                return _unless_it_wraps(a[0] + b[0], a[1] + b[1])
    return None


def _unless_it_wraps(low: Size, high: Size) -> tuple[Size, Size] | None:
    return (low, high) if sizes.at_most(-(2**63), low) and sizes.at_most(high, 2**63 - 1) else None


@ranges.pattern
def decide_comparison(op: Less | LessEqual) -> Tensor | None:
    if not (left := value_range(op.lhs)) or not (right := value_range(op.rhs)):
        return None
    gap = int(isinstance(op, Less))
    if sizes.at_most(left[1] + gap, right[0]):
        return filled_like(op.result, True)
    return filled_like(op.result, False) if sizes.at_most(right[1] + 1, left[0] + gap) else None


def _limit(size: Size, kind: str) -> Size:
    """If `size` is a tensor's "min", what it is at least; if its "max", at most. Else itself.

    That holds of a tensor without elements too, whose "min" is the greatest integer.
    """
    symbol = sizes.as_atom(size)
    if not isinstance(symbol, Symbol) or not isinstance(symbol.origin, ir.Value):
        return size
    item = (source := walk.defining(symbol.origin)) and view(source)
    extreme = producer(item.input, Reduce) if isinstance(item, Item) else None
    if extreme is None or extreme.kind != kind or not (limits := value_range(extreme.input)):
        return size
    return limits[kind == "max"]


def _holds(condition: Size) -> bool:
    match sizes.as_atom(condition):
        case Apply(function="le", arguments=(left, right)):
            return sizes.at_most(_limit(left, "max"), _limit(right, "min"))
    return False


@ranges.pattern
def drop_check_of_known_indices(op: Check) -> Replacement:
    return [] if all(map(_holds, op.conditions)) else None
