"""`dlcomp check` on what ONNX Runtime's tools write: a right result passes, a wrong one fails."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from dlcomp.runtime.model import Model
from networks import with_weights
from onnx_text import parse
from programs import invoke
from seeded import floats

LAYERS = """(float[5, 2, 64] x) => (float[5, 1, 2, 64] y) {
    a = MatMul(x, u)  b = Tanh(a)  c = LSTM<hidden_size = 16>(b, w, r)  y = MatMul(c, v) }"""


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": floats(5, 2, 64, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


def bnb4(kind):
    def write(source, path):
        (quantizer := MatMulBnb4Quantizer(onnx.load(source), kind, 16)).process()
        onnx.save(quantizer.model.model, path)

    return write


TOOLS = {
    "float16": lambda source, path: onnx.save(convert_float_to_float16(onnx.load(source)), path),
    "dynamic": lambda *paths: quantization.quantize_dynamic(*paths, reduce_range=True),
    "by channel": lambda *paths: quantization.quantize_dynamic(
        *paths, per_channel=True, reduce_range=True
    ),
    "QDQ": lambda *paths: quantization.quantize_static(*paths, Samples(), reduce_range=True),
    "FP4": bnb4(0),
    "NF4": bnb4(1),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_the_tolerance_suits_the_model(tool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = with_weights(parse(LAYERS), u=(64, 64), w=(1, 64, 64), r=(1, 64, 16), v=(16, 64))
    onnx.save(model, "float.onnx")
    TOOLS[tool]("float.onnx", "model.onnx")
    report = json.loads(invoke("check model.onnx --json").stdout)
    assert (report["tolerance"] == 1e-4) == tool.endswith("4") and report["tolerance"] < 0.15
    right, wrong = Model.run, 1 + (0.02 if tool == "float16" else 0.2)
    monkeypatch.setattr(
        Model,
        "run",
        lambda *x: {k: np.multiply(y, wrong, dtype=y.dtype) for k, y in right(*x).items()},
    )
    assert "DIFFERS" in invoke("check model.onnx", status=1).stdout


def test_a_size_that_is_computed_from_floats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """(float16[16] x) => (float16[2, 2, 2, 2] y)
        <float[4] half = {0.5, 0.5, 0.5, 0.5}, float four = {4}> {
        a = Mul(half, four)  sizes = Cast<to = 7>(a)  y = Reshape(x, sizes) }"""
    onnx.save(parse(text), "model.onnx")
    assert json.loads(invoke("check model.onnx --json").stdout)["tolerance"] < 0.01
