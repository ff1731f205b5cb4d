import numpy as np
import pytest

from seeded import floats, integers
from single_node import SingleNode, f32, i64

IMAGES = floats(2, 3, 6, 7)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    node = SingleNode("GridSample", IMAGES, floats(2, 4, 5, 2) * 2, **attributes)
    node.agrees_with_onnxruntime(as_data=mode == "nearest")


def test_grid_sample_of_volumes_and_in_opset_16():
    node = SingleNode("GridSample", floats(1, 2, 3, 1, 4), floats(1, 2, 3, 2, 3))
    node.agrees_with_onnxruntime(as_data=False)
    node = SingleNode("GridSample", IMAGES, floats(2, 1, 3, 2), mode="bicubic", opset=16)
    node.agrees_with_onnxruntime(as_data=False)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 1, 2, 3, 4)])
def test_affine_grid(size, align_corners):
    theta = floats(2, len(size) - 2, len(size) - 1)
    node = SingleNode("AffineGrid", theta, i64(*size), align_corners=align_corners)
    node.agrees_with_onnxruntime()


def test_deform_conv():
    inputs = (
        floats(2, 4, 5, 6),
        floats(6, 2, 2, 3),
        floats(2, 24, 3, 3),
        floats(6),
        floats(2, 12, 3, 3),
    )
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    SingleNode("DeformConv", *inputs, group=2, offset_group=2, **geometry).agrees_with_onnxruntime()


@pytest.mark.parametrize(
    ("opset", "mode", "sampling_ratio"), [(10, "avg", 0), (16, "avg", 2), (16, "max", 0)]
)
def test_roi_align(opset, mode, sampling_ratio):
    rois = f32([0, 0, 13, 11], [2.5, 1, 3, 9], [-6, -4, 20, 5], [4, 4, 4, 4])
    attributes = {"mode": mode, "sampling_ratio": sampling_ratio, "spatial_scale": 0.5}
    bins = {"output_height": 2, "output_width": 3}
    node = SingleNode("RoiAlign", IMAGES, rois, i64(1, 0, 1, 0), opset=opset, **attributes, **bins)
    node.agrees_with_onnxruntime(as_data=False)


def test_roi_align_without_regions_and_with_bad_ones():
    SingleNode("RoiAlign", IMAGES, floats(0, 4), i64()).gives(floats(0, 3, 1, 1))
    SingleNode("RoiAlign", IMAGES, floats(1, 4), i64(2)).is_refused("batch_indices must be from")
    SingleNode("RoiAlign", IMAGES, f32([0, 0, 1e9, 1e9]), i64(0)).is_refused("too large")


def test_max_roi_pool():
    rois = f32([0, 0, 0, 13, 11], [1, 3, 1, 5, 9], [1, -6, -4, 30, 5], [0, 40, 40, 50, 50])
    node = SingleNode("MaxRoiPool", IMAGES, rois, pooled_shape=[2, 3], spatial_scale=0.5, opset=21)
    node.agrees_with_onnxruntime()


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    "limits", [(), (i64(4),), (i64(2**63 - 1), f32(0.2)), (i64(5), f32(0.4), f32(0.5))]
)
def test_non_max_suppression(limits, center_point_box):
    boxes, scores = np.abs(floats(2, 30, 4)), floats(2, 3, 30).round(1)
    node = SingleNode(
        "NonMaxSuppression", boxes, scores, *limits, center_point_box=center_point_box
    )
    node.agrees_with_onnxruntime(as_data=False)


def test_non_max_suppression_of_no_boxes():
    node = SingleNode("NonMaxSuppression", floats(1, 0, 4), floats(1, 2, 0), i64(3))
    node.gives(np.zeros((0, 3), np.int64))


def test_col2im():
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    inputs = floats(2, 12, 9), i64(5, 6), i64(2, 3)
    SingleNode("Col2Im", *inputs, **geometry).agrees_with_onnxruntime()
    SingleNode("Col2Im", *inputs).is_refused("must have size 16, but has 9")


def test_max_unpool():
    x, indices = floats(2, 2, 2, 2), integers(2, 2, 2, 2, dtype=np.int64, low=0, high=63)
    attributes = {"kernel_shape": [2, 2], "strides": [2, 2]}
    SingleNode("MaxUnpool", x, indices, **attributes).agrees_with_onnxruntime()
    SingleNode("MaxUnpool", x, indices, i64(2, 2, 5, 5), **attributes).agrees_with_reference()
    SingleNode("MaxUnpool", x, indices + 64, **attributes).is_refused("from 0 to 63")
