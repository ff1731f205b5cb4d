"""The files of the language models' benchmark, made once from Hugging Face's."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import platformdirs
from huggingface_hub import snapshot_download

from processes import in_new_process

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
PURE = "Q4_0, pure"
"""With the embedding in 4 bits too, as GenAI's export has its logits' matrix."""


def safetensors(model: str) -> Path:
    return Path(snapshot_download(MODELS[model], allow_patterns=["*.json", "model.safetensors"]))


def file_of(model: str, form: str) -> Path:
    """`form` is "GenAI", "F32", `PURE` or one of llama.cpp's types of file."""
    folder = platformdirs.user_cache_path("dlcomp-bench", ensure_exists=True)
    path = folder / f"smollm2-{model}-{form.replace(', ', '-')}{'' if form == 'GenAI' else '.gguf'}"
    if not path.exists():
        partial = path.with_name(f"{path.name}.partial")
        if form == "GenAI":
            _build_genai(safetensors(model), partial)
        elif form == "F32":
            in_new_process(_export, safetensors(model), partial)
        else:
            in_new_process(_quantize, file_of(model, "F32"), partial, form)
        partial.rename(path)
    return path


def _build_genai(source: Path, folder: Path) -> None:
    flags = ["-i", source, "-o", folder, "-c", folder / "cache", "-p", "int4", "-e", "cpu"]
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", *map(str, flags)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | NO_TELEMETRY)


NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}


def _export(source: Path, path: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from gguf_export import write_gguf

    model, tokenizer = (x.from_pretrained(source) for x in (AutoModelForCausalLM, AutoTokenizer))
    write_gguf(model, path, tokenizer)


def _quantize(source: Path, path: Path, form: str) -> None:
    import llama_cpp
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{form.partition(',')[0]}")
    settings.pure = form == PURE
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp cannot quantize {source}")
