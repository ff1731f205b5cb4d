"""A crop of a convolution moves to its input."""

from dlcomp.dialects.dlgraph import build
from native import check, floats


def test_cropped_convolutions():
    def cropped(x, w):
        padded = build.pad(x, [0, 0, 4, 4], [0, 0, 4, 4], 2)
        y = build.conv(padded, w, [2, 1], [1, 2], 1)
        return build.narrow(build.narrow(y, 2, 1, 5), 3, 3, 9)

    check(cropped, [floats(2, 8, 9, 9), floats(16, 8, 3, 3)])
