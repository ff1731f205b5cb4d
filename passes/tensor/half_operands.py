"""Lets a float32 contraction read the half floats that its operands were converted from.

    contract(cast(x), w)    =>    contract(cast(x), widen(half(w)))

An operator such as a float16 Gemm is imported in float32, so that it rounds only once. Its weights
need not take twice the memory for that, and a GPU's tensor cores want both operands narrow.
"""

import math

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DType, Op, Tensor, dtypes, producer
from dlcomp.dialects.core.dtypes import BFLOAT16, FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Cast
from dlcomp.dialects.dlgraph.host import Literal, Weight
from dlcomp.dialects.dlgraph.movement import Pad, View
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor.ops import Pack, into_new
from dlcomp.dialects.symbolic.typical import typical_images
from dlcomp.passes.infra.matching import is_constant, unviewed
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.tiles import ROWS_TO_WIDEN

_SAMPLE = 1024

narrowing = Patterns("dltensor")


@register_pass("keep-half-operands")
def keep_half_operands(root: ir.Operation, *, target: str = "host") -> None:
    """Stores weights as half floats where that is exact, as in a float16 model."""
    narrowing.apply(root, find_target(target))


def _half_type(x: Tensor) -> DType | None:
    """The type that `x` is converted from, if it is only rearranged since."""
    while isinstance(op := producer(x, Op), View | Pad | Pack):
        x = op.input
    source = op.input.dtype if isinstance(op, Cast) else FLOAT32
    return source if source != FLOAT32 and dtypes.working_type(source) == FLOAT32 else None


def _type_of_weights(op: Contract | Conv, target: Target) -> DType | None:
    """A half type that may hold weights which would otherwise not stay in the cache."""
    weights = producer(unviewed(op.inputs[1]), Weight)
    if weights is None or (values := weights.evaluate()).nbytes <= target.l2_bytes:
        return None
    if isinstance(op, Conv) and not target.widens_for_free:
        images, sides = typical_images(op.result.shape)
        if images * math.prod(sides) >= ROWS_TO_WIDEN:
            return None  # Each tile would widen them again, which costs more than fetching them.
    sample = values.flat[:: values.size // _SAMPLE | 1]
    with np.errstate(over="ignore"):
        kinds = [BFLOAT16, *[np.dtype(np.float16)] * target.has_float16]
        return next((x for x in kinds if np.array_equal(sample.astype(x), sample)), None)


def _narrowed(x: Tensor, half: DType) -> Tensor | None:
    op = producer(x, Op)
    if isinstance(op, Literal):
        with np.errstate(over="ignore"):
            value = op.evaluate().astype(half)
        return build.constant(value) if np.array_equal(value, op.evaluate()) else None
    if isinstance(op, View | Pad | Pack):
        operands = {y: narrow for y in op.inputs if (narrow := _narrowed(y, half))}
        return (
            into_new(op.mapped(operands.__getitem__)) if len(operands) == len(op.inputs) else None
        )
    return op.input if isinstance(op, Cast) and op.input.dtype == half else None


@narrowing.pattern
def read_halves(op: Contract | Conv, target: Target) -> Tensor | None:
    """A CPU would convert each element of the data once for each panel, so that stays float32."""
    half = next((found for x in op.inputs if (found := _half_type(x)) is not None), None)
    if half is None and not target.device:
        half = _type_of_weights(op, target)
    if half is None or op.result.dtype != FLOAT32:
        return None
    chosen = (x for x in op.inputs if target.device or is_constant(x))
    changed = {x: into_new(Widen(narrow)) for x in chosen if (narrow := _narrowed(x, half))}
    return into_new(op.mapped(lambda x: changed.get(x, x))) if changed else None
