"""GELU and its kin in float32, in about half the operations of their definitions."""

from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import Op, Sizes, dtypes
from dlcomp.dialects.dlgraph.composites import Gelu, GeluSlope, GeluTanh
from dlcomp.lowering.emit import compare, constant, multiply_add, op, polynomial, select, small_exp
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.elements import Stage, element_rule


@dataclass(frozen=True)
class _Rise:
    """A fit `1/2 + x P(x²) / Q(x²)`, within 4e-7, of a function that goes from 0 to 1."""

    above: tuple[float, ...]
    below: tuple[float, ...]
    flat_beyond: float

    def __call__(self, x: ir.Value) -> ir.Value:
        square = op("arith.mulf", x, x)
        ratio = op("arith.divf", polynomial(square, self.above), polynomial(square, self.below))
        flat = select(compare("ogt", x, 0), constant(1, x.type), 0)
        is_flat = compare("ogt", square, self.flat_beyond**2)
        return select(is_flat, flat, multiply_add(x, ratio, 0.5))


_NORMAL_SHARE = _Rise(
    (0.39894226, 0.03365951, 0.0046623787, 0.0001664193, 6.2950944e-06, 2.2650472e-08),
    (1.0, 0.25103825, 0.028527329, 0.0018711576, 7.2658826e-05, 1.190367e-06),
    5.5,
)
_GELU_SLOPE = _Rise(
    (0.79788536, -0.030995874, 0.014230307, 1.9220173e-5, 3.5955953e-5, 1.9292938e-7),
    (1.0, 0.294494, 0.040980205, 0.0035230343, 0.00019203633, 8.952423e-6),
    5.9,
)


def silu(x: ir.Value) -> ir.Value:
    sigmoid = op("arith.divf", 1, op("arith.addf", op("math.exp", op("arith.negf", x)), 1))
    return op("arith.mulf", x, sigmoid)


def gelu_tanh(x: ir.Value) -> ir.Value:
    """As a sigmoid whose power cannot overflow."""
    factor = multiply_add(-2 * GeluTanh.CUBIC, op("arith.mulf", x, x), -2 * GeluTanh.LINEAR)
    power = small_exp(op("arith.mulf", op("math.absf", x), factor))
    above = op("arith.mulf", x, select(compare("olt", x, 0), power, 1))
    return op("arith.divf", above, op("arith.addf", power, 1))


_FORMULAS: dict[type[Op], Callable[[ir.Value], ir.Value]] = {
    Gelu: lambda x: op("arith.mulf", x, _NORMAL_SHARE(x)),
    GeluSlope: _GELU_SLOPE,
    GeluTanh: gelu_tanh,
}


def has_formula(source: Op) -> bool:
    """Otherwise it has to be decomposed."""
    is_known = type(source) in _FORMULAS
    return is_known and dtypes.working_type(source.result.dtype) == dtypes.FLOAT32


@element_rule
def _activation(source: Gelu | GeluSlope | GeluTanh, index: Sizes, stage: Stage) -> ir.Value:
    value = _FORMULAS[type(source)](stage.element(source.input, index))
    return scalars.rounded(value, source.input.dtype)
