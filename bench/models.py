"""The benchmark's models: where each comes from and what it is fed."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from dlcomp.atomic import replacing
from dlcomp.cli.compare import Arrays


@dataclass(frozen=True)
class Benchmark:
    fetch: Callable[[Path], object]
    """Writes one self-contained ONNX file."""
    feed: Callable[[np.random.Generator], Arrays]


def exported_classifier(repository: str) -> Callable[[Path], object]:
    script = Path(__file__).with_name("export.py")
    return lambda path: subprocess.run(
        [sys.executable, script, repository, path], stdout=sys.stderr, check=True
    )


def published(repository: str, name: str) -> Callable[[Path], object]:
    def download(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, name), path)

    return download


def image(random: np.random.Generator) -> Arrays:
    return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}


def sentence(random: np.random.Generator) -> Arrays:
    tokens = random.integers(1000, 30000, (1, 128), np.int64)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


MODELS = {
    "resnet50": Benchmark(exported_classifier("microsoft/resnet-50"), image),
    "minilm": Benchmark(published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentence),
}


def model_path(name: str) -> Path:
    """Fetches the model if it is not in the benchmark's cache yet."""
    path = platformdirs.user_cache_path("dlcomp-bench", ensure_exists=True) / f"{name}.onnx"
    if not path.exists():
        print(f"fetching {name} into {path}", file=sys.stderr)
        with replacing(path) as partial:
            MODELS[name].fetch(partial)
    return path


def model_inputs(name: str) -> Arrays:
    return MODELS[name].feed(np.random.default_rng(0))
