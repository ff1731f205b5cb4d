"""A compile can stop at any stage, be printed with its weights, and go on in `dlcomp-opt`."""

import pytest

import programs
from dlcomp.compiler.options import STAGES
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.control import cond
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.io.files import module_text, read_module, write_module
from looping import number, repeat
from native import assert_agree, floats, load, lower, run, trace

KERNEL, BIAS, MATRIX = floats(32, 3, 3, 3), floats(32, 1, 1), floats(32, 40)
INPUTS = [[number(count), floats(batch, 3, 8, 8)] for count, batch in ((0, 1), (3, 2))]


def model(count, image):
    features = build.conv(image, build.constant(KERNEL), [1, 1], [1, 1], 1) + build.constant(BIAS)
    pooled = build.reduce(build.tanh(features), "sum", [2, 3]) * 0.1
    scores = Softmax(build.matmul(pooled, build.constant(MATRIX)), 1).build()
    (chosen,) = cond(build.item(count) % 2, lambda: [-scores], lambda: [scores])
    return repeat(count, lambda _, rows: [build.concat([rows, scores], 0)], chosen)


def traced():
    return trace(model, INPUTS[0], [[], ["batch", None, None, None]])


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A file for each stage, from one compile that is never interrupted."""
    folder, module, files = tmp_path_factory.mktemp("stages"), traced(), {}
    for start, stage in zip([None, *STAGES], STAGES):
        files[stage] = folder / f"{stage}.mlir"
        write_module(lower(module, stage, start), files[stage])
    return files


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_parses_back(stopped, stage):
    module = read_module(stopped[stage])
    assert module_text(module) == stopped[stage].read_text()
    assert any(
        module.context.weights[key].nbytes >= MATRIX.nbytes for key in module.context.weights
    )


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_resuming_gives_the_same_code(stopped, stage):
    resumed = lower(read_module(stopped[stage]), STAGES[-1], stage)
    assert str(resumed) == str(read_module(stopped[STAGES[-1]]))


def test_a_model_that_stopped_at_every_stage_runs(tmp_path):
    tool, path = programs.script("dlcomp-opt"), tmp_path / "traced.mlir"
    write_module(traced(), path)
    for start, stage in zip([None, *STAGES], STAGES):
        flags = [f"--from={start}"] * bool(start) + [f"--to={stage}"]
        programs.run(tool, path, *flags, "-o", path := tmp_path / f"{stage}.mlir")
    compiled = load(read_module(path), STAGES[-1])
    for inputs in INPUTS:
        assert_agree(run(compiled, inputs), interpret(traced(), inputs), 1e-5)
