"""Runs the lit tests of the later passes and the traps: interpreted, and as native code."""

import numpy as np
import pytest

import native
from dlcomp.compiler.plugins import load_plugin
from dlcomp.compiler.stages import PIPELINES
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.passes.infra.pipeline import run_pipeline
from interpreted import run_interpreted
from lit_files import as_one_model, passes_of, seeded_inputs
from onnx_text import parse
from places import LIT

PASS_TESTS = [
    "atrous",
    "attention",
    "destinations",
    "fuse",
    "half_operands",
    "img2col",
    "winograd_integers",
    "layouts",
    "early_results",
    "padding",
    "horizontal_fusion",
    "pointwise_bands",
    "pooling",
    "tangled_views",
    "visible_keys",
]
TRAPS = ["01", "02", "04", "05", "06", "07", "11", "13", "14", "15", "16", "18", "19"]
FINITE_SEEDS, SEEDS = [0, 2, 4], [0, 1, 2, 3, 5]


def assert_results_are_kept(path, seeds, tolerance=2e-6):
    load_plugin(LIT / "traps" / "Inputs" / "plugin.py")
    steps, module = passes_of(path), as_one_model(path)
    entry = functions.entry(module.operation)
    runs = [seeded_inputs(entry, seed, largest_size=9) for seed in seeds]
    expected = [interpret(module, inputs) for inputs in runs]

    run_pipeline(module.operation, steps)
    verify(module.operation)
    # A pass may have changed an argument's element type.
    typed = seeded_inputs(entry, 0)
    runs = [[x.astype(like.dtype) for x, like in zip(inputs, typed)] for inputs in runs]
    for inputs, wanted in zip(runs, expected):
        native.assert_agree(interpret(module, inputs), wanted, tolerance)

    model = native.load(module, _stage_to_resume_from(steps))
    for inputs, wanted in zip(runs, expected):
        native.assert_agree(native.run(model, inputs), wanted, tolerance)


def _stage_to_resume_from(steps):
    names = [step.name for step in steps]
    if "fuse" in names:
        return "dltensor"
    return "dlgraph" if set(names) & set(PIPELINES["dltensor"]) else None


@pytest.mark.parametrize("name", PASS_TESTS)
def test_pass(name):
    assert_results_are_kept(LIT / "passes/tensor" / f"{name}.mlir", SEEDS)


def test_winograd():
    """It loses a few bits."""
    assert_results_are_kept(LIT / "passes/tensor" / "winograd.mlir", SEEDS, 1e-5)


@pytest.mark.parametrize("number", TRAPS)
def test_trap(number):
    path = max(LIT.glob(f"traps/{number}-*.mlir"))
    assert_results_are_kept(path, FINITE_SEEDS)


def test_an_absent_input_keeps_the_place_of_the_next():
    model = parse("(float[3] x, float high) => (y) { y = Clip(x, , high) }")
    (y,) = run_interpreted(model, {"x": np.float32([-5, 0, 5]), "high": np.float32(1)})
    assert y.tolist() == [-5, 0, 1]
