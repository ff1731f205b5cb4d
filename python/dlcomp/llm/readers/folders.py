"""The JSON files and the tokenizer that Hugging Face's and GenAI's folders both have."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from dlcomp.errors import DlcompError
from dlcomp.llm.card import Vocabulary
from dlcomp.llm.checkpoint import Settings


def settings_in(path: Path) -> Settings:
    """Empty if there is no such file."""
    try:
        return Settings(json.loads(_text(path) or "{}"), str(path))
    except (ValueError, RecursionError) as error:
        raise DlcompError(f"cannot read {path}: {error}") from None


def _text(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig") if path.exists() else None
    except (OSError, ValueError) as error:
        raise DlcompError(f"cannot read {path}: {error}") from None


def vocabulary_in(folder: Path, *configs: Settings) -> Vocabulary:
    """Each of `configs` may name stop tokens."""
    if (text := _text(path := folder / "tokenizer.json")) is None:
        return Vocabulary(None, f"there is no {path}")
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # It raises no narrower type.
        raise DlcompError(f"cannot read {path}: {error}") from None
    settings = settings_in(folder / "tokenizer_config.json")
    spelled = {x: _spelling(y) for x, y in settings.fields.items() if x.endswith("_token")}
    special = {name: token for name, token in spelled.items() if isinstance(token, str)}
    stops = {tokenizer.token_to_id(special.get("eos_token", ""))}
    for config in configs:
        ids = config.get("eos_token_id", int | list, [])
        stops |= {x for x in (ids if isinstance(ids, list) else [ids]) if isinstance(x, int)}
    template = _text(folder / "chat_template.jinja") or settings.get(
        "chat_template", str | list, None
    )
    if isinstance(template, list):
        named = (Settings(entry, settings.place) for entry in template)
        template = next(
            (x.get("template", str) for x in named if x.get("name", str) == "default"), None
        )
    return Vocabulary(
        tokenizer.to_str(), "", template, special, sorted(x for x in stops if x is not None)
    )


def _spelling(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token
