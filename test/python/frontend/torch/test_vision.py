"""Sampling on a grid, and torchvision's operators."""

import math

import pytest
import torch
from torch.export import Dim, export
from torch.nn.functional import conv2d, grid_sample
from torch.testing import assert_close

import dlcomp
from torch_programs import Function, wholly_compiled

SCHEMAS = {
    "nms(Tensor dets, Tensor scores, float iou_threshold)": lambda boxes, *_: boxes.new_empty(
        torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64
    ),
    "roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, "
    "SymInt pooled_width, int sampling_ratio, bool aligned)": lambda x, rois, _, h, w, *how: (
        x.new_empty(len(rois), x.shape[1], h, w)
    ),
    "deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, "
    "SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, "
    "SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask)": (
        lambda x, w, offset, *_: x.new_empty(len(x), len(w), *offset.shape[2:])
    ),
}


@pytest.fixture
def vision():
    """The operators can be traced without the package, which has their kernels."""
    with torch.library._scoped_library("torchvision", "FRAGMENT") as library:
        for schema, fake in () if hasattr(torch.ops.torchvision, "nms") else SCHEMAS.items():
            name = library.define(f"{schema} -> Tensor")
            torch.library.register_fake(f"torchvision::{name}", fake, lib=library)
        yield torch.ops.torchvision


def exported(function, x):
    return torch.from_numpy(dlcomp.compile(export(Function(function), (x,)))(x))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_the_nearest_pixel_in_a_tie_and_of_no_number(padding):
    def sample(x, grid):
        return grid_sample(x, grid, "nearest", padding, align_corners=False)

    columns = torch.cat([torch.arange(-3, 3, 0.25), torch.tensor([math.nan, math.inf])])
    grid = torch.stack([columns, torch.zeros_like(columns)], -1)[None, None]
    x = torch.randn(1, 2, 3, 4)
    assert_close(wholly_compiled(sample)(x, grid), sample(x, grid))


def test_a_mirror_of_a_dynamic_axis_that_is_one_pixel():
    grid = torch.rand(1, 3, 5, 2) * 6 - 3
    module = Function(lambda x: grid_sample(x, grid, padding_mode="reflection", align_corners=True))
    sides = [{2: Dim.AUTO, 3: Dim.AUTO}]
    model = dlcomp.compile(export(module, (torch.randn(1, 2, 4, 5),), dynamic_shapes=sides))
    for x in (torch.randn(1, 2, 1, 6), torch.randn(1, 2, 3, 1)):
        assert_close(torch.from_numpy(model(x)), module(x))


def test_a_volume_is_sampled():
    def sample(x, grid):
        return grid_sample(x, grid, align_corners=False)

    inputs = torch.randn(2, 3, 4, 5, 6), torch.rand(2, 3, 2, 4, 3) * 3 - 1.5
    assert_close(wholly_compiled(sample)(*inputs), sample(*inputs))


def test_suppression_keeps_the_best_first(vision):
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [5, 5, 6, 6], [0, 0, 4, 2], [0, 2, 4, 4]])
    scores = torch.tensor([0.5, 0.4, 0.9, 0.3, math.nan])
    assert exported(lambda x: vision.nms(x, scores, 0.5), boxes).tolist() == [4, 2, 0, 3]


@pytest.mark.parametrize(("is_aligned", "shift"), [(True, 0.5), (False, 0)])
def test_regions_of_a_ramp_have_the_values_at_their_centres(vision, is_aligned, shift):
    ramp = torch.arange(8.0) + 10 * torch.arange(8.0)[:, None]
    x, rois = torch.stack([ramp, -ramp])[:, None], torch.tensor([[1.0, 2, 4, 10, 8]])
    pooled = exported(lambda x: vision.roi_align(x, rois, 0.5, 1, 2, -1, is_aligned), x)
    assert_close(pooled, 11 * shift - torch.tensor([[[[32.0, 34.0]]]]))


@pytest.mark.parametrize("has_mask", [False, True])
def test_a_deformable_convolution_whose_taps_all_move_down(vision, has_mask):
    x, weights, bias = torch.randn(2, 4, 7, 6), torch.randn(6, 2, 3, 2), torch.randn(6)
    wanted = conv2d(x[:, :, 1:], weights / (1 + has_mask), bias, (2, 1), (0, 1), (1, 2), 2)
    offset = torch.tensor([1.0, 0]).repeat(6)[:, None, None].expand(2, 12, 3, 6)
    operands = weights, offset, torch.full((2, 6, 3, 6), 0.5), bias
    y = exported(lambda x: vision.deform_conv2d(x, *operands, 2, 1, 0, 1, 1, 2, 2, 1, has_mask), x)
    assert_close(y[:, :, :2], wanted)
