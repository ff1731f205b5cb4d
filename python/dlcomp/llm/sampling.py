"""Picks the next token from its logits."""

import math
from numbers import Real

import numpy as np

from dlcomp.errors import require
from dlcomp.runtime.arguments import integer_within
from dlcomp.runtime.inputs import Array


class Sampler:
    """Divides by the temperature, keeps the `top_k` likeliest, and of those a share `top_p`."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float, seed: int | None
    ) -> None:
        is_temperature = isinstance(temperature, Real) and 0 <= temperature < math.inf
        require(is_temperature, f"temperature must be 0 or more, not {temperature!r}")
        is_share = isinstance(top_p, Real) and 0 < top_p <= 1
        require(is_share, f"top_p must be above 0 and at most 1, not {top_p!r}")
        for name, value, least in (("top_k", top_k, 1), ("seed", seed, 0)):
            is_valid = value is None or integer_within(value, least, 2**64) is not None
            require(is_valid, f"{name} must be None or an integer from {least} on, not {value!r}")
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self.random = np.random.default_rng(seed) if temperature else None

    def __call__(self, logits: Array) -> int:
        best = int(logits.argmax())
        require(math.isfinite(logits[best]), f"the model gave a logit of {logits[best]}")
        if self.random is None:
            return best
        with np.errstate(over="ignore"):
            weights = np.exp((logits.astype(np.float64) - logits[best]) / self.temperature)
        order = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            order = np.argpartition(-logits, self.top_k - 1)[: self.top_k]
        if self.top_k is not None or self.top_p < 1:
            order = order[np.argsort(-logits[order])]
        totals = weights[order].cumsum()
        kept = totals[totals.searchsorted(self.top_p * totals[-1])]
        return int(order[totals.searchsorted(self.random.random() * kept, "right")])
