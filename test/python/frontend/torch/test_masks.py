"""Dropout's masks are those that PyTorch draws, and leave its generator as it would."""

import pytest
import torch

from dlcomp.frontend.torch.dynamo import masks
from torch_programs import wholly_compiled


def drawn_after(words, draw, count, probability):
    """A normal draw leaves a spare number in the state, which must survive."""
    torch.manual_seed(count)
    torch.randn(1), torch.rand(words)
    return draw(torch.empty(count, dtype=torch.bool), probability), torch.get_rng_state()


def assert_as_pytorch(*case):
    ours = drawn_after(case[0], masks.bernoulli, *case[1:])
    theirs = drawn_after(case[0], torch.ops.aten.bernoulli.p, *case[1:])
    assert all(map(torch.equal, ours, theirs))


def test_this_pytorch_draws_as_is_known():
    assert masks._is_as_known()


@pytest.mark.parametrize("words", [0, 1, 619, 620, 621, 622])
@pytest.mark.parametrize("count", [312 * 14, 312 * 14 + 1, 312 * 15 - 2, 100_001])
def test_from_any_place_in_the_state(words, count):
    assert_as_pytorch(words, count, 0.9)


@pytest.mark.parametrize("probability", [0, 1e-9, 0.5, 1 - 1e-12, 1])
def test_extreme_probabilities(probability):
    assert_as_pytorch(3, 5000, probability)


@pytest.mark.parametrize("nudge", [0, 2**-53])
def test_a_number_at_the_threshold(nudge):
    torch.manual_seed(5000)
    torch.randn(1)
    assert_as_pytorch(0, 5000, torch.rand(100, dtype=torch.float64)[70].item() + nudge)


def test_a_draw_of_another_thread_is_not_undone(monkeypatch):
    real, like = masks._native.bernoulli, torch.empty(5000, dtype=torch.bool)
    masks._is_as_known()
    monkeypatch.setattr(masks._native, "bernoulli", lambda *x: (torch.rand(7), real(*x))[1])
    torch.manual_seed(0)
    got = masks.bernoulli(like, 0.5)
    torch.manual_seed(0)
    torch.rand(7)
    torch.testing.assert_close(got, like.bernoulli_(0.5))


def test_a_compiled_dropout_uses_them(monkeypatch):
    def program(x):
        return torch.nn.functional.dropout(x, 0.3), torch.rand(3)

    calls, real, x = [], masks._draw, torch.ones(70, 101)
    masks._is_as_known()
    monkeypatch.setattr(masks, "_draw", lambda *given: calls.append(given) or real(*given))
    results = [(torch.manual_seed(2), call(x))[1] for call in (wholly_compiled(program), program)]
    torch.testing.assert_close(*results)
    assert len(calls) == 1
