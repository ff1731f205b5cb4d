"""On a CPU, a model's half floats stay float32 from one arithmetic operator to the next."""

import ml_dtypes
import numpy as np
import pytest

import dlcomp
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.dlgraph import build
from native import lower, trace
from onnx_text import parse, with_initializers
from seeded import floats

halves = pytest.mark.parametrize("dtype", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)])


@halves
def test_only_outputs_casts_and_comparisons_see_rounded_values(dtype):
    model = parse(f"""({dtype}[n] x, {dtype}[n] k) => (back, wide, same, sum) {{
        sum = Add(x, k)  back = Sub(sum, k)  wide = Cast<to = 1>(sum)  same = Equal(sum, k) }}""")
    x, k = np.array([0.25, 64], dtype), np.array([4096, 4096], dtype)
    back, wide, same, total = dlcomp.compile(model)(x, k)
    assert (back.dtype, total.dtype) == (dtype, dtype)
    assert back.tolist() == [0.25, 64]
    assert wide.tolist() == total.tolist() == [4096, 4160]
    assert same.tolist() == [True, False]


def test_a_gpu_rounds_after_each_operator():
    model = parse("(float16[1] x, float16[1] k) => (y) { sum = Add(x, k)  y = Sub(sum, k) }")
    assert dlcomp.compile(model, target="gpu-emulator")(np.float16([0.25]), np.float16([4096])) == 0


@halves
def test_large_weights_stay_narrow_through_a_chain(dtype):
    first, second = ((floats(1024, 1024, seed=n) / 32).astype(dtype) for n in (1, 2))
    text = f"({dtype}[n, 1024] x) => (y) {{ a = MatMul(x, u)  b = Relu(a)  y = MatMul(b, v) }}"
    model, x = with_initializers(parse(text), u=first, v=second), floats(9, 1024).astype(dtype)
    lowering = Pipeline.of(Options(target="x86-64-v3"), end="dltensor")
    lines = str(lowering.lower(model.SerializeToString())).splitlines()
    stored = [line for line in lines if "dlgraph.weight" in line]
    assert len(stored) == 2 and not any("xf32>" in line for line in stored)
    exact = np.maximum(x.astype(float) @ first.astype(float), 0) @ second.astype(float)
    found = dlcomp.compile(model)(x).astype(float)
    np.testing.assert_allclose(found, exact, float(ml_dtypes.finfo(dtype).eps), 1e-5)


@pytest.mark.parametrize(("side", "is_narrow"), [(2, True), (14, False)])
def test_the_weights_of_many_pixels_are_widened_at_compile_time(side, is_narrow):
    filters = floats(1024, 1024, 1, 1).astype(np.float16).astype(np.float32)

    def layer(x):
        return build.conv(x, build.constant(filters), [1, 1], [1, 1], 1)

    module = lower(trace(layer, [floats(1, 1024, side, side)]), "dltensor", target="x86-64-v4")
    assert ("dltensor.widen" in str(module)) == is_narrow
