"""Runs every function of the passes' lit tests, before and after the pass that it tests."""

import numpy as np
import pytest

from dlcomp.compiler.stages import PIPELINES
from dlcomp.dialects.core import dtypes, functions
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.io.files import read_module
from dlcomp.errors import DlcompError
from dlcomp.passes.infra.pipeline import run_pipeline
from lit_files import passes_of, seeded_inputs
from places import LIT

NAMES = [
    "autodiff/gradient_marks",
    "graph/composites",
    "graph/constant_folding",
    "graph/control_flow",
    "graph/crops",
    "graph/hoist",
    "graph/known_scatters",
    "graph/lookup_tables",
    "graph/matrix_chains",
    "graph/roots",
    "graph/simplify",
    "graph/sink_views",
    "graph/unsigned_activations",
    "graph/value_ranges",
    "graph/weight_folding",
    "infra/cse",
    "infra/dce",
]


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


@pytest.mark.parametrize("name", NAMES)
def test_pass_keeps_results_and_failed_checks(name):
    path = LIT / "passes" / f"{name}.mlir"
    module = read_module(path)
    text, expected = str(module), outcomes(module)
    run_pipeline(module.operation, passes_of(path))
    verify(module.operation)
    assert str(module) != text
    actual = outcomes(module)
    if name == "graph/matrix_chains":  # Regrouping may swap infinities and NaNs.
        actual, expected = with_nan_for_infinity(actual), with_nan_for_infinity(expected)
    assert_same_outcomes(actual, expected)


def test_every_graph_pass_has_lit_tests():
    tested = {step.name for path in LIT.rglob("*.mlir") for step in passes_of(path)}
    assert {
        name.partition("{")[0] for name in PIPELINES["dlgraph"] + PIPELINES["dltensor"]
    } <= tested
