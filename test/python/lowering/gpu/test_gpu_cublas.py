"""With `blas`, a GPU's matmuls go to cuBLAS, for which the emulator stands in."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import dlcomp
import programs
from dlcomp.lowering.gpu.emulation.conversion import SOURCES
from dlcomp.runtime.cuda import cublas
from native import assert_agree, floats
from onnx_text import parse


def einsum(equation, dtype="float"):
    left, right = (", ".join(x) for x in equation.partition("->")[0].split(","))
    return parse(f"""({dtype}[{left}] x, {dtype}[{right}] y) => (z) {{
        p = Einsum<equation = "{equation}">(x, y)  z = Neg(p) }}""")


@pytest.mark.parametrize(
    ("equation", "dtype"),
    [("bmk,bkn->bmn", "float"), ("bkm,bnk->bmn", "double"), ("bmk,nk->bmn", "float")],
)
def test_matmuls_of_any_size(equation, dtype, tmp_path):
    dlcomp.compile(einsum(equation, dtype), target="gpu-emulator", blas=True).save(tmp_path / "m")
    model = dlcomp.load(tmp_path / "m")
    assert not any("contract" in x for x in model._container.programs[0].device.kernels)
    for given in ((2, 5, 7, 3), (1, 4, 0, 6), (3, 0, 2, 2)):
        sizes, kind = dict(zip("bmkn", given)), model.inputs[0].dtype
        sides = equation.partition("->")[0].split(",")
        x, y = (floats(*map(sizes.get, labels), dtype=kind) for labels in sides)
        assert_agree([model(x, y)], [-np.einsum(equation, x, y)])


def test_no_other_library_is_taken():
    with pytest.raises(dlcomp.DlcompError, match='blas must be True or "cublas"'):
        dlcomp.compile(einsum("mk,kn->mn"), target="cuda:sm_80", blas="openblas")


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    with pytest.raises(dlcomp.DlcompError, match="needs cuBLAS 12 or later"):
        cublas._installed()


def test_the_stand_in_is_as_nvidias_header_declares_it():
    package = importlib.util.find_spec("nvidia")
    roots = [*map(Path, package.submodule_search_locations)] if package else []
    needed = "cublas_v2.h", "crt/host_defines.h"
    found = [
        next((y for x in roots for y in x.glob("*/include") if (y / name).exists()), None)
        for name in needed
    ]
    folders = found if all(found) else programs.missing("cublas_v2.h")
    without_halves = "-D__CUDA_FP16_H__", "-D__CUDA_BF16_H__"
    flags = ["-fsyntax-only", "-DNVIDIAS_HEADER", *without_halves, *(f"-I{x}" for x in folders)]
    programs.run("cc", *flags, SOURCES["cublas"])
