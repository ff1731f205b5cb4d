"""Rids trained weights of denormals, to which weight decay drives those of dead channels.

An Intel core takes some 150 cycles over a multiply-add that has one in any lane.
"""

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.passes.graph.weight_folding import is_like_trained, labels_of, with_operands
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_FEWEST_WEIGHTS = 1024
_LEAST_NORMAL = np.finfo(FLOAT32).tiny
_FAINT = 2.0**-80
"""An output with a weight over this loses nothing that rounding that weight has not lost."""
_LIFT = 2.0**48
"""Makes every weight of a faint output normal, and leaves them far too small to overflow a sum."""
_CHUNK = 1 << 16

cleaning = Patterns("dlgraph", needs=Liberty.GUARDED)


@register_pass("clear-denormal-weights")
def clear_denormal_weights(root: ir.Operation) -> None:
    """Zeroes denormal weights beside far greater ones, and scales up those that have none."""
    cleaning.apply(root)


def _has_denormals(weights: Array) -> bool:
    """Doubling the bits drops the sign, and taking 1 then turns a zero into the greatest."""
    bits, limit = weights.ravel("K").view(np.uint32), 2 * _LEAST_NORMAL.view(np.uint32) - 1
    chunks = (bits[start : start + _CHUNK] for start in range(0, bits.size, _CHUNK))
    return any((2 * chunk - 1).min() < limit for chunk in chunks)


@cleaning.pattern
def clear_denormals(op: Conv | Contract) -> Tensor | None:
    *operands, result = labels_of(op)
    for side, own in enumerate(operands):
        literal = producer(op.inputs[side], Literal)
        if literal is None or literal.result.dtype != FLOAT32 or len(set(own)) < len(own):
            continue
        if isinstance(op, Conv) and side == 0:
            continue
        weights = literal.evaluate()
        if weights.size < _FEWEST_WEIGHTS or not _has_denormals(weights):
            continue
        if not is_like_trained(weights) or not np.isfinite(weights).all():
            continue
        summed = tuple(axis for axis, label in enumerate(own) if label not in result)
        greatest = np.abs(weights).max(summed, keepdims=True)
        lift = np.where((greatest > 0) & (greatest < _FAINT), _LIFT, 1).astype(FLOAT32)
        lifted = weights * lift
        lifted[np.abs(lifted) < _LEAST_NORMAL] = 0
        product = with_operands(op, {side: build.constant(lifted)})
        if (lift == 1).all():
            return product
        kept = "".join(label for label in result if label in own)
        shape = [lift.shape[own.index(label)] if label in own else 1 for label in result]
        return product * build.constant(np.einsum(f"{own}->{kept}", 1 / lift).reshape(shape))
    return None
