import pytest

from seeded import floats
from single_node import SingleNode, i64

IMAGES = floats(2, 3, 5, 6)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Affine", {"alpha": 0.5, "beta": 2.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 0.5, "beta": 2.0}),
        ("ParametricSoftplus", {"alpha": 0.5, "beta": 2.0}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 0, 2, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
    ],
)
def test_operator(operator, attributes):
    SingleNode(operator, IMAGES, opset=8, **attributes).agrees_with_onnxruntime()


def test_dynamic_slice():
    node = SingleNode("DynamicSlice", IMAGES, i64(1), i64(-1), i64(2), opset=9)
    node.gives(IMAGES[:, :, 1:-1])


def test_a_crop_must_lie_inside():
    SingleNode("Crop", IMAGES, border=[3, 0, 0, 0], scale=[2, 4], opset=8).is_refused("up to 7")
