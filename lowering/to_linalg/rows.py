"""The element rules of softmax and normalisation, which pass over a row several times."""

from collections.abc import Callable
from functools import partial

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Sizes, dtypes
from dlcomp.dialects.dlgraph.composites import AlongAxis, LayerNorm, LogSoftmax, Softmax
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import compare, constant, convert, multiply_add, op, select, small_exp
from dlcomp.lowering.generic import Axis, counters
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.elements import Stage, element_rule


def _row(source: AlongAxis, index: Sizes, stage: Stage) -> list[Axis]:
    if index != counters(stage.kernel.axes):
        raise DlcompError(f"{source.name} must have the axes of its kernel's output")
    return [stage.kernel.axes[source.axis]]


def _below_peak(source: AlongAxis, index: Sizes, stage: Stage) -> Callable[[Stage], ir.Value]:
    """The peak may pass over a NaN, which spoils the sum of the powers anyway."""
    x, row = source.input, _row(source, index, stage)
    (peak,) = stage.fold(
        "max", x.dtype, row, lambda inner, most: op("arith.maxnumf", most, inner.element(x, index))
    )
    return lambda inner: inner.once(
        peak, lambda: op("arith.subf", inner.element(x, index), peak(inner))
    )


@element_rule
def _log_softmax(source: LogSoftmax, index: Sizes, stage: Stage) -> ir.Value:
    x, shifted = source.input, _below_peak(source, index, stage)

    def term(inner: Stage, total: ir.Value, *, of_peaks: bool) -> ir.Value:
        """The terms of 1 are summed apart, or they would absorb the small ones."""
        choices = (constant(1, total.type), 0) if of_peaks else (0, small_exp(shifted(inner)))
        return op("arith.addf", total, select(compare("oeq", shifted(inner), 0), *choices))

    terms = (partial(term, of_peaks=x) for x in (True, False))
    peaks, others = stage.fold("sum", x.dtype, _row(source, index, stage), *terms)
    excess = op("arith.addf", others(stage), op("arith.subf", peaks(stage), 1))
    return scalars.rounded(op("arith.subf", shifted(stage), op("math.log1p", excess)), x.dtype)


@element_rule
def _softmax(source: Softmax, index: Sizes, stage: Stage) -> ir.Value:
    x, row, shifted = source.input, _row(source, index, stage), _below_peak(source, index, stage)

    def power(inner: Stage) -> ir.Value:
        return inner.once(power, lambda: small_exp(shifted(inner)))

    # The powers wait in the output, if it can hold them, so as not to be computed twice.
    keeps = stage.kernel.out.element == scalars.register_type(x.dtype)
    (total,) = stage.fold(
        "sum",
        x.dtype,
        row,
        lambda inner, t: op("arith.addf", t, power(inner)),
        keep=power if keeps else None,
    )
    numerator = stage.operand(stage.kernel.out, index) if keeps else power(stage)
    return scalars.rounded(op("arith.mulf", numerator, op("arith.divf", 1, total(stage))), x.dtype)


@element_rule
def _layer_norm(source: LayerNorm, index: Sizes, stage: Stage) -> ir.Value:
    x, row = source.input, _row(source, index, stage)

    def averaged(total: Callable[[Stage], ir.Value], inner: Stage) -> ir.Value:
        count = convert(
            "arith.sitofp", inner.integer(row[0].extent), scalars.register_type(x.dtype)
        )
        return op("arith.divf", total(inner), count)

    total = stage.reduce("sum", x.dtype, row, lambda inner: inner.element(x, index))

    def centred(inner: Stage) -> ir.Value:
        return inner.once(
            centred, lambda: op("arith.subf", inner.element(x, index), averaged(total, inner))
        )

    # The corrected two-pass algorithm: the mean of what is centred is the first mean's error.
    squares, residue = stage.fold(
        "sum",
        x.dtype,
        row,
        lambda inner, t: multiply_add(centred(inner), centred(inner), t),
        lambda inner, t: op("arith.addf", t, centred(inner)),
    )
    error, largest = averaged(residue, stage), np.finfo(dtypes.working_type(x.dtype)).max
    excess = op("arith.mulf", error, error)
    excess = select(compare("olt", excess, largest), excess, largest)  # Infinities must not cancel.
    variance = op("math.absf", op("arith.subf", averaged(squares, stage), excess))
    factor = op("arith.divf", 1, op("math.sqrt", op("arith.addf", variance, source.epsilon)))
    return scalars.rounded(
        op("arith.mulf", op("arith.subf", centred(stage), error), factor), x.dtype
    )
