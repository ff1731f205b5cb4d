"""Runs every function of the passes' lit tests, before and after the pass that it tests."""

import re
from pathlib import Path

import numpy as np
import pytest

from dlcomp.compiler.stages import PIPELINES
from dlcomp.dialects import dtypes, functions
from dlcomp.dialects.files import read_module
from dlcomp.dialects.interpreter import interpret
from dlcomp.dialects.tensor import DYNAMIC
from dlcomp.dialects.verify import verify
from dlcomp.errors import DlcompError
from dlcomp.passes.pipeline import Step, run_pipeline
from dlcomp.passes.registry import load_builtin_passes

LIT = Path(__file__).parents[1] / "lit"
NAMES = [
    "absorb",
    "branches",
    "chains",
    "cse",
    "dce",
    "fold",
    "hoist",
    "ranges",
    "recognise",
    "roots",
    "simplify",
    "sink",
]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def seeded_inputs(function, seed):
    """Odd seeds put one NaN, infinity or zero into each float input. Dynamic sizes vary too."""
    random = np.random.default_rng(seed)
    dynamic, inputs = {}, []
    for number, port in enumerate(functions.type_of(function).inputs):
        names = functions.axis_names(function, number)
        shape = [
            dynamic.setdefault(name or (number, axis), random.integers(1, 5)) if n == DYNAMIC else n
            for axis, (n, name) in enumerate(zip(port.shape, names))
        ]
        dtype = dtypes.from_mlir(port.element_type)
        if dtypes.kind(dtype) != "float":
            inputs.append(np.asarray(random.integers(0, 4, shape)).astype(dtype))
            continue
        inputs.append(np.asarray(random.normal(size=shape)).astype(dtype))
        if seed % 2 and inputs[-1].size:
            inputs[-1].flat[random.integers(inputs[-1].size)] = SPECIAL_FLOATS[(seed + number) % 5]
    return inputs


def outcomes(module, seeds=range(10)):
    """For each function and seed: the results, or the message of the check that failed."""
    found = {}
    for function in functions.definitions(module.operation):
        name = functions.name_of(function)
        for seed in seeds:
            try:
                found[name, seed] = interpret(module, seeded_inputs(function, seed), function=name)
            except DlcompError as error:
                found[name, seed] = error.cause
    return found


def assert_same_outcomes(actual, expected):
    assert actual.keys() == expected.keys()
    for case, wanted in expected.items():
        if isinstance(wanted, str) or isinstance(actual[case], str):
            assert actual[case] == wanted, case
            continue
        for got, want in zip(actual[case], wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), case
            if dtypes.kind(want.dtype) != "float":
                np.testing.assert_array_equal(got, want, err_msg=str(case))
                continue
            slack = 16 * float(np.finfo(want.dtype).eps)
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, 0, slack * largest, err_msg=str(case))


def with_nan_for_infinity(found):
    return {case: [np.where(np.isinf(x), np.nan, x) for x in xs] for case, xs in found.items()}


def passes_of(path):
    return re.findall(r" --([\w-]+)", path.read_text().partition("|")[0])


@pytest.mark.parametrize("name", NAMES)
def test_pass_keeps_results_and_failed_checks(name):
    load_builtin_passes()
    path = LIT / "passes" / f"{name}.mlir"
    module = read_module(path)
    text, expected = str(module), outcomes(module)
    run_pipeline(module.operation, [Step(name) for name in passes_of(path)])
    verify(module.operation)
    assert str(module) != text
    actual = outcomes(module)
    if name == "chains":  # Regrouped products may have an infinity for a NaN, or the reverse.
        actual, expected = with_nan_for_infinity(actual), with_nan_for_infinity(expected)
    assert_same_outcomes(actual, expected)


def test_every_graph_pass_has_lit_tests():
    tested = {name for path in LIT.rglob("*.mlir") for name in passes_of(path)}
    assert set(PIPELINES["dlgraph"]) <= tested
