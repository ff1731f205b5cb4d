"""Rounds the operands of matmuls to bfloat16, on request. Sums and all else stay float32."""

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer
from dlcomp.dialects.core.dtypes import BFLOAT16, FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Cast
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Pad, View
from dlcomp.dialects.dlgraph.narrow_operands import Decode, Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.dialects.dltensor.winograd import WinogradInput
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import is_constant, unviewed
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import find_target

_FEW_ROWS = 255
"""So few do not repay rounding and packing an operand at run time."""

rounding = Patterns("dltensor", needs=Liberty.LOWER_PRECISION)


@register_pass("use-bfloat16")
def use_bfloat16(root: ir.Operation, *, target: str = "host") -> None:
    """Computes float32 matmuls on bfloat16 operands, if the target has an instruction for that."""
    if find_target(target).microkernel_for(BFLOAT16):
        rounding.apply(root, requested=Liberty.LOWER_PRECISION)


def _rounded(x: Tensor) -> Tensor:
    """As early as can be, so that the kernel that computes `x` stores half as much."""
    op = producer(x, Op)
    if isinstance(op, Literal):
        return build.constant(op.evaluate().astype(BFLOAT16))
    if isinstance(op, View | Pad):
        return into_new(op.mapped(_rounded))
    return into_new(Cast(x, BFLOAT16))


def _depth(op: Contract | Conv) -> Size | None:
    """Of the innermost sum, if a dot instruction could run along it."""
    if isinstance(op, Conv):
        return op.weights.shape[1] if op.groups == 1 and op.weights.shape[0] != 1 else None
    left, right, _ = op.labels()
    last = "".join(op.summed()[-1:])
    return op.extents()[last] if last and left.count(last) == right.count(last) == 1 else None


def _rows(op: Contract) -> Size:
    """How often each element of the second operand is used. A dynamic count may well be small."""
    return sizes.bounds(op.count(op.axes().rows))[0]


@rounding.pattern
def round_operands(op: Contract | Conv) -> Tensor | None:
    data, weights = op.inputs
    if weights.dtype != FLOAT32 or any(
        producer(x, Widen) or producer(x, Decode) for x in op.inputs
    ):
        return None
    if not is_constant(weights) and (isinstance(op, Conv) or sizes.at_most(_rows(op), _FEW_ROWS)):
        return None
    if (depth := _depth(op)) is None or depth % 2 != 0:
        return None
    if producer(unviewed(data), WinogradInput):
        return None  # Its transforms magnify the error of rounding many times.
    return into_new(op.mapped(lambda x: into_new(Widen(_rounded(x)))))
