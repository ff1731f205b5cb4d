"""Linear interpolation, which goes one axis at a time."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from torch_programs import wholly_compiled

FORMS = [
    {"scale_factor": 2},
    {"scale_factor": (1.7, 0.6)},
    {"scale_factor": (1.1, 2.3)},
    {"scale_factor": 1.7, "recompute_scale_factor": True},
    {"scale_factor": 2.5, "align_corners": True},
    {"size": (1, 11), "align_corners": True},
    {"size": 3},
]


def resized(x):
    flat = [functional.interpolate(x, mode="bilinear", **form) for form in FORMS]
    return [*flat, functional.interpolate(x[None], (4, 3, 9), mode="trilinear")]


def outcome(function, x):
    results = function(x)
    return results, torch.autograd.grad(sum(y.square().sum() for y in results), x)


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_results_strides_and_gradients_are_eagers(form):
    x = torch.randn(2, 3, 5, 7).contiguous(memory_format=form).requires_grad_()
    ours, theirs = outcome(wholly_compiled(resized), x), outcome(resized, x)
    assert_close(ours, theirs)
    assert_close(ours[0], theirs[0], check_stride=True)


def test_any_size_compiles_once(compiles):
    def like(x, other):
        to_other = functional.interpolate(x, other.shape[2:], mode="bilinear", align_corners=True)
        return to_other, functional.interpolate(x, scale_factor=2, mode="bilinear")

    compiled = wholly_compiled(like, dynamic=True)
    for sides, others in [((5, 7), (9, 4)), ((6, 4), (6, 13))]:
        pair = torch.randn(2, 3, *sides), torch.empty(2, 3, *others)
        assert_close(compiled(*pair), like(*pair))
    assert len(compiles) == 1


def test_an_infinity_stays_one():
    def doubled(x):
        return functional.interpolate(x, scale_factor=2, mode="bilinear")

    x = torch.zeros(1, 1, 5, 5)
    x[..., 2, 2] = -torch.inf
    assert_close(wholly_compiled(doubled)(x), doubled(x))
