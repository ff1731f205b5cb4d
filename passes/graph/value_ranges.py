"""Uses what is known of the values of indices, such as the positions that a model counts off."""

from mlir import ir

from dlcomp.dialects.core import Tensor, producer, view, walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph.elementwise import Less, LessEqual
from dlcomp.dialects.dlgraph.host import Check, Item
from dlcomp.dialects.dlgraph.reductions import Reduce
from dlcomp.dialects.symbolic import Apply, Size, Symbol, sizes
from dlcomp.dialects.symbolic.ranges import element_range
from dlcomp.passes.infra.matching import filled_like
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns, Replacement

ranges = Patterns("dlgraph")


@register_pass("use-value-ranges")
def use_value_ranges(root: ir.Operation) -> None:
    """Decides comparisons and checks of indices whose least and greatest values are known."""
    ranges.apply(root)


@ranges.pattern
def decide_comparison(op: Less | LessEqual) -> Tensor | None:
    if op.lhs.dtype != INT64:
        return None
    left, right = element_range(op.lhs), element_range(op.rhs)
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
    if extreme is None or extreme.kind != kind or extreme.input.dtype != INT64:
        return size
    return element_range(extreme.input)[kind == "max"]


def _holds(condition: Size) -> bool:
    match sizes.as_atom(condition):
        case Apply(function="le", arguments=(left, right)):
            return sizes.at_most(_limit(left, "max"), _limit(right, "min"))
    return False


@ranges.pattern
def drop_check_of_known_indices(op: Check) -> Replacement:
    return [] if all(map(_holds, op.conditions)) else None
