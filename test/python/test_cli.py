"""The `dlcomp` command."""

import json
import math
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from dlcomp import CompilerFault, compile
from dlcomp.cli.arrays import inputs_for, write_arrays
from dlcomp.cli.compare import relative_error
from dlcomp.cli.main import main
from onnx_text import identity
from test_api import MODEL, convolution


@pytest.fixture(autouse=True)
def folder_with_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "model.onnx")


def dlcomp(line, status=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_compile_demo():
    assert "agrees with onnx's reference" in dlcomp("demo").stdout


def test_compile_and_run_between_files():
    np.savez("in.npz", x=np.ones((2, 3), np.float32))
    printed = dlcomp("run model.onnx --input in.npz --output out.npz --json").stdout
    assert json.loads(printed) == {"outputs": {"y": {"dtype": "float32", "shape": [2, 3]}}}
    assert np.load("out.npz")["y"].tolist() == [[2, 3, 4]] * 2


@pytest.mark.parametrize("reference", ["onnxruntime", "onnx's reference"])
def test_compile_and_check(reference, monkeypatch):
    if reference != "onnxruntime":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report = json.loads(dlcomp("check model.onnx --shape x=4x3 --json").stdout)
    assert (report["passed"], report["reference"]) == (True, reference)


def test_compile_and_bench():
    report = json.loads(dlcomp("bench model.onnx --seconds 0 --threads 1 --json").stdout)
    assert (report["threads"], report["runs"]) == (1, 3)


def test_compile_what_was_imported():
    assert "dlgraph.add" in dlcomp("import model.onnx").stdout
    dlcomp("import model.onnx -o model.mlir")
    assert dlcomp("run model.mlir").stdout == dlcomp("run model.onnx").stdout


def test_winograd_can_be_turned_off():
    onnx.save(convolution(), "conv.onnx")
    assert "winograd" in dlcomp("import conv.onnx --to dltensor").stdout
    assert "winograd" not in dlcomp("import conv.onnx --to dltensor --no-winograd").stdout
    dlcomp("run model.onnx --no-winograd")


def test_check_fails_on_a_wrong_result(monkeypatch):
    wrong = compile(MODEL)
    monkeypatch.setattr(wrong, "run", lambda inputs: {"y": inputs["x"]})
    monkeypatch.setattr("dlcomp.api.compile", lambda path, **options: wrong)
    assert "DIFFERS" in dlcomp("check model.onnx", status=1).stdout


def test_exit_statuses(monkeypatch):
    assert dlcomp("run absent.onnx", status=1).stderr.startswith("error: cannot read the model")
    assert "x=1x3x224x224" in dlcomp("run model.onnx --shape x=1,3", status=2).stderr

    def break_down(path, **options):
        raise CompilerFault("crashed")

    monkeypatch.setattr("dlcomp.api.compile", break_down)
    assert dlcomp("run model.onnx", status=70).stderr == "error: crashed\n"


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_arrays_survive_a_file(dtype):
    model = compile(identity(file=(dtype, 2, 3)))
    seeded = inputs_for(model.inputs, None)
    write_arrays(Path("arrays.npz"), seeded)
    assert relative_error(inputs_for(model.inputs, Path("arrays.npz"))["file"], seeded["file"]) == 0


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1.0, 3.0], [1.0, 4.0], 0.25),
        ([math.nan, math.inf, 1.0], [math.nan, math.inf, 2.0], 0.5),
        ([math.nan], [1.0], math.inf),
        ([1.0], [1.0, 1.0], math.inf),
        ([10**9], [10**9 + 1], math.inf),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == error
