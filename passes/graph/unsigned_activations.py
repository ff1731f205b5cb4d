"""Quantizes activations to uint8, where the target's dot product takes no int8 data.

    int(int8(round(x) + z)) - z    =>    int(uint8(round(x) + z + 128)) - (z + 128)

Each product would otherwise flip the sign bits of its input, in a pass over memory.
"""

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Op, Tensor, view, walk
from dlcomp.dialects.core.dtypes import INT8, INT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Cast, Saturate, Sub
from dlcomp.passes.graph.quantized_values import constant_value, saturated
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.matching import unrepeated
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import replace_uses
from dlcomp.target.cpu import find_target

_SHIFT = 128


@register_pass("use-unsigned-activations")
def use_unsigned_activations(root: ir.Operation, *, target: str = "host") -> None:
    """Gives uint8 codes to int8 activations that are only dequantized again."""
    dot = find_target(target).microkernel_for(INT8.name)
    if dot and np.dtype(dot.data) == UINT8:
        for operation in walk.nested(root, Saturate.name):
            with ir.InsertionPoint(operation), operation.location:
                _recode(Tensor(operation.result))
        remove_dead_code(root)


def _users(x: Tensor) -> list[Op | None]:
    return [*map(view, walk.users(x.value))]


def _only_value(x: Tensor | None) -> float | None:
    value = constant_value(unrepeated(x)) if x else np.zeros(1)
    return None if value is None or value.size != 1 else value.item()


def _centrings(codes: Tensor) -> list[tuple[Sub, int]]:
    """The subtractions of a constant zero point, with that. Empty if there is another use."""
    found = []
    for cast in _users(codes):
        if not isinstance(cast, Cast) or cast.dtype != INT32:
            return []
        for op in _users(cast.result):
            if not isinstance(op, Sub) or (zero := _only_value(op.rhs)) is None:
                return []
            found.append((op, int(zero)))
    return found


def _recode(codes: Tensor) -> None:
    rounding, shift = saturated(codes) or (None, None)
    if codes.dtype != INT8 or rounding is None or not (centrings := _centrings(codes)):
        return
    offset = _only_value(shift)
    if any(zero != offset or not -_SHIFT <= zero < _SHIFT for _, zero in centrings):
        return
    if constant_value(codes) is not None:
        return  # They are weights.
    moved = centrings[0][1] + _SHIFT
    unsigned = Saturate(rounding.result + moved, UINT8).build()
    for op, _ in centrings:
        with ir.InsertionPoint(op.operation), op.operation.location:
            replace_uses(op.result.value, (build.cast(unsigned, INT32) - moved).value)
