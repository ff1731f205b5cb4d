"""The `dlcomp` command."""

import json
import math
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from dlcomp import CompilerFault, compile
from dlcomp.cli.arrays import inputs_for, write_arrays
from dlcomp.runtime.comparison import relative_error
from networks import biased, compiled_late, convolution
from onnx_text import identity, parse, source
from programs import invoke


@pytest.fixture(autouse=True)
def folder_with_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(biased(), "model.onnx")


def test_compile_demo():
    assert "agrees with onnx's reference" in invoke("demo").stdout


def test_compile_and_run_between_files():
    np.savez("in.npz", x=np.ones((2, 3), np.float32))
    printed = invoke("run model.onnx --input in.npz --output out.npz --json").stdout
    assert json.loads(printed) == {"outputs": {"y": {"dtype": "float32", "shape": [2, 3]}}}
    assert np.load("out.npz")["y"].tolist() == [[2, 3, 4]] * 2


@pytest.mark.parametrize("reference", ["onnxruntime", "onnx's reference"])
def test_compile_and_check(reference, monkeypatch):
    if reference != "onnxruntime":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report = json.loads(invoke("check model.onnx --shape x=4x3 --json").stdout)
    assert (report["passed"], report["reference"]) == (True, reference)


def test_compile_and_bench():
    report = json.loads(invoke("bench model.onnx --seconds 0 --threads 1 --json").stdout)
    assert (report["threads"], report["runs"]) == (1, 3)


def test_compile_what_was_imported():
    assert "dlgraph.add" in invoke("import model.onnx").stdout
    invoke("import model.onnx -o model.mlir")
    assert invoke("run model.mlir").stdout == invoke("run model.onnx").stdout


def test_run_and_bench_what_was_compiled():
    assert invoke("compile model.onnx -o model.dlc").stdout == "wrote model.dlc\n"
    for shape in ("", "--shape x=5x3"):
        assert invoke(f"run model.dlc {shape}").stdout == invoke(f"run model.onnx {shape}").stdout
    assert "median" in invoke("bench model.dlc --seconds 0 --threads 1").stdout
    assert "--precision cannot" in invoke("run model.dlc --precision bf16", status=2).stderr
    assert "no input 'z'" in invoke("run model.dlc --shape z=1", status=1).stderr
    assert "expects nx3" in invoke("run model.dlc --shape x=2x4", status=1).stderr
    assert "compiled already" in invoke("compile model.dlc -o other.dlc", status=1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.onnx -o model.onnx", "would replace the model"),
        ("model.onnx -o absent/m.dlc", "cannot write absent/m.dlc"),
        ("model.onnx -o .", "cannot write"),
        ("model.onnx -o m.dlc --target sparc", "unknown target 'sparc'"),
        ("late.onnx -o m.dlc", "cannot be compiled ahead of a call"),
        ("late.onnx -o libm.so --emit c-library", "cannot be compiled ahead of a call"),
        ("list.onnx -o libm.so --emit c-library", "'y' is a sequence"),
        ("model.onnx -o absent/libm.a --emit c-library", "absent is not a folder"),
        ("model.onnx -o libm.so --emit c-library --name a-b", "cannot begin the names"),
        ("model.onnx -o libm.so --emit c-library --target x86-64,aarch64", "for both"),
    ],
)
def test_a_refused_compile_writes_nothing(line, message):
    onnx.save(compiled_late(), "late.onnx")
    onnx.save(parse("(float[2] x) => (y) { y = SequenceConstruct(x) }"), "list.onnx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in invoke(f"compile {line}", status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.fixture
def two_inputs():
    onnx.save(parse("(float[2] a, float[2] b) => (y) { y = Sub(a, b) }"), "sub.onnx")
    Path("set").mkdir()
    for number, (name, value) in enumerate(
        {"a": np.float32([5, 7]), "b": np.float32([1, 2])}.items()
    ):
        np.save(f"{name}.npy", value)
        onnx.save_tensor(onnx.numpy_helper.from_array(value, name), f"{name}.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(value), f"set/input_{number}.pb")
    Path("junk.pb").write_bytes(b"\xff" * 9)


@pytest.mark.parametrize(
    "files", ["a.npy b.npy", "b=b.npy a.npy", "b.pb a.pb", "set", "b=set/input_1.pb a=a.npy"]
)
def test_inputs_come_from_each_kind_of_file(two_inputs, files):
    flags = " ".join(f"--input {file}" for file in files.split())
    assert invoke(f"run sub.onnx {flags}").stdout == "y: float32 2 [4.0 5.0]\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("a.npy", "'b'"),
        ("a.pb a.pb", "given twice"),
        ("set a.npy", "got 3 arrays"),
        ("a=set", "has 2 arrays"),
        ("junk.pb", "not an ONNX tensor"),
        ("absent.pb", "cannot read absent.pb"),
    ],
)
def test_bad_input_files_are_refused(two_inputs, files, message):
    flags = " ".join(f"--input {file}" for file in files.split())
    assert message in invoke(f"run sub.onnx {flags}", status=1).stderr


def test_winograd_can_be_turned_off():
    onnx.save(convolution(), "conv.onnx")
    assert "winograd" in invoke("import conv.onnx --to dltensor").stdout
    assert "winograd" not in invoke("import conv.onnx --to dltensor --no-winograd").stdout
    invoke("run model.onnx --no-winograd")


def test_check_fails_on_a_wrong_result(monkeypatch):
    wrong = compile(biased())
    monkeypatch.setattr(wrong, "run", lambda inputs: {"y": inputs["x"]})
    monkeypatch.setattr("dlcomp.api.compile", lambda path, **options: wrong)
    assert "DIFFERS" in invoke("check model.onnx", status=1).stdout


@pytest.mark.parametrize("flags", ["", "--bisect"])
def test_check_fails_on_what_is_right_only_for_sizes_of_one(flags):
    onnx.save(parse("(float[a, b] x) => (y) { y = Softmax(x) }"), "m.onnx")
    Path("plugin.py").write_text("""
from dlcomp.extend import Patterns, dlgraph, register_pass
patterns = Patterns()
@patterns.pattern
def wrong(op: dlgraph.composites.Softmax):
    return op.input * 0 + 1
register_pass("wrong", before="simplify")(lambda root: patterns.apply(root))
""")
    invoke(f"check m.onnx --plugin plugin.py --shape x=1x1 {flags}")
    assert "DIFFERS" in invoke(f"check m.onnx --plugin plugin.py {flags}", status=1).stdout


@pytest.mark.parametrize(
    ("text", "largest"),
    [
        ("(float[a, b] x) => (y) { y = Neg(x) }", {"x": [2, 19]}),
        ("(float[?, ?] x, float[?, ?] z) => (y) { y = Add(x, z) }", {"x": [2, 32], "z": [2, 32]}),
        ("(float[a, b] x) => (y) { y = MatMul(x, x) }", {"x": [3, 3]}),
        ("(float[n] x) => (y) <int64[1] to = {1}> { y = Reshape(x, to) }", {"x": [1]}),
        ("(float[n] x, float[n] w) => (y) <float[2] w = {1, 2}> { y = Mul(x, w) }", {"x": [2]}),
        (
            "(float[n, 1, h, w] x) => (y) { y = SpaceToDepth<blocksize = 16>(x) }",
            {"x": [2, 1, 64, 96]},
        ),
    ],
    ids=["free", "unnamed", "square", "only one", "default", "multiples"],
)
def test_check_finds_sizes_that_the_model_takes(text, largest):
    onnx.save(parse(text), "m.onnx")
    assert largest in json.loads(invoke("check m.onnx --json").stdout)["shapes"]


@pytest.mark.parametrize("flags", ["", "--bisect"])
def test_check_passes_over_an_image_that_is_smaller_than_its_window(flags):
    pool = "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2]>(x)"
    onnx.save(parse(f"(float[n, 1, h, w] x) => (y) {{ {pool} }}"), "m.onnx")
    assert "passing over x=3x1x2x5" in invoke(f"check m.onnx {flags}").stderr


def test_outputs_can_be_thrown_away():
    invoke("run model.onnx -o /dev/null")


def test_suffixes_may_be_in_upper_case(two_inputs):
    Path("M.ONNXTXT").write_text(source("(float[2] a, float[2] b) => (y) { y = Sub(a, b) }"))
    Path("a.pb").rename("A.PB")
    invoke("check M.ONNXTXT")
    invoke("import M.ONNXTXT -o M.MLIR")
    assert invoke("run M.MLIR --input A.PB --input b.npy").stdout == "y: float32 2 [4.0 5.0]\n"
    assert "no other runtime" in invoke("check M.MLIR", status=1).stderr


def test_exit_statuses(monkeypatch):
    assert invoke("run absent.onnx", status=1).stderr.startswith("error: cannot read the model")
    assert "x=1x3x224x224" in invoke("run model.onnx --shape x=1,3", status=2).stderr

    def break_down(path, **options):
        raise CompilerFault("crashed")

    monkeypatch.setattr("dlcomp.api.compile", break_down)
    assert invoke("run model.onnx", status=70).stderr == "error: crashed\n"


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_arrays_survive_a_file(dtype):
    model = compile(identity(file=(dtype, 2, 3)))
    x = -inputs_for(model.inputs)["file"]  # Not what it would give without the file.
    write_arrays(Path("arrays.npz"), {"file": x})
    assert relative_error(inputs_for(model.inputs, ["arrays.npz"])["file"], x) == 0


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
