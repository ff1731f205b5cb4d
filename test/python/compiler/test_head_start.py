"""The fork that compiles a model's first kernels while the passes go over the whole."""

import os

import numpy as np
import onnx
import pytest

from dlcomp.compiler import build, head_start
from dlcomp.compiler.options import Options, silent
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.core import functions
from dlcomp.runtime.children import Child
from dlcomp.support.folders import cache_folder
from onnx_text import parse, with_initializers
from seeded import floats

LAYERS = 20


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("DLCOMP_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(head_start, "_is_worthwhile", lambda _: True)
    steps = " ".join(f"y{n} = MatMul(x{n}, w{n}) x{n + 1} = Relu(y{n})" for n in range(LAYERS))
    weights = {f"w{n}": floats(70 + n, 71 + n) for n in range(LAYERS)}
    model = with_initializers(parse(f"(float[n, 70] x0) => (x{LAYERS}) {{ {steps} }}"), **weights)
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def kernel_names(module):
    lowered = Pipeline.of(Options(), end="dltensor").run(module)
    return [*map(functions.name_of, functions.kernels(lowered.operation))]


def test_a_model_that_is_cut_short_has_the_first_kernels_of_the_whole(path):
    whole, first = (Pipeline.of(Options())[:0].lower(path) for _ in range(2))
    with first.context, first.operation.location:
        head_start.cut_short(functions.entry(first.operation))
    *complete, _ = kernel_names(first)
    assert 2 <= len(complete) < LAYERS / 2 and complete == kernel_names(whole)[: len(complete)]


def test_the_kernels_that_the_fork_leaves_are_used_and_change_nothing(path, monkeypatch):
    alone, early = build.build_objects(path, Options(), silent), {}

    def kernels():
        return {x: x.stat().st_ino for x in cache_folder("kernels").iterdir()}

    def run_to_its_end(fork, request):
        fork.call(request)
        early.update(kernels())

    monkeypatch.setattr(Child, "begin", run_to_its_end)
    helped = build.build_objects(path, Options(), silent, cache=True)
    assert len(early) > 2 and len(kernels()) <= LAYERS + 1  # The cut may go through a kernel.
    assert early.items() <= kernels().items()
    assert helped.objects == alone.objects
    pairs = zip(helped.program.weights, alone.program.weights, strict=True)
    assert all(np.array_equal(x[1], y[1]) for x, y in pairs)


@pytest.mark.parametrize(
    "mishap", [lambda: os._exit(1), lambda: 1 / 0, lambda: os.read(os.pipe()[0], 1)]
)
def test_a_fork_that_dies_fails_or_hangs_harms_nothing(path, monkeypatch, mishap):
    monkeypatch.setattr(head_start, "cut_short", lambda *_: mishap())
    helped = build.build_objects(path, Options(), silent, cache=True)
    assert helped.objects == build.build_objects(path, Options(), silent).objects
