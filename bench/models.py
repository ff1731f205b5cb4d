"""The benchmark's models: where each file comes from, and what each case is fed."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs

from dlcomp.cli.check.compare import Arrays
from dlcomp.runtime.comparison import TOLERANCE
from dlcomp.support.atomic import replacing

Fetch = Callable[[Path], object]
"""Writes one self-contained ONNX file."""

TOKENS = 128


def exported(kind: str, repository: str = "") -> Fetch:
    script = Path(__file__).with_name("export.py")
    # Without -P, a script of this folder would be imported in place of a package of its name.
    return lambda path: subprocess.run(
        [sys.executable, "-P", script, kind, repository, path], stdout=sys.stderr, check=True
    )


def published(repository: str, name: str) -> Fetch:
    def download(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, name), path)

    return download


def quantized(name: str) -> Fetch:
    """QDQ form, with uint8 activations and int8 weights per channel, calibrated on one input."""

    def quantize(path: Path) -> None:
        from types import SimpleNamespace

        from onnxruntime import quantization

        reader = SimpleNamespace(get_next=partial(next, iter([model_inputs(name)]), None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model_path(name), path, reader, per_channel=True, activation_type=unsigned
        )

    return quantize


FILES = {
    "resnet50": exported("classifier", "microsoft/resnet-50"),
    "mobilenetv2": exported("seeded_mobilenet"),
    "minilm": published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "bert": exported("text_encoder", "google-bert/bert-base-uncased"),
    "vit": exported("classifier", "google/vit-base-patch16-224"),
    "distilgpt2": exported("decoder", "distilbert/distilgpt2"),
    "whisper": exported("speech_encoder", "openai/whisper-tiny"),
    "piper": published(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
    "minilm-int8": published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "resnet50-int8": quantized("resnet50"),
}


def image(random: np.random.Generator, batch: int = 1) -> Arrays:
    return {"pixel_values": random.standard_normal((batch, 3, 224, 224), np.float32)}


def sentence(random: np.random.Generator, batch: int = 1, length: int = TOKENS) -> Arrays:
    tokens = random.integers(1000, 30000, (batch, length), np.int64)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def continuation(random: np.random.Generator, new: int = TOKENS, past: int = 0) -> Arrays:
    """For DistilGPT-2, which has 6 layers of 12 heads of 64."""
    return {
        "input_ids": random.integers(1000, 30000, (1, new), np.int64),
        "attention_mask": np.ones((1, past + new), np.int64),
    } | {
        f"past.{layer}.{part}": random.standard_normal((1, 12, past, 64), np.float32)
        for layer in range(6)
        for part in ("key", "value")
    }


def spectrogram(random: np.random.Generator, batch: int = 1) -> Arrays:
    return {"input_features": random.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}


def phonemes(random: np.random.Generator, length: int = 64) -> Arrays:
    return {
        "input": random.integers(1, 100, (1, length), np.int64),
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # Without noise, the speech is repeatable.
    }


@dataclass(frozen=True)
class Benchmark:
    file: str
    feed: Callable[[np.random.Generator], Arrays]
    tolerance: float = TOLERANCE
    original: str | None = None
    """Of a quantized model: the float one, from which each engine's distance is taken."""


MODELS = {
    "resnet50": Benchmark("resnet50", image),
    "mobilenetv2": Benchmark("mobilenetv2", image),
    "minilm": Benchmark("minilm", sentence),
    "bert": Benchmark("bert", sentence),
    "vit": Benchmark("vit", image),
    "distilgpt2-prefill": Benchmark("distilgpt2", continuation),
    "distilgpt2-decode": Benchmark("distilgpt2", partial(continuation, new=1, past=TOKENS)),
    "whisper": Benchmark("whisper", spectrogram),
    "piper": Benchmark("piper", phonemes, tolerance=1e-3),
    "minilm-int8": Benchmark("minilm-int8", sentence, original="minilm"),
    "resnet50-int8": Benchmark("resnet50-int8", image, original="resnet50"),
}


def model_path(name: str) -> Path:
    """Of a case or a file. Fetches it if it is not in the benchmark's cache yet."""
    file = MODELS[name].file if name in MODELS else name
    path = platformdirs.user_cache_path("dlcomp-bench", ensure_exists=True) / f"{file}.onnx"
    if not path.exists():
        print(f"fetching {file} into {path}", file=sys.stderr)
        with replacing(path) as unfinished:
            FILES[file](unfinished)
    return path


def model_inputs(name: str) -> Arrays:
    return MODELS[name].feed(np.random.default_rng(0))
