"""The least sizes of inputs for which a model's convolutions have a result.

PyTorch writes the length of such a result as `Div(n - 1, 2) + 1`. That rounds toward zero, so it is
the convolution's own length only if the result is not empty. Unless the two are known to be equal,
each later broadcast and `-1` of a shape is decided at run time. So a model with such a division
refuses an input that is too short for its convolutions, as ONNX Runtime and PyTorch do.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

from mlir import ir

from dlcomp.dialects.core import Tensor, current_context, functions, walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Div
from dlcomp.dialects.dlgraph.reductions import Conv
from dlcomp.dialects.symbolic import AxisOf, Size, Symbol, sizes

LeastSizes = Mapping[tuple[int, int], int]
"""By the number of the entry's argument, and its axis."""

_LONGEST_WINDOW = 1 << 16


def useful_least_sizes(entry: ir.Operation) -> LeastSizes:
    """None, unless they tell the sign of a size that the entry divides."""
    doubtful = [x for x in _dividends(entry) if not sizes.at_most(0, x)]
    least = {x: 0 for size in doubtful for x in sizes.symbols(size) if _place(x)}
    for length in _convolved_lengths(entry) if least else ():
        match [*sizes.symbols(length)]:
            case [symbol] if symbol in least:
                least[symbol] = _first_to_fill(length, symbol, least[symbol])
    raised = {x: Symbol(x.name, low=max(n, x.low)).expr for x, n in least.items()}
    if not any(sizes.at_most(0, sizes.substitute(x, raised)) for x in doubtful):
        return {}
    return {place: n for x, n in least.items() if n > x.low and (place := _place(x))}


def assume_least_sizes(entry: ir.Operation, least: LeastSizes) -> None:
    """Call before any other op is built, at the entry's start. Checks them, and relies on them."""
    for (number, axis), count in least.items():
        symbol = sizes.as_atom(Tensor(walk.body(entry).arguments[number]).shape[axis])
        assert isinstance(symbol, Symbol)
        unchecked = Symbol(symbol.name, symbol.origin).expr
        name = functions.port_name(entry, "arg", number).replace("{}", "{ }")
        message = f"axis {axis} of input '{name}' is {{}} long, and the model needs {count} or more"
        build.check(sizes.less_equal(count, unchecked), message, unchecked)
        symbol.low = count


def _dividends(entry: ir.Operation) -> Iterator[Size]:
    for operation in walk.nested(entry, Div.name):
        dividend = Tensor(operation.operands[0])
        if dividend.dtype == INT64:
            contents = current_context().analysis.contents(dividend.value)
            if contents is not None and contents.dtype == object:
                yield from contents.flat


def _convolved_lengths(entry: ir.Operation) -> dict[Size, None]:
    """Of the convolutions that every run meets."""
    results = (Tensor(x.result) for x in walk.operations(walk.body(entry)) if x.name == Conv.name)
    return dict.fromkeys(length for result in results for length in result.shape[2:])


def _place(symbol: Symbol) -> tuple[int, int] | None:
    if not (isinstance(origin := symbol.origin, AxisOf) and walk.is_parameter(origin.tensor)):
        return None
    return ir.BlockArgument(origin.tensor).arg_number, origin.axis


def _first_to_fill(length: Size, symbol: Symbol, start: int) -> int:
    """For each value of `symbol` from `start` up to the result, `length` is under 1."""

    def may_fill(high: int) -> bool:
        within = Symbol(symbol.name, low=start, high=high).expr
        return not sizes.at_most(sizes.substitute(length, {symbol: within}), 0)

    if may_fill(start):
        return start
    return bisect_left(range(_LONGEST_WINDOW), True, start + 1, key=may_fill)
