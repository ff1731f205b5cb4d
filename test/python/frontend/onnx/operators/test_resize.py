import numpy as np
import pytest

import dlcomp
from onnx_text import parse
from seeded import floats, integers
from single_node import SingleNode, f32, i64

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
IMAGE = floats(1, 2, 5, 10)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_nearest(mapping, rounding):
    attributes = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    for scales in (f32(1, 1, 2, 3), f32(1, 1, 1.2, 0.75)):
        SingleNode("Resize", IMAGE, None, scales, **attributes).agrees_with_onnxruntime(
            as_data=False
        )


@pytest.mark.parametrize(("mode", "antialias"), [("linear", 1), ("cubic", 0)])
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_interpolation(mapping, mode, antialias):
    attributes = {"coordinate_transformation_mode": mapping, "mode": mode, "antialias": antialias}
    SingleNode("Resize", IMAGE, None, f32(1, 1, 1.7, 0.45), **attributes).agrees_with_reference(
        as_data=False
    )
    target = i64(1, 13)
    node = SingleNode(
        "Resize", IMAGE, None, None, target, axes=[2, -1], exclude_outside=1, **attributes
    )
    node.agrees_with_reference(as_data=mapping == "align_corners")


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    attributes = {"axes": [2, 3], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    SingleNode("Resize", IMAGE, None, None, i64(8, 7), **attributes).agrees_with_reference()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_crop(mode):
    roi = f32(0, 0, 0.1, -0.2, 1, 1, 0.9, 1.3)
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 7.0,
    }
    for scales, target in ((None, i64(1, 2, 4, 6)), (f32(1, 1, 2, 0.5), None)):
        node = SingleNode("Resize", IMAGE, roi, scales, target, mode=mode, **attributes)
        node.agrees_with_onnxruntime(as_data=False)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_opsets(mode):
    for node in (
        SingleNode("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7),
        SingleNode("Upsample", IMAGE, f32(1, 1, 3, 2.5), mode=mode, opset=9),
        SingleNode("Resize", IMAGE, f32(1, 1, 2.5, 0.6), mode=mode, opset=10),
        SingleNode("Resize", IMAGE, f32(), f32(), i64(1, 2, 7, 3), mode=mode, opset=11),
    ):
        node.agrees_with_onnxruntime(as_data=False)


def test_integers_are_rounded_and_saturated():
    x = integers(1, 1, 4, 4, dtype=np.uint8)
    SingleNode("Resize", x, None, f32(1, 1, 2, 2), mode="cubic").agrees_with_reference(
        as_data=False
    )


def test_infinity_does_not_spread_along_an_axis_that_is_kept():
    x = np.stack([np.ones((2, 2), np.float32), np.full((2, 2), np.inf, np.float32)])
    (y,) = SingleNode("Resize", x, None, f32(1, 2, 2), mode="linear").run()
    assert (y[0] == 1).all()


def test_empty_results():
    node = SingleNode("Resize", floats(0, 4), None, f32(1, 0.1), mode="linear", antialias=1)
    node.gives(floats(0, 0))


def test_refusals():
    SingleNode("Resize", IMAGE, None, f32(1, 1, 0, 1)).is_refused("greater than 0")
    SingleNode("Resize", IMAGE, None, f32(1, 1, np.inf, 1)).is_refused("too large")
    SingleNode("Resize", IMAGE, None, f32(2, 2)).is_refused("scales must have size 4")
    SingleNode("Resize", IMAGE, None, None, i64(1, 1, -1, 1)).is_refused("-1")
    SingleNode("Resize", IMAGE, None, f32(1, 1, 1, 1), i64(1, 1, 1, 1)).is_refused("both")
    SingleNode("Resize", floats(0), None, None, i64(3)).is_refused("empty axis")


@pytest.mark.parametrize(
    "mode", ['"nearest"', '"linear"', '"cubic"', '"cubic", antialias = 1, exclude_outside = 1']
)
def test_an_axis_that_turns_out_to_stay_keeps_each_value_in_its_place(mode):
    model = parse(
        f"(float[1, 2, h, w] x, int64[4] to) => (y) {{ y = Resize<mode = {mode}>(x, , , to) }}"
    )
    x = floats(1, 2, 5, 37)
    x[0, 0, 2, 3], x[0, 1, 4, 9] = np.nan, -np.inf
    (y,) = dlcomp.compile(model).run({"x": x, "to": np.int64(x.shape)}).values()
    np.testing.assert_array_equal(y, x)
