"""Draws dropout's masks from PyTorch's generator, several times as fast as PyTorch does."""

import math
from functools import cache

import numpy as np
import torch

from dlcomp.runtime import _native
from dlcomp.support.locks import ProcessLock

_WORDS, _MANTISSA_BITS = 624, 53
_STATE = np.dtype(
    [("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS)]
)
"""How `Generator.get_state` begins."""
_FEWEST_ELEMENTS = 4096
"""Fewer do not repay copying the state."""
_lock = ProcessLock()


def bernoulli(like: torch.Tensor, probability: float) -> torch.Tensor:
    """As `aten.bernoulli.p`, in its result and in what it does to the generator."""
    is_mask = like.dtype == torch.bool and like.is_cpu and like.is_contiguous()
    if is_mask and like.numel() >= _FEWEST_ELEMENTS and 0 <= probability <= 1 and _is_as_known():
        mask = torch.empty_like(like)
        if _draw(mask, probability, torch.default_generator):
            return mask
    return torch.ops.aten.bernoulli.p(like, probability)


def _draw(mask: torch.Tensor, probability: float, generator: torch.Generator) -> bool:
    """False, with the generator untouched, if another thread has used it meanwhile."""
    before = generator.get_state()
    after = before.clone()
    (state,) = after.numpy()[: _STATE.itemsize].view(_STATE)
    words, threshold = state["words"].astype(np.uint32), math.ceil(probability * 2**_MANTISSA_BITS)
    elements = mask.view(-1).view(torch.uint8).numpy().data
    used = _native.bernoulli(words.data, _WORDS + 1 - int(state["left"]), threshold, elements)
    state["words"], state["next"], state["left"] = words, used, _WORDS + 1 - used
    with _lock():
        if is_unchanged := torch.equal(generator.get_state(), before):
            generator.set_state(after)
    return bool(is_unchanged)


@cache
def _is_as_known() -> bool:
    """Some builds of PyTorch draw with MKL instead."""
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    mask, expected = torch.empty(2, _FEWEST_ELEMENTS, dtype=torch.bool, device="cpu")
    expected.bernoulli_(0.5, generator=theirs)
    state = ours.get_state()
    if len(state) < _STATE.itemsize or state.numpy()[: _STATE.itemsize].view(_STATE)["left"] != 1:
        return False
    _draw(mask, 0.5, ours)
    return all(map(torch.equal, (mask, ours.get_state()), (expected, theirs.get_state())))
