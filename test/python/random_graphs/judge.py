"""Runs cases, many side by side in one model, and says how their results differ."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import onnx
import onnxruntime
from ml_dtypes import finfo

from dlcomp.dialects.core.declare import Trait
from dlcomp.dialects.dlgraph.elementwise import Abs, Cast, Floor, Max, Min, Neg, Round, Select
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.frontend.onnx import import_onnx
from fences import run_fenced
from native import caches_of, load, lower
from random_graphs.draft import is_float
from random_graphs.float64 import Reference, decompose, is_sum
from random_graphs.generate import Case, as_model

ROUNDINGS = 32
"""An error may be this many roundings of the largest result, or..."""
NOISE_MARGIN = 16
"""...this many times what one rounding after each op does to the result."""
_EXACT = Abs | Cast | Floor | Max | Min | Neg | Round | Select


def side_by_side(cases):
    """One case, whose runs are the hostile ones too."""
    graph, runs = onnx.GraphProto(name="many"), [{} for _ in _all_runs(cases[0])]
    for number, case in enumerate(cases):
        own = onnx.GraphProto()
        own.CopyFrom(case.model.graph)
        _add_prefix(own, f"g{number}_")
        graph.MergeFrom(own)
        for merged, inputs in zip(runs, _all_runs(case)):
            merged.update({f"g{number}_{name}": array for name, array in inputs.items()})
    return Case(as_model(graph), runs)


def _all_runs(case):
    return [*case.runs, *case.hostile_runs]


def _add_prefix(graph, prefix):
    for named in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        named.name = prefix + named.name
    for axis in (axis for info in graph.input for axis in info.type.tensor_type.shape.dim):
        if axis.dim_param:
            axis.dim_param = prefix + axis.dim_param
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _add_prefix(attribute.g, prefix)


def _imported(case):
    return import_onnx(case.model.SerializeToString())


def _interpreted(module, case, **keywords):
    return [interpret(module, list(inputs.values()), **keywords) for inputs in case.runs]


def natively(target="host", threads=2, l2_bytes=None):
    """With a tiny cache, small graphs are blocked, packed and fetched for as large ones are."""

    def results(module, case):
        with caches_of(l2_bytes) if l2_bytes else nullcontext():
            model = load(module, target=target, threads=threads)
        return [run_fenced(model, x, at_start=n % 3 == 2) for n, x in enumerate(case.runs)]

    return results


def after_stage(stage, target="x86-64-v4"):
    return lambda module, case: _interpreted(lower(module, stage, target=target), case)


def judge(cases, engine, *, with_onnxruntime=True):
    """For each case: its mismatches in words, and whether ONNX Runtime could run it."""
    merged = side_by_side(cases)
    tame = len(cases[0].runs)
    expected = _interpreted(_imported(merged), Case(merged.model, merged.runs[:tame]))
    actual = engine(import_onnx(merged.model.SerializeToString(), is_portable=False), merged)
    verdicts, start = [], 0
    for case in cases:
        end = start + len(case.model.graph.output)
        ours = [results[start:end] for results in actual]
        oracles = {"the interpreter": [results[start:end] for results in expected]}
        sum_overflows, half_overflows = _overflows(case)
        # The error of a long sum, and the sign of one that overflows, go with the order of its
        # terms. Only the float64 judge allows for that.
        is_by_order = case.has_long_axis or sum_overflows
        # ONNX Runtime keeps float32 between float16 operators, and so does not overflow there.
        is_comparable = with_onnxruntime and not (is_by_order or half_overflows)
        if is_comparable and (theirs := _onnxruntime_results(case)) is not None:
            oracles["ONNX Runtime"] = theirs
        problems = [] if is_by_order else _mismatches(case, ours, oracles)
        problems += _float64_mismatches(case, ours, 0 if is_by_order else tame)
        verdicts.append((problems, len(oracles) > 1))
        start = end
    return verdicts


def _overflows(case):
    """Whether a sum overflows as the graph is written, and whether any float16 is infinite."""
    sums, halves = [], []

    def evaluate(op, operands):
        result = op.evaluate(*operands)
        if is_float(getattr(result, "dtype", np.dtype(int))) and np.isinf(result).any():
            halves.append(result.dtype == np.float16)
            sums.append(is_sum(op) and all(np.isfinite(x).all() for x in operands))
        return result

    _interpreted(decompose(_imported(case)), case, evaluate=evaluate)
    return any(sums), any(halves)


def _onnxruntime_results(case):
    """Not of the hostile runs: its kernels do not all pass NaN on as ONNX defines."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        return [session.run(None, inputs) for inputs in case.runs]
    except Exception:  # It lacks some ops on some types, and refuses some empty tensors.
        return None


def _mismatches(case, ours, oracles):
    noise = cache(lambda: _rounding_noise(case))
    found = []
    for oracle, runs in oracles.items():
        for run, (results, wanted) in enumerate(zip(ours, runs)):
            for number, pair in enumerate(zip(results, wanted, strict=True)):
                if oracle == "ONNX Runtime" and pair[1].dtype == pair[0].dtype == np.float64:
                    pair = [x.astype(np.float32) for x in pair]  # Its constants are floats.
                if _difference(*pair, 0) and (words := _difference(*pair, noise()[run][number])):
                    found.append(f"output {number} of run {run} against {oracle}: {words}")
    return found


def _float64_mismatches(case, ours, first_run):
    module, found = decompose(_imported(case)), []
    for run, inputs in enumerate(_all_runs(case)[first_run:], first_run):
        reference = Reference(module, list(inputs.values()))
        for number, got in enumerate(ours[run]):
            if words := reference.mismatch(number, got):
                found.append(f"output {number} of run {run} against float64: {words}")
    return found


def _difference(got, wanted, noise):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{list(got.shape)} for {wanted.dtype}{list(wanted.shape)}"
    wrong = got != wanted
    if is_float(got.dtype):
        finite = np.isfinite(wanted)
        largest = float(np.abs(wanted[finite]).max(initial=0))
        allowed = max(ROUNDINGS * _rounding(got.dtype) * largest, NOISE_MARGIN * noise)
        with np.errstate(all="ignore"):
            is_near = finite & (np.abs(got.astype(float) - wanted) <= allowed)
        wrong &= ~is_near & ~(np.isnan(got) & np.isnan(wanted))
    if not wrong.any():
        return None
    first = tuple(map(int, np.argwhere(wrong)[0]))
    return f"{wrong.sum()} of {wrong.size} differ; at {first}, {got[first]} for {wanted[first]}"


def _rounding(dtype):
    """Half floats are computed on in float32, so they do not gather errors as the others do."""
    return float(finfo(dtype).eps) / (16 if dtype.itemsize == 2 else 1)


def _rounding_noise(case):
    """For each run and output, how far it moves if each op errs by one rounding.

    This tells a sum that cancels or a division by almost nothing from a wrong number.
    """
    module, random = decompose(_imported(case)), np.random.default_rng(0)

    def blur(op, operands):
        result = op.evaluate(*operands)
        narrows = isinstance(op, Cast) and op.dtype.itemsize < op.input.dtype.itemsize
        computes = narrows or not (isinstance(op, _EXACT) or op.has(Trait.REARRANGES))
        if not op.inputs or not computes or not is_float(np.asarray(result).dtype):
            return result
        sizes = np.abs(np.nan_to_num(result, posinf=0, neginf=0))
        # The terms of a sum may be much larger than the sum.
        scale = max(sizes.max(initial=0), 1) if op.has(Trait.REDUCES) else sizes
        error = random.normal(size=result.shape) * finfo(result.dtype).eps * scale
        return np.asarray(result + error).astype(result.dtype)

    def distance(a, b):
        with np.errstate(all="ignore"):
            gaps = np.abs(a.astype(float) - b.astype(float))
        return float(gaps[np.isfinite(gaps)].max(initial=0))

    clean = _interpreted(module, case)
    trials = [_interpreted(module, case, evaluate=blur) for _ in range(3)]
    return [
        [max(distance(x, trial[run][i]) for trial in trials) for i, x in enumerate(results)]
        for run, results in enumerate(clean)
    ]
