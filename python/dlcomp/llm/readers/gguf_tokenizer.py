"""Makes a tokenizer of the package `tokenizers` from the fields of a GGUF file."""

from typing import Any

from gguf import TokenType
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from dlcomp.errors import DlcompError, require
from dlcomp.llm.card import Vocabulary
from dlcomp.llm.checkpoint import Settings

_SPACE = "▁"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_WORDS = {
    "default": [r"[\p{P}\$\+<=>\^~\|]+", _GPT2, r"\p{N}+", "[0-9][0-9][0-9]"],
    "gpt-2": [_GPT2],
    "smollm": [r"\p{N}", _GPT2],
    **{name: [_LLAMA3] for name in ("llama3", "llama-v3", "llama-bpe", "falcon3")},
    **{name: [_LLAMA3.replace("{1,3}", "")] for name in ("qwen2", "deepseek-r1-qwen")},
}
"""The patterns that cut a text into words, in turn, by the name that a file gives."""
_KEEP_SPACE = {"<unk>", "<s>", "<|endoftext|>"}
"""Phi-3's other added tokens take the white space after them."""
_ENDS_OF_TURNS = {"<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>"}
"""Many files name only the token that ends a document."""


def vocabulary_of(file: Settings) -> Vocabulary:
    """A model whose tokenizer cannot be made still takes token ids."""
    fields = {name.removeprefix("tokenizer.ggml."): x for name, x in file.fields.items()}
    try:
        return _vocabulary(Settings(fields, file.place))
    except DlcompError as error:
        return Vocabulary(None, error.message)
    except Exception as error:  # The package raises no narrower type.
        return Vocabulary(None, f"that of {file.place} is damaged: {error}")


def _vocabulary(settings: Settings) -> Vocabulary:
    tokens, kind = settings.get("tokens", list), settings.get("model", str)
    kinds = settings.get("token_type", list, [TokenType.NORMAL] * len(tokens))
    require(kind in ("gpt2", "llama"), f"its kind, {kind!r}, is not supported")
    ids = {token: number for number, token in reversed([*enumerate(tokens)])}
    tokenizer = _byte_level(settings, ids) if kind == "gpt2" else _sentence_piece(settings, ids)
    strips = settings.get("general.architecture", str, "") == "phi3"
    tokenizer.add_tokens(
        [
            AddedToken(
                token,
                special=kind != TokenType.USER_DEFINED,
                normalized=False,
                rstrip=strips and token not in _KEEP_SPACE,
            )
            for token, kind in zip(tokens, kinds)
            if kind in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED)
        ]
    )
    named = {x: settings.get(f"{x}_token_id", int, None) for x in ("bos", "eos", "eot", "eom")}
    special = {f"{name}_token": tokens[x] for name, x in named.items() if x is not None}
    usually_begins = kind == "llama" or tokenizer.model.ignore_merges
    if (
        settings.get("add_bos_token", bool, usually_begins)
        and (first := named.pop("bos")) is not None
    ):
        mark = {"id": "bos", "ids": [first], "tokens": [tokens[first]]}
        tokenizer.post_processor = processors.TemplateProcessing("bos $A", special_tokens=[mark])
    stops = {named[x] for x in ("eos", "eot", "eom")} | {ids.get(x) for x in _ENDS_OF_TURNS}
    template = settings.get("tokenizer.chat_template", str, None)
    return Vocabulary(
        tokenizer.to_str(), "", template, special, sorted(x for x in stops if x is not None)
    )


def _byte_level(settings: Settings, ids: dict[str, int]) -> Any:
    name = settings.get("pre", str, "default")
    require(name in _WORDS, f"its way to cut words, {name!r}, is not supported")
    merges = [tuple(merge.split(" ")) for merge in settings.get("merges", list)]
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=_WORDS[name] == [_LLAMA3]))
    cuts = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in _WORDS[name]]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*cuts, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentence_piece(settings: Settings, ids: dict[str, int]) -> Any:
    """It merges the neighbours that make the piece of the highest score."""
    scores = settings.get("scores", list)
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: (-scores[ids[piece]], ids[piece]))
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    tokenizer = Tokenizer(models.BPE(ids, merges, byte_fallback=True))
    spaces = int(settings.get("add_space_prefix", bool, True))
    prefix, replace = [normalizers.Prepend(_SPACE)] * spaces, normalizers.Replace(" ", _SPACE)
    tokenizer.normalizer = normalizers.Sequence([*prefix, replace])
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=spaces)])
    return tokenizer
