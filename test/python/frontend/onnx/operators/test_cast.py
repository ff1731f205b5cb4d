import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from single_node import SingleNode, f32

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SMALLER = ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def cast(x, dtype, opset=28, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return SingleNode("Cast", x, to=to, opset=opset, **attributes).run()[0]


@pytest.mark.parametrize(("source", "saturate"), [(np.float32, 0), (np.float64, 1)])
@pytest.mark.parametrize("name", FLOAT8 + SMALLER)
def test_every_half_is_rounded_to_the_nearest_small_float(name, source, saturate):
    x = EVERY_HALF[~np.isnan(EVERY_HALF)]
    largest = float(ml_dtypes.finfo(name).max)
    expected = (x.clip(-largest, largest) if saturate else x).astype(name)
    result = cast(x.astype(source), name, saturate=saturate)
    np.testing.assert_array_equal(result.view(np.uint8), expected.view(np.uint8))


@pytest.mark.parametrize("name", FLOAT8)
def test_nan_stays_nan(name):
    assert np.isnan(cast(f32(np.nan, -np.nan), name)).all()


def test_a_double_is_rounded_once():
    assert cast(np.array([1.0625 + 1e-12]), "float8_e4m3fn")[0] == 1.125


@pytest.mark.parametrize("name", [*FLOAT8, *SMALLER, "float8_e8m0fnu", "int4", "uint4", "int2"])
def test_every_code_is_decoded(name):
    info = ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo
    x = np.arange(2 ** info(name).bits, dtype=np.uint8).view(name)
    np.testing.assert_array_equal(cast(x, np.float32), x.astype(np.float32))


def test_integers_wrap_around_to_four_bits():
    assert cast(np.array([-9, -8, 7, 8, 200]), "int4").tolist() == [7, -8, 7, -8, -8]


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4"])
def test_floats_become_small_integers_as_in_ml_dtypes(name):
    x = np.arange(-20, 20, dtype=np.float32)
    with np.errstate(invalid="ignore"):
        assert cast(x, name).tolist() == x.astype(name).tolist()


def test_infinity_saturates_only_from_opset_24_in_types_without_negative_zero():
    assert np.isnan(cast(f32(np.inf), "float8_e4m3fnuz", opset=23)[0])
    assert cast(f32(np.inf), "float8_e4m3fnuz", opset=24)[0] == 240


@pytest.mark.parametrize(
    ("mode", "saturate", "codes"),
    [
        ("up", 1, [0, 127, 128, 128, 254, 255]),
        ("down", 1, [0, 127, 127, 127, 254, 255]),
        ("nearest", 0, [255, 127, 127, 128, 255, 255]),
    ],
)
def test_powers_of_two(mode, saturate, codes):
    x = f32(0, 1, 1.25, 1.5, np.inf, np.nan)
    result = cast(x, "float8_e8m0fnu", round_mode=mode, saturate=saturate)
    assert result.view(np.uint8).tolist() == codes


def test_strings_and_other_widths_are_refused():
    SingleNode("Cast", f32(1), to=TensorProto.STRING).is_refused("string")
    SingleNode("BitCast", f32(1), to=TensorProto.INT64, opset=26).is_refused("another width")
