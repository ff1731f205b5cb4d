"""The benchmark's cases: which file each runs, on what, and how its outputs are judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import feeds
from dlcomp.cli.check.compare import Arrays
from dlcomp.runtime.comparison import TOLERANCE
from files import file_path


@dataclass(frozen=True)
class Benchmark:
    file: str
    feed: Callable[[np.random.Generator], Arrays]
    tolerance: float = TOLERANCE
    original: str | None = None
    """Of a model in a narrow type: the float32 one, from which each engine's distance is taken."""
    is_chaotic: bool = False
    """Whether rounding changes the outputs wholly, so that only their shapes can be compared."""


def _picture(name: str, *shape: int) -> Callable[[np.random.Generator], Arrays]:
    return partial(feeds.picture, name=name, shape=shape)


STANDARD = {
    "resnet50": Benchmark("resnet50", feeds.image),
    "mobilenetv2": Benchmark("mobilenetv2", feeds.image),
    "minilm": Benchmark("minilm", feeds.sentence),
    "bert": Benchmark("bert", feeds.sentence),
    "vit": Benchmark("vit", feeds.image),
    "distilgpt2-prefill": Benchmark("distilgpt2", feeds.continuation),
    "distilgpt2-decode": Benchmark(
        "distilgpt2", partial(feeds.continuation, new=1, past=feeds.TOKENS)
    ),
    "whisper": Benchmark("whisper", feeds.spectrogram),
    "piper": Benchmark("piper", feeds.phonemes, tolerance=1e-3),
    "minilm-int8": Benchmark("minilm-int8", feeds.sentence, original="minilm"),
    "resnet50-int8": Benchmark("resnet50-int8", feeds.image, original="resnet50"),
}
"""Every engine is told their shapes."""

SHIPPED = {
    "rapidocr-detector": Benchmark("rapidocr-detector", feeds.page),
    "rapidocr-classifier": Benchmark("rapidocr-classifier", _picture("x", 1, 3, 48, 192)),
    "rapidocr-recogniser": Benchmark("rapidocr-recogniser", _picture("x", 1, 3, 48, 320)),
    "ddddocr-detector": Benchmark("ddddocr-detector", _picture("images", 1, 3, 416, 416)),
    "ddddocr-recogniser": Benchmark("ddddocr-recogniser", _picture("input1", 1, 1, 64, 160)),
    "magika": Benchmark("magika", feeds.file_bytes),
    "silero-vad": Benchmark("silero-vad", feeds.sound_chunk),
    "minilm-fp16": Benchmark("minilm-fp16", feeds.sentence, original="minilm"),
    "minilm-q4": Benchmark("minilm-q4", feeds.sentence),
    "minilm-int8": STANDARD["minilm-int8"],
    "kokoro": Benchmark("kokoro", feeds.styled_phonemes, is_chaotic=True),
    "convnext": Benchmark("convnext", feeds.image),
    "swin": Benchmark("swin", feeds.image),
    "efficientnet": Benchmark("efficientnet", feeds.image),
    "deberta": Benchmark("deberta", feeds.untyped_sentence),
    "modernbert": Benchmark("modernbert", partial(feeds.untyped_sentence, length=2048)),
}
"""Every engine takes their files as they are."""

MODELS = STANDARD | SHIPPED


def model_path(name: str) -> Path:
    """Of a case or a file."""
    return file_path(MODELS[name].file if name in MODELS else name)


def model_inputs(name: str) -> Arrays:
    return MODELS[name].feed(np.random.default_rng(0))
