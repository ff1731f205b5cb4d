"""A sequence of tokens, with the key-value cache that the compiled model keeps for it."""

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.llm.card import DECODE, Card
from dlcomp.runtime.arguments import integer_within
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.model import Model
from dlcomp.runtime.program import TensorSpec

CHUNK = 256
"""The most tokens of one call: enough to repay reading the weights, few enough for the caches."""


class Session:
    """What `LanguageModel.session` gives. One thread may use it at a time."""

    def __init__(self, model: Model, card: Card, context: int) -> None:
        self._prefill, self._decode = model, model.entry(DECODE)
        self._card, self._context = card, context
        pages = -(-context // card.page_tokens)
        self._caches = [_untouched(spec, pages) for spec in model.inputs if spec.is_state]
        self._tokens: list[int] = []
        self._cached, self._is_long = 0, False

    def __len__(self) -> int:
        return len(self._tokens)

    @property
    def tokens(self) -> list[int]:
        return list(self._tokens)

    def extend(self, ids: Sequence[int] | Array) -> Array:
        """Appends token ids, and gives the float32 logits of the token after the last.

        If it raises, the session is as it was.
        """
        new = self._checked(ids)
        length, short = len(self._tokens) + len(new), self._card.short_context
        if (is_long := short is not None and length > short) != self._is_long:
            self._cached, self._is_long = 0, is_long
        pending, start = np.array(self._tokens[self._cached :] + new, np.int64), self._cached
        for first in range(0, len(pending), CHUNK):
            chunk = pending[first : first + CHUNK]
            entry = self._decode if len(chunk) == 1 else self._prefill
            logits: Array = entry(chunk, np.array([start + first, length], np.int64), *self._caches)
        self._tokens += new
        self._cached = length
        return logits

    def rewind(self, length: int) -> None:
        """Forgets all past the first `length` tokens."""
        if (kept := integer_within(length, 0, len(self))) is None:
            raise DlcompError(f"cannot rewind to {length!r}: the session has {len(self)} tokens")
        self._cached = min(self._cached, kept)
        del self._tokens[kept:]

    def _checked(self, ids: Any) -> list[int]:
        tokens = ids.tolist() if hasattr(ids, "tolist") else ids
        if not isinstance(tokens, list | tuple | range) or not tokens:
            raise DlcompError(f"extend takes a list of one or more token ids, not {ids!r:.60}")
        if len(self) + len(tokens) > self._context:
            raise DlcompError(
                f"the context is full: it holds {self._context} tokens, and {len(self)} are there "
                f"before these {len(tokens)}",
                "rewind the session, or load the model with a larger context",
            )
        for place, token in enumerate(tokens):
            if integer_within(token, 0, self._card.token_count - 1) is None:
                raise DlcompError(
                    f"token {token!r:.60} at index {place} is out of range: "
                    f"an id is an integer from 0 to {self._card.token_count - 1}"
                )
        return [*map(int, tokens)]


def _untouched(spec: TensorSpec, pages: int) -> Array:
    """Takes memory only as it is written."""
    shape = [size if isinstance(size, int) else pages for size in spec.shape]
    try:
        memory = mmap.mmap(-1, int(np.prod(shape)) * spec.dtype.itemsize, mmap.MAP_PRIVATE)
    except OSError as error:
        hint = "load the model with a smaller context"
        raise DlcompError(f"cannot have a key-value cache: {error.strerror}", hint) from None
    return np.frombuffer(memory, spec.dtype).reshape(shape)
