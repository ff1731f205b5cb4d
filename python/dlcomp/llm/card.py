"""What a compiled language model says of itself, in the metadata of its container."""

from dataclasses import dataclass, field

KEY = "language_model"
DECODE = "decode"
"""The entry for one token. The main one takes any number."""


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: str | None
    """In the JSON of the package `tokenizers`."""
    why_none: str = ""
    chat_template: str | None = None
    special_tokens: dict[str, str] = field(default_factory=dict)
    """By the names that templates know them by, such as `bos_token`."""
    stop_tokens: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Card:
    trained_context: int
    page_tokens: int
    """How many tokens a page of the cache has."""
    token_count: int
    short_context: int | None
    """A longer sequence has other rotary frequencies, also for its first tokens."""
    vocabulary: Vocabulary
