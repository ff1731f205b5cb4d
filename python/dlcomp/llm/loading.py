"""Finds a model's files, and has them compiled. A cache hit imports neither MLIR nor onnx."""

import importlib
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from dlcomp.compiler import driver
from dlcomp.compiler.arguments import check_options, check_targets, readable_file
from dlcomp.errors import DlcompError, require
from dlcomp.llm.model import LanguageModel
from dlcomp.runtime import model as runtime
from dlcomp.runtime.arguments import check_choice, check_path, check_threads, integer_within
from dlcomp.runtime.container import is_container
from dlcomp.support.exports import of_extra
from dlcomp.support.sources import Recipe

QUANTIZATIONS = ("q4_0", "q8_0")
_LONGEST_CONTEXT = 2**24
"""Positions are exact in float32 up to this."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.gguf)(?<!\.dlc)", re.ASCII | re.IGNORECASE)
_HUB_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "chat_template.jinja",
    "model*.safetensors*",
)


def load(
    source: str | os.PathLike[str],
    threads: int | None = None,
    context: int | None = None,
    *,
    quantize: str | None = None,
    target: str | list[str] = "host",
    cache: bool = True,
) -> LanguageModel:
    """Compiles a language model, or finds it in the cache, and loads it.

    Args:
        source: A GGUF file, an ONNX Runtime GenAI folder, a Hugging Face folder or name, or a
            saved model. That last one is native code: trust it as you would a library.
        threads: The most threads for one call; by default, the CPUs that the process may use.
        context: The most tokens that a session holds; by default, what the model was trained for.
        quantize: "q4_0" or "q8_0", for the weights of a Hugging Face model.
        target: The CPU to generate code for, or several.
        cache: Whether to look for the compiled model on disk, and to keep it there.

    Raises:
        DlcompError: The model or an argument was refused.
    """
    threads = check_threads(threads)
    check_choice("quantize", quantize, [None, *QUANTIZATIONS])
    check_choice("cache", cache, [True, False])
    if context is not None and integer_within(context, 1, _LONGEST_CONTEXT) is None:
        raise DlcompError(
            f"context must be an integer from 1 to {_LONGEST_CONTEXT}, not {context!r}"
        )
    targets = [check_options(None, name, (), True) for name in check_targets(target)]
    if is_container(path := _local_path(source)):
        require(quantize is None and target == "host", f"{path} is compiled already")
        return LanguageModel(runtime.load(path, threads), context)
    container = driver.compile_for_targets(_recipe(path, quantize), targets, cache=cache)
    return LanguageModel(runtime.Model(container, threads), context)


def _local_path(source: object) -> Path:
    path = check_path(source)
    if not (isinstance(source, str) and _HUB_NAME.fullmatch(source)) or path.parent.exists():
        return path if path.is_dir() else readable_file(path, "model")
    hub = of_extra("llm", "huggingface_hub", "fetching a model")
    try:
        return Path(hub.snapshot_download(source, allow_patterns=list(_HUB_FILES)))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DlcompError(
            f"{source} is no file, and Hugging Face did not give it: {cause}"
        ) from None


def _recipe(path: Path, quantize: str | None) -> Recipe:
    files: Iterable[Path]
    if not path.is_dir():
        reader, files = "gguf_file", [path]
    elif (path / "genai_config.json").exists():
        # Its weights may be in files of any name.
        reader, files = "genai", (x for x in path.rglob("[!.]*") if not is_container(x))
    elif (path / "config.json").exists():
        reader, files = "hugging_face", (x for pattern in _HUB_FILES for x in path.glob(pattern))
    else:
        hint = "for a GGUF file, give its own path" if any(path.glob("*.gguf")) else None
        raise DlcompError(f"{path} has neither config.json nor genai_config.json", hint)
    require(quantize is None or reader == "hugging_face", "quantize is for Hugging Face's models")
    given = {"quantize": quantize} if quantize else {}
    build = partial(_build, reader, path.absolute(), **given)
    return Recipe(build, f"{reader} {quantize}", sorted(x.absolute() for x in files if x.is_file()))


def _build(reader: str, path: Path, **options: str) -> Any:
    """In the compiler's process."""
    for package in ("gguf", "safetensors", "tokenizers"):
        of_extra("llm", package, "reading a language model")
    return importlib.import_module(f"dlcomp.llm.readers.{reader}").read(path, **options)
