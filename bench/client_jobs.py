"""Jobs of libraries that run on ONNX Runtime, as their users write them.

`python client_jobs.py NAME` prints, as JSON, what the job gives and its warm time.
"""

import importlib
import io
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

Job = Callable[[], Any]
SENTENCES = [f"{'A compiler turns a model into code. ' * (1 + n % 4)}Case {n}." for n in range(16)]
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_use = importlib.import_module


def _picture(lines: list[str], size: tuple[int, int]) -> Any:
    from PIL import Image, ImageDraw, ImageFont

    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(36)
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((10, 5 + 70 * number), line, "black", font)
    return image


def _exported(name: str, kind: Any) -> Path:
    folder = platformdirs.user_cache_path("dlcomp-bench") / f"optimum-{name.rpartition('/')[2]}"
    if not folder.exists():
        kind.from_pretrained(name, export=True).save_pretrained(partial := f"{folder}.partial")
        Path(partial).rename(folder)
    return folder


def rapidocr() -> Job:
    engine = _use("rapidocr").RapidOCR()
    page = np.array(_picture([f"Invoice {n} is due on Friday" for n in range(6)], (640, 480)))
    return lambda: engine(page).txts


def silero_vad() -> Job:
    library, torch = _use("silero_vad"), _use("torch")
    model, time = library.load_silero_vad(onnx=True), torch.arange(160_000) / 16_000
    voice = sum((2 * np.pi * 140 * n * time).sin() / n for n in range(1, 20)) * (6 * time).sin()
    return lambda: model.audio_forward(voice / 4, 16_000).numpy()


def magika() -> Job:
    model, files = _use("magika").Magika(), sorted(Path(os.__file__).parent.glob("[a-c]*.py"))
    return lambda: [str(result.output.label) for result in model.identify_paths(files)]


def fastembed() -> Job:
    folder = _use("huggingface_hub").snapshot_download(
        "Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"]
    )
    library, forms = _use("fastembed"), _use("fastembed.common.model_description")
    form = forms.PoolingType.MEAN, True, forms.ModelSource(hf="Xenova/all-MiniLM-L6-v2"), 384
    library.TextEmbedding.add_custom_model("bench/minilm", *form)
    model = library.TextEmbedding("bench/minilm", specific_model_path=folder)
    return lambda: np.stack([*model.embed(SENTENCES)])


def sentence_transformers() -> Job:
    folder = _exported(_MINILM, _use("optimum.onnxruntime").ORTModelForFeatureExtraction)
    _use("transformers").AutoTokenizer.from_pretrained(_MINILM).save_pretrained(folder)
    model = _use("sentence_transformers").SentenceTransformer(str(folder), backend="onnx")
    return lambda: model.encode(SENTENCES)


def _generation(name: str, kind: str, is_bound: bool) -> Job:
    cls = getattr(_use("optimum.onnxruntime"), kind)
    model = cls.from_pretrained(_exported(name, cls), use_io_binding=is_bound)
    tokenizer = _use("transformers").AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("translate English to German: " + SENTENCES[1], return_tensors="pt")
    return lambda: model.generate(**prompt, min_new_tokens=24, max_new_tokens=24).tolist()


def piper() -> Job:
    voice_file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    fetch, library = _use("huggingface_hub").hf_hub_download, _use("piper")
    voice = library.PiperVoice.load(
        *(fetch("rhasspy/piper-voices", voice_file + x) for x in ("", ".json"))
    )
    steady = library.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: np.hstack([x.audio_float_array for x in voice.synthesize(SENTENCES[1], steady)])


def ddddocr(**options: bool) -> Job:
    reader, file = _use("ddddocr").DdddOcr(show_ad=False, **options), io.BytesIO()
    _picture(["k7x3m"], (140, 56)).save(file, "PNG")
    return lambda: reader.classification(file.getvalue())


JOBS: dict[str, Callable[[], Job]] = {
    "RapidOCR": rapidocr,
    "silero-vad": silero_vad,
    "Magika": magika,
    "fastembed": fastembed,
    "sentence-transformers": sentence_transformers,
    "Optimum, GPT-2": partial(_generation, "distilbert/distilgpt2", "ORTModelForCausalLM", False),
    "Optimum, GPT-2, bound": partial(
        _generation, "distilbert/distilgpt2", "ORTModelForCausalLM", True
    ),
    "Optimum, T5": partial(_generation, "google-t5/t5-small", "ORTModelForSeq2SeqLM", False),
    "Piper": piper,
    "ddddocr": ddddocr,
    "ddddocr, beta": partial(ddddocr, beta=True),
}


def main(name: str) -> None:
    result, times, end = (job := JOBS[name]())(), list[float](), time.monotonic() + 2
    while len(times) < 5 or time.monotonic() < end:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    is_ours = _use("onnxruntime").get_build_info().startswith("dlcomp")
    found = {"result": np.asarray(result).tolist(), "seconds": statistics.median(times)}
    print("\n" + json.dumps(found | {"is_ours": is_ours}))


if __name__ == "__main__":
    main(sys.argv[1])
