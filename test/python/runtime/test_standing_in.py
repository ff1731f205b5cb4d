"""The wider interface of ONNX Runtime, and taking its name."""

import os
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import dlcomp
from onnx_text import parse, save_with_external_data, with_initializers
from programs import dlcomp as command
from programs import run, run_python, script

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def scaling():
    model = parse("(float[n, 3] x) => (float[n, 3] y, float[m] z) { y = Mul(x, w)  z = Unique(x) }")
    return with_initializers(model, w=np.float32([1, 2, 3]))


def session_of(ort, model, options=None):
    return ort.InferenceSession(model.SerializeToString(), options)


def values_and_bindings(ort):
    session, value = session_of(ort, scaling()), ort.OrtValue.ortvalue_from_numpy(x := X.copy())
    seen = [value.shape(), value.data_type(), value.element_type(), value.device_name()]
    seen += [value.data_ptr() == x.ctypes.data, value.tensor_size_in_bytes(), value.is_tensor()]
    seen += [y.numpy() for y in session.run_with_ort_values(["z"], {"x": value})]
    binding, y = session.io_binding(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for factor in (1, 2):
        value.update_inplace(X * factor)
        session.run_with_iobinding(binding)
        seen += [
            y.copy(),
            *binding.copy_outputs_to_cpu(),
            binding.get_outputs()[1].data_ptr() == y.ctypes.data,
        ]
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    return [*seen, x]


def options_that_change_the_model(ort):
    options, weight = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6, 7]))
    options.add_initializer("w", weight)
    options.add_free_dimension_override_by_name("n", 2)
    options.intra_op_num_threads = -1
    session = session_of(ort, scaling(), options)
    return [
        session.get_inputs()[0].shape,
        *session.run(None, {"x": X}),
        *session_of(ort, scaling()).run(None, {"x": X}),
    ]


def calls_that_a_compiled_model_would_refuse(ort):
    text = """(float[n] a, float[n] b, float[n] c, float k) => (float[n] y)
        { s = Add(a, c)  t = Mul(b, k)  y = Concat<axis = 0>(s, t) }"""
    session, seen = session_of(ort, parse(text)), []
    for sizes in ((2, 2, 2), (2, 3, 2), (2, 3, 1), (2, 2, 2)):
        feeds = {name: np.arange(n, dtype=np.float32) for name, n in zip("abc", sizes)}
        seen += session.run(None, feeds | {"k": np.float32([2])})
    return [*seen, *(x.shape for x in (*session.get_inputs(), *session.get_outputs()))]


def in_the_background(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = session_of(ort, scaling(), options)
    session.run_async(
        ["y"], {"x": X}, lambda y, tag, error: answers.put([y[0].copy(), tag, error]), "tag"
    )
    return answers.get(timeout=60)


@pytest.mark.parametrize(
    "program",
    [
        values_and_bindings,
        options_that_change_the_model,
        calls_that_a_compiled_model_would_refuse,
        in_the_background,
    ],
)
def test_a_program_sees_what_it_sees_on_onnx_runtime(program):
    np.testing.assert_equal(program(dlcomp), program(onnxruntime))


def test_memory_that_is_bound_twice_becomes_state():
    session = session_of(dlcomp, parse("(float[n] x) => (y) { y = Add(x, x) }"))
    binding, value = session.io_binding(), dlcomp.OrtValue.ortvalue_from_numpy(np.float32([1, 2]))
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == value.numpy().tolist() == [8, 16]
    assert session._variants.with_state({"x": "y"}).outputs == []


SEVERAL = """(float[n] x, int64[1] at) => (y, again, square, same) {
    y = Neg(x)  again = Identity(y)  picked = Gather(y, at)  square = Mul(y, picked)
    same = Identity(x)
}"""


def run_bound(session, inputs, out):
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in out.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)


def test_a_bound_output_is_computed_in_its_memory():
    session, x = session_of(dlcomp, parse(SEVERAL)), np.arange(99, dtype=np.float32)
    out = {name: np.zeros(100, np.float32)[1:] for name in ("y", "again", "square", "same")}
    inputs = {"x": x, "at": np.array([2])}
    results = session._variants.plain._run_into(inputs, None, out)
    assert np.shares_memory(results["square"], out["square"])
    run_bound(session, inputs, out)
    np.testing.assert_array_equal([*out.values()], [-x, -x, 2 * x, x])
    assert not np.shares_memory(session.run(["square"], inputs)[0], out["square"])


def test_bound_memory_may_overlap_an_input_and_must_have_the_outputs_shape():
    session, memory = session_of(dlcomp, parse(SEVERAL)), np.arange(100, dtype=np.float32)
    x, inputs = memory[:-1].copy(), {"x": memory[:-1], "at": np.array([2])}
    run_bound(session, inputs, out := {"y": memory[1:], "same": np.zeros_like(x)})
    np.testing.assert_array_equal([*out.values()], [-x, x])
    for shape in (98,), (9, 11):
        with pytest.raises(dlcomp.DlcompError, match="'square' is float32 of shape 99"):
            run_bound(session, inputs, {"square": np.zeros(shape, np.float32)})


def test_the_errors_are_of_onnx_runtimes_classes(tmp_path):
    options = dlcomp.SessionOptions()
    options.add_initializer("w", dlcomp.OrtValue.ortvalue_from_numpy(X))
    onnx.save(
        parse("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }"),
        tmp_path / "gone.onnx",
    )
    orphan = dlcomp.InferenceSession(tmp_path / "gone.onnx")
    (tmp_path / "gone.onnx").unlink()
    for kind, message, call in [
        ("NoSuchFile", "no such file", lambda: dlcomp.InferenceSession(tmp_path / "absent")),
        ("InvalidProtobuf", "no ONNX model", lambda: dlcomp.InferenceSession(b"\xff\xff")),
        (
            "InvalidArgument",
            "has shape 3x2",
            lambda: session_of(dlcomp, scaling()).run(None, {"x": X.T}),
        ),
        ("Fail", "'w' is float32 of shape 3, but", lambda: session_of(dlcomp, scaling(), options)),
        ("Fail", "has changed or is gone", lambda: orphan.run(None, {"a": X[0], "b": X[:, 0]})),
        (
            "InvalidArgument",
            "no device 'cuda'",
            lambda: orphan.io_binding().bind_output("y", "cuda"),
        ),
    ]:
        with pytest.raises(getattr(dlcomp, kind), match=message):
            call()


def test_onnx_runtimes_own_options_are_refused_only_if_they_hide_an_initializer():
    options, weight = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(X[1])
    assert session_of(dlcomp, scaling(), options).run(["y"], {"x": X})[0][1].tolist() == [3, 8, 15]
    options.add_initializer("w", weight)
    with pytest.raises(dlcomp.DlcompError, match="replace initializers"):
        session_of(dlcomp, scaling(), options)


def test_the_optimized_model_is_one_that_onnx_runtime_reads(tmp_path):
    save_with_external_data(scaling(), tmp_path / "model.onnx")
    options = dlcomp.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ours = dlcomp.InferenceSession(tmp_path / "model.onnx", options).run(None, {"x": X})
    theirs = onnxruntime.InferenceSession((tmp_path / "optimized.onnx").read_bytes())
    np.testing.assert_equal(ours, theirs.run(None, {"x": X}))


PROGRAM = """
import importlib.metadata, multiprocessing, sys
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, NoSuchFile
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.io_binding_helper import TypeHelper

def total():
    return ort.InferenceSession(sys.argv[1]).run(["y"], {"x": [[1, 1, 1]]})[0].sum()

if __name__ == "__main__":
    assert importlib.metadata.version("onnxruntime") == ort.__version__
    assert TypeHelper.ort_type_to_onnx_type("tensor(int64)") == 7
    try:
        quantize_dynamic("a", "b", weight_type=QuantType.QInt8)
    except Exception as error:
        print("has no onnxruntime.quantization.quantize_dynamic" in str(error))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(total(), pool.apply(total), sys.argv[2:])
    assert "onnxruntime_pybind11" not in open("/proc/self/maps").read()
    sys.exit(3)
"""


def test_exec_runs_a_script_or_a_module_and_its_children(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    dlcomp.compile(scaling()).save(tmp_path / "model.dlc")  # ONNX Runtime could not run it.
    for form in (["program.py"], ["-m", "program"]):
        line = [script("dlcomp"), "exec", *form, "model.dlc", "--help", "-m"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (3, "True\n6.0 6.0 ['--help', '-m']\n"), (
            done.stderr
        )


def test_replacing_comes_before_the_import():
    with pytest.raises(dlcomp.DlcompError, match="has been imported already"):
        dlcomp.replace_onnxruntime()
    code = """
        import dlcomp
        dlcomp.replace_onnxruntime()
        import onnxruntime.backend
        dlcomp.replace_onnxruntime()
        is_ours = onnxruntime.InferenceSession is dlcomp.InferenceSession
        print(is_ours, onnxruntime.backend.supports_device("CPU"))"""
    assert run_python(code) == "True True"


def test_a_prepared_folder_needs_no_compiler_and_never_serves_other_weights(tmp_path):
    save_with_external_data(scaling(), tmp_path / "model.onnx")
    (tmp_path / "program.py").write_text(
        "import onnxruntime as ort, sys\n"
        "y = ort.InferenceSession('model.onnx').run(['y'], {'x': [[1, 1, 1]]})[0]\n"
        "print(y.sum(), 'dlcomp.api' in sys.modules)"
    )
    assert command("exec", "--prepare", "made", "program.py", cwd=tmp_path) == "6.0 True\n"
    line = sys.executable, "-c", "import dlcomp; dlcomp.replace_onnxruntime(); import program"
    options = {"cwd": tmp_path, "env": os.environ | {"DLCOMP_PREPARED": "made"}}
    assert run(*line, **options) == "6.0 False\n"
    (tmp_path / "weights.bin").write_bytes(np.float32([1, 2, 4]).tobytes())
    assert run(*line, **options) == "7.0 True\n"
