"""Between text and tokens, with the model's own tokenizer and chat template."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any, NoReturn

from dlcomp.errors import DlcompError, require
from dlcomp.llm.card import Vocabulary
from dlcomp.support.exports import of_extra
from dlcomp.support.lazy import lazy

Messages = Sequence[Mapping[str, Any]]
_PRIVATE_USE = 0xF0000
_CONTEXT_TOKENS = 8
"""How a token is spelled can depend on those before it: a first one may lose its space."""


class Text:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    @lazy
    def tokenizer(self) -> Any:
        if self.vocabulary.tokenizer is None:
            hint = "a session takes token ids without one"
            raise DlcompError(f"the model has no tokenizer: {self.vocabulary.why_none}", hint)
        library = of_extra("llm", "tokenizers", "text")
        try:
            tokenizer = library.Tokenizer.from_str(self.vocabulary.tokenizer)
        except Exception as error:  # It raises no narrower type.
            raise DlcompError(f"the model's tokenizer is damaged: {error}") from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def encode(self, prompt: str | Messages) -> list[int]:
        if isinstance(prompt, str):
            return self._encoded(self.tokenizer, prompt, add_special_tokens=True)
        is_list = isinstance(prompt, list | tuple) and all(map(_is_message, prompt))
        if not (is_list and prompt):
            raise DlcompError(
                f"a prompt is text or a list of messages, not {prompt!r:.80}",
                'a message is {"role": "user", "content": "Hello"}',
            )
        return self._encode_chat(json.dumps([*map(dict, prompt)], ensure_ascii=False, default=str))

    def stream(self, prompt: Sequence[int], ids: Iterable[int]) -> Iterator[str]:
        """The text of `ids`, in pieces of whole characters."""
        decoders = of_extra("llm", "tokenizers.decoders", "text")
        stream = decoders.DecodeStream([*prompt[-_CONTEXT_TOKENS:]], skip_special_tokens=False)
        silent = self._special.keys()
        pieces = (stream.step(self.tokenizer, token) for token in ids if token not in silent)
        return filter(None, pieces)

    @lazy
    def _special(self) -> dict[int, str]:
        added = self.tokenizer.get_added_tokens_decoder()
        return {number: token.content for number, token in added.items() if token.special}

    def _encode_chat(self, messages: str) -> list[int]:
        """A message that spells a special token must not end its turn: there, it is only text."""
        plain = self._render(json.loads(messages))
        spelled = [x for x in self._special.values() if _in_json(x) in messages]
        if not spelled:
            return self._encoded(self.tokenizer, plain, add_special_tokens=False)
        # The template gets an unused character for each, and so do the tokenizer's added tokens.
        unused = (x for x in map(chr, count(_PRIVATE_USE)) if x not in messages + plain)
        stand_ins = dict(zip(sorted(spelled, key=len, reverse=True), unused))
        for token, stand_in in stand_ins.items():
            messages = messages.replace(_in_json(token), stand_in)
        text, restore = (
            self._render(json.loads(messages)),
            {ord(y): x for x, y in stand_ins.items()},
        )
        whole, literal = self.tokenizer.encode(text, add_special_tokens=False), self._literal
        marks = [(x, at) for x, at in zip(whole.ids, whole.offsets) if self._spells(x, text, at)]
        ids, done = list[Any](), 0
        for mark, (start, end) in [*marks, (None, (len(text), len(text)))]:
            piece = text[done:start].translate(restore)
            ids += chain(self._encoded(literal, piece, add_special_tokens=False), [mark])
            done = end
        return ids[:-1]

    def _spells(self, token: int, text: str, at: tuple[int, int]) -> bool:
        return token in self._special and self._special[token] in text[slice(*at)]

    @lazy
    def _literal(self) -> Any:
        """Takes special tokens for text."""
        tokenizer = type(self.tokenizer).from_str(self.tokenizer.to_str())
        tokenizer.encode_special_tokens = True
        return tokenizer

    @staticmethod
    def _encoded(tokenizer: Any, text: str, *, add_special_tokens: bool) -> list[int]:
        require(not re.search("[\ud800-\udfff]", text), "the prompt is not valid Unicode")
        return list(tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def _render(self, messages: Messages) -> str:
        given = {"messages": messages, "add_generation_prompt": True}
        try:
            return str(self._template.render(self.vocabulary.special_tokens | given))
        except DlcompError:
            raise
        except Exception as error:  # It is a program, and can fail in any way.
            raise DlcompError(f"the model's chat template failed: {error}") from None

    @lazy
    def _template(self) -> Any:
        if self.vocabulary.chat_template is None:
            raise DlcompError("the model has no chat template", "give it plain text to continue")
        environment = of_extra("llm", "jinja2.sandbox", "a chat").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.globals |= {"raise_exception": _refuse, "strftime_now": time.strftime}
        environment.filters["tojson"] = lambda x, **how: json.dumps(
            x, **{"ensure_ascii": False} | how
        )
        # Training marks the answers with these tags.
        source = re.sub(r"(\{%-?\s*(?:end)?)generation\b", r"\1with", self.vocabulary.chat_template)
        return environment.from_string(source)


def _is_message(message: object) -> bool:
    fields = ("role", "content")
    return isinstance(message, Mapping) and all(isinstance(message.get(x), str) for x in fields)


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _refuse(message: str) -> NoReturn:
    raise DlcompError(f"the model's chat template refuses these messages: {message}")
