"""A compiled language model, and the loop that generates text with it."""

from collections.abc import Iterator
from itertools import takewhile
from os import PathLike

from dlcomp.errors import DlcompError, require
from dlcomp.llm.card import KEY, Card, Vocabulary
from dlcomp.llm.sampling import Sampler
from dlcomp.llm.session import Session
from dlcomp.llm.text import Messages, Text
from dlcomp.runtime.arguments import integer_within
from dlcomp.runtime.model import Model


class LanguageModel:
    """What `llm.load` returns. Any number of threads may use it, each with its own sessions."""

    def __init__(self, model: Model, context: int | None) -> None:
        if (fields := model._metadata.get(KEY)) is None:
            raise DlcompError("the saved model is no language model", "use dlcomp.load")
        self._model = model
        self._card = Card(**fields | {"vocabulary": Vocabulary(**fields["vocabulary"])})
        self._text = Text(self._card.vocabulary)
        self.context = int(context or self._card.trained_context)
        """The most tokens that a session holds."""

    def session(self) -> Session:
        """An empty one, with a key-value cache of its own."""
        return Session(self._model, self._card, self.context)

    def encode(self, text_or_messages: str | Messages) -> list[int]:
        """The token ids that `generate` would begin with."""
        return self._text.encode(text_or_messages)

    def decode(self, ids: list[int]) -> str:
        """Special tokens are left out."""
        return "".join(self._text.stream([], ids))

    def generate(
        self,
        text_or_messages: str | Messages,
        max_tokens: int = 256,
        temperature: float = 0.0,
        seed: int | None = None,
        *,
        top_k: int | None = None,
        top_p: float = 1.0,
        session: Session | None = None,
    ) -> Iterator[str]:
        """Continues a text, or answers messages, until a stop token. Gives pieces as they come.

        Args:
            text_or_messages: Each message has a "role" and a "content".
            max_tokens: The most to generate.
            temperature: With 0, the likeliest token is taken. Otherwise one is drawn.
            seed: Makes the draws repeatable.
            top_k: Draws only among so many of the likeliest tokens.
            top_p: Draws only among the likeliest tokens that have this share of the probability.
            session: One to use in place of a new one. What it shares with the prompt is kept.

        Raises:
            DlcompError: An argument was refused, or, while iterating, the context is full.
        """
        is_count = integer_within(max_tokens, 0, 2**63) is not None
        require(is_count, f"max_tokens must be an integer from 0 on, not {max_tokens!r}")
        is_own = session is None or getattr(session, "_card", None) is self._card
        require(is_own, "session must be one of this model's")
        sampler, prompt = Sampler(temperature, top_k, top_p, seed), self.encode(text_or_messages)
        require(bool(prompt), "the prompt has no tokens")
        if len(prompt) > self.context:
            cause = f"the prompt has {len(prompt)} tokens, but the context holds {self.context}"
            raise DlcompError(cause, "load the model with a larger context")
        session = self.session() if session is None else session
        return self._text.stream(prompt, self._continue(session, prompt, max_tokens, sampler))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one file, with the code, the weights and the tokenizer, for `llm.load`."""
        self._model.save(path)

    def _continue(
        self, session: Session, prompt: list[int], most: int, sampler: Sampler
    ) -> Iterator[int]:
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(session.tokens, prompt[:-1]))
        session.rewind(len([*shared]))
        pending = prompt[len(session) :]
        for _ in range(most):
            if (token := sampler(session.extend(pending))) in self._card.vocabulary.stop_tokens:
                return
            yield token
            pending = [token]
