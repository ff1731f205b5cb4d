"""The backward pass of scaled dot-product attention, against eager mode in float64."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from torch_programs import wholly_compiled


def gradients(attention, heads, dtype):
    *operands, weights = (x.to(dtype).detach().requires_grad_() for x in heads)
    return [x.float() for x in torch.autograd.grad(attention(*operands), operands, weights)]


def check(queries, keys, features, groups=4, mask=None, compiled=None, **options):
    def attention(*operands):
        bias = mask if mask is None or mask.dtype == torch.bool else mask.to(operands[0].dtype)
        return functional.scaled_dot_product_attention(*operands, bias, enable_gqa=True, **options)

    torch.manual_seed(0)
    sides = (4, queries), (groups, keys), (groups, keys), (4, queries)
    heads = [torch.randn(2, *side, features) for side in sides]
    got = gradients(compiled or wholly_compiled(attention), heads, torch.float32)
    assert_close(got, gradients(attention, heads, torch.float64), rtol=1e-5, atol=1e-5)


def test_more_keys_than_queries_and_an_odd_width():
    check(70, 211, 24, scale=0.3)


@pytest.mark.parametrize(("queries", "keys"), [(131, 131), (5, 100), (100, 5)])
def test_causal_with_shared_keys(queries, keys):
    check(queries, keys, 32, groups=2, is_causal=True)


def test_a_window_and_queries_that_see_nothing():
    ahead = torch.arange(200) - torch.arange(200)[:, None]
    mask = (ahead.abs() < 20).expand(2, 1, 200, 200).clone()
    mask[1, 0, 60:135] = False
    check(200, 200, 16, mask=mask)


@pytest.mark.parametrize("shape", [(2, 1, 1, 50), (1, 4, 33, 50), (33, 50), (2, 4, 33, 1)])
def test_biases_that_are_broadcast(shape):
    check(33, 50, 16, mask=3 * torch.linspace(0, 900, torch.Size(shape).numel()).sin().view(shape))


def test_dynamic_lengths(compiles):
    def attention(*operands):
        return functional.scaled_dot_product_attention(*operands, is_causal=True, enable_gqa=True)

    compiled = wholly_compiled(attention)
    for queries, keys in (7, 9), (65, 130), (97, 18), (3, 200):
        check(queries, keys, 64, groups=1, compiled=compiled, is_causal=True)
    assert len(compiles) == 4
