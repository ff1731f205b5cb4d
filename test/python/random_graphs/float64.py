"""Judges each element of a result against the graph as written, computed in float64.

How far an element may be off is found by trials, in which each op errs as much as it may in its
own type. So a tolerance is the element's own: a huge value elsewhere in the tensor excuses nothing.
"""

import numpy as np
from ml_dtypes import finfo

from dlcomp.dialects.core.declare import Composite, Trait
from dlcomp.dialects.dlgraph import build, elementwise
from dlcomp.dialects.dlgraph.composites import LayerNorm
from dlcomp.dialects.dlgraph.elementwise import Bitcast, Cast, Elementwise
from dlcomp.dialects.dlgraph.movement import Gather
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.passes.infra.rewrite import Patterns
from random_graphs.draft import is_float

ROUNDINGS = {"float16": 1, "bfloat16": 1, "float32": 8, "float64": 8}
"""The standard deviation of an op's error in a trial. Half floats are computed on in float32."""
MARGIN = 6
"""An error may be this many times the greatest that a trial shows."""
OVERFLOWS = (None, None, None, None, np.inf, -np.inf, np.nan, "signed")
"""For each trial, what it makes of a result whose terms, in some order, would overflow."""
TRIALS, TRIALS_IF_UNMOVED = 17, 256
"""Behind a flat stretch, as of a ReLU, an element may move in few trials or in none."""
_EXACT = tuple(
    getattr(elementwise, name) for name in ("Abs", "Floor", "Max", "Min", "Neg", "Round", "Select")
)

_decompositions = Patterns()


@_decompositions.pattern
def _decompose(op: Composite):
    """Sums cancel inside composites too: a norm's x - mean, and GELU's 1 + erf."""
    if not isinstance(op, LayerNorm):
        return op.decompose()
    # As ONNX defines it. Our own decomposition takes the mean in float64, which no model asks for.
    centred = op.input - build.mean(op.input, [op.axis], keepdims=True)
    return centred / build.sqrt(
        build.mean(centred * centred, [op.axis], keepdims=True) + op.epsilon
    )


def decompose(module):
    with module.context, module.operation.location:
        _decompositions.apply(module.operation)
        module.context.analysis.clear()
    return module


def _is_float(x):
    return is_float(np.asarray(x).dtype)


def _in_float64(op, operands):
    wide = [x.astype(float) if _is_float(x) else x for x in operands]
    if isinstance(op, Bitcast):
        return op.evaluate(operands[0].astype(op.input.dtype))
    if isinstance(op, Elementwise) and not isinstance(op, Cast) and is_float(op.result.dtype):
        return np.asarray(type(op).function(*wide), float)
    return op.evaluate(*wide)


def _rounds(op):
    if isinstance(op, Cast):
        return op.dtype.itemsize < op.input.dtype.itemsize or not is_float(op.input.dtype)
    is_exact = isinstance(op, (*_EXACT, Gather)) or getattr(op, "kind", "") in (
        "max",
        "min",
        "replace",
    )
    return bool(op.inputs) and not (is_exact or op.has(Trait.REARRANGES))


def is_sum(op):
    return isinstance(op, Contract | Conv) or getattr(op, "kind", "") == "sum"


def _finite(x):
    return np.abs(np.nan_to_num(np.asarray(x, float), posinf=0, neginf=0))


def _trial(random, overflow):
    def evaluate(op, operands):
        result = _in_float64(op, operands)
        if result is None or not _is_float(result) or not _rounds(op):
            return result
        limits = finfo(op.result.dtype)
        if isinstance(op, Cast):
            result = operands[0]
        result = np.asarray(result, float)
        terms = _in_float64(op, [*map(_finite, operands)]) if is_sum(op) else _finite(result)
        error = ROUNDINGS[limits.dtype.name] * float(limits.eps) * np.minimum(terms, limits.max)
        error = error + float(
            limits.smallest_subnormal if limits.dtype == np.float16 else limits.tiny
        )
        is_zero = (terms == 0) & (result == 0)
        blurred = np.where(is_zero, result, result + error * random.normal(size=result.shape))
        if overflow is None:
            return blurred
        blurred = np.where(np.abs(result) < limits.tiny, result * 0, blurred)
        stand_in = np.copysign(np.inf, result) if overflow == "signed" else overflow
        return np.where(terms > limits.max / 2, stand_in, blurred)

    return evaluate


def _correctly_rounded(op, operands):
    """Unlike noise, this makes neighbours equal, which matters to a softmax or a comparison."""
    result = _in_float64(op, operands)
    return np.asarray(result).astype(op.result.dtype) if _is_float(result) else result


class Reference:
    """Of a decomposed module, on one set of inputs."""

    def __init__(self, module, inputs):
        self.module, self.inputs = module, inputs
        self.exact = interpret(module, inputs, evaluate=_in_float64)
        self.trials = []

    def mismatch(self, number, got):
        """In words, or None. Trials are made only for as long as some element needs them."""
        wanted = self.exact[number]
        if got.shape != wanted.shape:
            return f"{list(got.shape)} for {list(wanted.shape)}"
        with np.errstate(all="ignore"):
            wrong = ~_same(got, wanted.astype(got.dtype))
            error = np.abs(got.astype(float) - wanted.astype(float))
            unmoved = np.ones(got.shape, bool)
            for count in range(TRIALS_IF_UNMOVED):
                if not (in_trial := wrong & (unmoved | (count < TRIALS))).any():
                    break
                other = self._trial(count)[number].astype(float)
                if count < TRIALS:
                    unmoved &= _same(other, wanted)
                # Where the written order may or may not overflow, any result is right.
                is_open = ~_same(other, wanted) & ~(np.isfinite(other) & np.isfinite(wanted))
                wrong &= ~(in_trial & (is_open | (error <= MARGIN * np.abs(other - wanted))))
        if not wrong.any():
            return None
        first = tuple(map(int, np.argwhere(wrong)[0]))
        return f"{wrong.sum()} of {wrong.size} differ; at {first}, {got[first]} for {wanted[first]}"

    def _trial(self, number):
        if number == len(self.trials):
            trial = _trial(np.random.default_rng(number), OVERFLOWS[number % len(OVERFLOWS)])
            trial = _correctly_rounded if number == TRIALS - 1 else trial
            self.trials.append(interpret(self.module, self.inputs, evaluate=trial))
        return self.trials[number]


def _same(a, b):
    return np.asarray((a == b) | ((a != a) & (b != b)))
