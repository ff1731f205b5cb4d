"""Contractions through a CBLAS library, for which `cblas.c` stands in."""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
import standins
from dlcomp.compiler.blas import find_blas
from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.lowering.toolchain.tools import c_compiler
from dlcomp.passes.infra.pipeline import Step
from native import assert_agree, floats, run, trace
from onnx_text import parse
from programs import invoke

PRODUCT = parse("(float[M, 5] x, float[5, 3] w) => (float[M, 3] y) { y = MatMul(x, w) }")


def make_library(path, *flags):
    source = Path(__file__).with_name("cblas.c")
    subprocess.run([*c_compiler(), "-shared", "-fPIC", *flags, "-o", path, source], check=True)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder, with {marks}")
    return make_library(folder / "libopenblas.so.0", "-Wl,-soname,libopenblas.so.0")


@contextmanager
def calling(library, times):
    calls, refused = (ctypes.c_int.in_dll(ctypes.CDLL(library), x) for x in ("calls", "refused"))
    calls.value = refused.value = 0
    yield
    assert (calls.value, refused.value) == (times, 0)


@pytest.fixture
def check(library):
    """Each case is the inputs, and how many calls of the library they should take."""

    def check(function, *cases, dynamic=False, options="", tolerance=2e-6):
        module = trace(function, cases[0][0], dynamic)
        expected = [interpret(module, inputs) for inputs, _ in cases]
        steps = Pipeline.of(with_blas := Options(blas=str(library))).steps
        steps = [Step(x.name, options) if x.name == "call-cblas" else x for x in steps]
        head, tail = Pipeline(with_blas, steps).split("use-blas", after=True)
        head.run(module)
        assert_agree(interpret(module, cases[0][0]), expected[0], tolerance)
        model = standins.load(generate_code(tail.run(module), with_blas).link(), 2)
        for (inputs, times), wanted in zip(cases, expected):
            with calling(library, times):
                assert_agree(run(model, inputs), wanted, tolerance)

    return check


def factors(equation, dtype=np.float32, **sizes):
    sizes = {"b": 2, "h": 3, "m": 5, "n": 7, "k": 4, "j": 6} | sizes
    operands = equation.partition("->")[0].split(",")
    return [floats(*(sizes[x] for x in labels), dtype=dtype) for labels in operands]


EQUATIONS = {
    "mk,kn->mn": 1,
    "km,kn->mn": 1,
    "mk,nk->mn": 1,
    "km,nk->nm": 1,
    "mk,k->m": 1,
    "k,kn->n": 1,
    "bmk,kn->bmn": 1,
    "mk,bkn->bmn": 1,
    "mkj,jnk->mn": 1,
    "bkm,bnk->bmn": 2,
    "mkb,knb->mnb": 2,
    "bmhk,bnhk->bhmn": 6,
    "m,n->mn": 0,
    "bk,bk->b": 0,
    "mkk,kn->mn": 0,
    "mkj,kn->mn": 0,
}


@pytest.mark.parametrize(("dtype", "dynamic"), [(np.float32, False), (np.float64, True)])
def test_contractions_of_every_form(check, dtype, dynamic):
    def products(*xs):
        return [build.contract(*each) for each in zip(EQUATIONS, xs[::2], xs[1::2])]

    inputs = [x for equation in EQUATIONS for x in factors(equation, dtype)]
    tolerance = 1e-14 if dtype == np.float64 else 2e-6
    check(products, (inputs, sum(EQUATIONS.values())), dynamic=dynamic, tolerance=tolerance)


def test_sizes_of_zero_and_beyond_the_limit_do_not_reach_the_library(check):
    equation = "bmk,bnk->bmn"
    cases = [(factors(equation), 2), (factors(equation, m=8, n=1, k=1), 2)]
    cases += [(factors(equation, **{x: size}), 0) for x in "mnk" for size in (0, 9)]
    cases += [(factors(equation, b=0), 0), (factors(equation, b=9), 9)]
    check(lambda a, b: build.contract(equation, a, b), *cases, dynamic=True, options="largest=8")


def test_products_among_other_kernels(check):
    weights = floats(6, 6)

    def layers(x):
        for _ in range(3):
            x = build.maximum(build.matmul(x, build.constant(weights)) + x, 0)
        return build.concat([build.matmul(x, x), x], 0)

    check(layers, ([floats(6, 6)], 4))


def test_other_types_stay_generated(check):
    def products(a, b):
        types = map(np.dtype, (np.float16, np.int32))
        return [build.matmul(build.cast(a, x), build.cast(b, x)) for x in types]

    check(products, (factors("mk,kn"), 0))


def test_compile_keeps_a_model_for_each_library(library, tmp_path):
    namesake = make_library(tmp_path / library.name, f"-Wl,-soname,{library.name}")
    x, w = floats(2, 5), floats(5, 3)
    for blas in (None, library, str(namesake), library, False):
        model = dlcomp.compile(PRODUCT, blas=blas)
        with calling(library, blas == library), calling(namesake, blas == str(namesake)):
            assert_agree([model(x, w)], [x @ w])


def test_compile_in_units(library):
    layers = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(8))
    ports = ", ".join(f"float[{n + 2}, {n + 3}] w{n}" for n in range(8))
    proto = parse(f"(float[4, 2] x0, {ports}) => (x8) {{ {layers} }}")
    inputs = [floats(4, 2), *(floats(n + 2, n + 3) for n in range(8))]
    with calling(library, 8):
        actual = dlcomp.compile(proto, blas=library)(*inputs)
    assert_agree([actual], [np.linalg.multi_dot(inputs)], 1e-5)


def test_compile_finds_a_library_by_name_and_misses_it_when_it_is_gone(tmp_path):
    onnx.save(PRODUCT, tmp_path / "model.onnx")
    (tmp_path / "libopenblas.so").symlink_to(file := make_library(tmp_path / "libtiny.so.3"))

    def command(blas):
        line = [sys.executable, "-m", "dlcomp", "run", "model.onnx", "--blas", blas]
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run(
            line, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    assert [command(name).stdout[:14] for name in ("tiny", "auto")] == ["y: float32 1x3"] * 2
    file.unlink()
    assert "error: cannot use the BLAS library 'tiny': libtiny.so" in command("tiny").stderr


@pytest.mark.parametrize(
    ("blas", "message"),
    [
        ("no_such_blas", "'no_such_blas': libno_such_blas.so: cannot open"),
        (Path("no_such.so"), "/no_such.so: cannot open"),
        (__file__, "invalid ELF header"),
        ("libm.so.6", "libm.so.6 has no cblas_sgemm"),
        ("", "must be True, or a library's name or path"),
        (1, "must be True, or a library's name or path"),
    ],
)
def test_what_is_no_library_is_refused(blas, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        dlcomp.compile(PRODUCT, blas=blas)


def test_no_library_among_the_usual_ones(monkeypatch):
    monkeypatch.setattr("dlcomp.compiler.blas.USUAL_NAMES", ("no_such_blas",))
    with pytest.raises(dlcomp.DlcompError, match="no CBLAS library was found among no_such_blas"):
        find_blas(True)


def test_compile_from_the_command_line(library, tmp_path):
    onnx.save(PRODUCT, path := str(tmp_path / "model.onnx"))

    def output(*line):
        return invoke([*line, path, "--blas", str(library)]).stdout

    assert "@cblas_sgemm" in output("import", "--to", "llvm")
    assert json.loads(output("check", "--bisect", "--json"))["passed"]
    with calling(library, 3):  # once for each size that it tries
        assert json.loads(output("check", "--precision", "bf16", "--json"))["passed"]
