"""Code that was written for ONNX Runtime, and the ways to call a model."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import dlcomp
from networks import compiled_late, endless
from onnx_text import parse
from programs import run_python

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    model = parse("""(float[n, 3] x, double[1] k) => (float[n, 3] y, int64[2] z, double[1] m)
        <double[1] k = {2}> { y = Relu(x)  z = Shape(x)  m = Neg(k) }""")
    model.producer_name, model.model_version, model.doc_string = "maker", 7, "words"
    onnx.helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, path := tmp_path_factory.mktemp("session") / "model.onnx")
    return path


def ordinary_program(ort, path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    ports = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
    meta = session.get_modelmeta()
    runs = session.run(None, {"x": X}), session.run(["m", "y"], {"x": X, "k": np.float64([5])})
    return [
        [[(port.name, port.type, port.shape) for port in group] for group in ports],
        (meta.producer_name, meta.graph_name, meta.version, meta.description),
        meta.custom_metadata_map,
        session.get_providers(),
        [[(x.dtype, x.tolist()) for x in outputs] for outputs in runs],
    ]


def test_a_program_for_onnx_runtime_sees_the_same(path, tmp_path):
    expected = ordinary_program(onnxruntime, path)
    dlcomp.compile(path).save(tmp_path / "model.dlc")
    for source in (path, str(path), path.read_bytes(), tmp_path / "model.dlc"):
        assert ordinary_program(dlcomp, source) == expected


def test_mistakes_are_named(path):
    with pytest.warns(UserWarning, match="no provider 'CUDAExecutionProvider'"):
        session = dlcomp.InferenceSession(path, providers=[("CUDAExecutionProvider", {})])
    with pytest.raises(dlcomp.DlcompError, match="no output 'q'"):
        session.run(["q"], {"x": X})
    with pytest.raises(dlcomp.DlcompError, match="providers by keyword"):
        dlcomp.InferenceSession(path, ["CPUExecutionProvider"])


def test_models_and_sessions_go_to_worker_processes(path):
    late = dlcomp.compile(compiled_late())
    model, session = dlcomp.compile(path, threads=1), dlcomp.InferenceSession(path)
    assert pickle.loads(pickle.dumps(model)).threads == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        assert workers.submit(model, X).result()[1].tolist() == [2, 3]
        assert workers.submit(session.run, ["m"], {"x": X}).result()[0].tolist() == [-2]
        assert workers.submit(late, X, [1]).result().tolist() == X.cumsum(1).tolist()


def test_the_caller_may_supply_outputs(path):
    model, y = dlcomp.compile(path), np.full((3, 2), 9, np.float32).T
    outputs = model.run({"x": X - 2}, out={"y": y})
    assert outputs["y"] is y and list(outputs) == ["y", "z", "m"]
    assert y.tolist() == [[0, 0, 0], [1, 2, 3]]
    with pytest.raises(dlcomp.DlcompError, match=r"out\['z'\] is float64 of shape 2"):
        model.run({"x": X}, out={"y": y, "z": np.zeros(2)})
    assert y.tolist() == [[0, 0, 0], [1, 2, 3]]


def test_another_thread_runs_meanwhile_and_can_stop_the_run():
    session, options = dlcomp.InferenceSession(endless().SerializeToString()), dlcomp.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(dlcomp.DlcompError, match="terminate"):
        session.run(None, {"count": np.array(2**62)}, options)


def test_many_calls_do_not_grow_memory(path):
    code = f"""
        import contextlib, numpy as np, dlcomp
        session, x = dlcomp.InferenceSession("{path}"), np.ones((64, 3), np.float32)
        def resident_after(calls):
            for number in range(calls):
                session.run(None, {{"x": x[: number % 64]}})
                if number % 10 == 0:
                    with contextlib.suppress(dlcomp.DlcompError):
                        session.run(None, {{"x": x.T}})
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        print(-resident_after(2000) + resident_after(100_000))"""
    assert int(run_python(code)) < 300_000  # Leaking one pointer a call would take 800,000.
