"""Shared objects that dlcomp links itself. Every other test runs one too."""

import numpy as np

import native
from dlcomp.dialects.dlgraph import build
from dlcomp.lowering.toolchain.tools import llvm_tool
from dlcomp.target.instruction_sets import runnable_targets
from programs import run


def test_each_float16_converts_as_in_numpy_with_no_help_from_a_c_compilers_library(tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32)
        ties = (exact + np.roll(exact, 1)) / 2
        floats = np.hstack(
            [exact, ties, *(np.nextafter(ties, x) for x in np.float32([0, np.inf, -np.inf]))]
        )
        floats = np.hstack([floats, np.float32([65519.99, 65520, 1e9, 1e-30, -1e-45])])
        expected = [exact, floats.astype(np.float16)]

    def function(x, y):
        return build.cast(x, np.float32), build.cast(y, np.float16)

    model = native.load(native.trace(function, [halves, floats]), target=runnable_targets()[0])
    for actual, wanted in zip(native.run(model, [halves, floats]), expected):
        np.testing.assert_array_equal(actual, wanted)
        assert (np.signbit(actual) == np.signbit(wanted)).all()
    (tmp_path / "model.so").write_bytes(model._container.programs[0].library)
    listing = run(llvm_tool("llvm-readelf"), "--all", tmp_path / "model.so")
    assert "libm.so.6" in listing and "libgcc" not in listing and "cast_" in listing
