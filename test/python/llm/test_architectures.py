"""Each architecture and each source, against `transformers`."""

import json
import os
import sys

import gguf
import numpy as np
import pytest

from dlcomp import llm
from language_models import (
    ARCHITECTURES,
    IDS,
    byte_tokenizer,
    logits_of,
    needs_torch,
    seeded_model,
    write_gguf,
)
from programs import run


def assert_follows(ours, model, tolerance):
    """Past a page, a chunk, the windows and the short context, with one token and with many."""
    session = ours.session()
    for end in (1, 30, 31, 289, 290):
        actual, expected = session.extend(IDS[len(session) : end]), logits_of(model, IDS[:end])
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
    session.rewind(100)
    assert session.extend(IDS[100:]).tobytes() == actual.tobytes()
    assert ours.session().extend(IDS).tobytes() == actual.tobytes()


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_safetensors(kind, tmp_path):
    (model := seeded_model(kind)).save_pretrained(tmp_path)
    assert_follows(llm.load(tmp_path), model, 2e-5)


@pytest.mark.parametrize("kind", ["llama", "gemma2", "gemma3_text", "phi3"])
def test_gguf_whose_cache_is_of_float16(kind, tmp_path):
    write_gguf(model := seeded_model(kind), tmp_path / "model.gguf")
    assert_follows(llm.load(tmp_path / "model.gguf"), model, 3e-3)


def test_shards_of_bfloat16_with_an_older_config_that_has_a_byte_order_mark(tmp_path):
    torch, _ = needs_torch()
    model = seeded_model("mistral", sliding_window=140, rope_theta=500.0, num_hidden_layers=1)
    for x in model.parameters():
        x.data = x.data.to(torch.bfloat16)
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"rope_theta": config.pop("rope_parameters")["rope_theta"], "rope_scaling": None}
    (tmp_path / "config.json").write_text(json.dumps(config), "utf-8-sig")
    assert_follows(llm.load(tmp_path), model.float(), 2e-5)


def test_a_file_of_mixed_types_with_biases(tmp_path):
    model, types = seeded_model("qwen2"), gguf.GGMLQuantizationType
    chosen = {"attn_q": "Q5_0", "attn_k": "Q5_0", "attn_v": "F16", "ffn_down": "BF16"}

    def encode(name, values):
        kind = types[chosen.get(name.split(".")[-2], "Q8_0" if "embd" in name else "Q4_1")]
        stored = gguf.quantize(values, kind)
        values[...] = gguf.dequantize(stored, kind)  # They are the model's own.
        return stored, kind

    write_gguf(model, tmp_path / "model.gguf", encode=encode)
    assert_follows(llm.load(tmp_path / "model.gguf"), model, 3e-2)


def test_quantizing_on_request(tmp_path):
    (model := seeded_model("gemma")).save_pretrained(tmp_path)
    assert_follows(ours := llm.load(tmp_path, quantize="q8_0"), model, 3e-2)
    assert np.abs(ours.session().extend(IDS) - logits_of(model, IDS)).max() > 1e-3


@pytest.mark.parametrize(
    ("kind", "precision", "tolerance"), [("phi3", "int4", 0.1), ("qwen3", "int4", 0.1)]
)
def test_a_genai_folder(kind, precision, tolerance, tmp_path):
    model = seeded_model(kind)
    if precision == "int4":  # Each block is then quantized without loss.
        for x in (x for x in model.parameters() if x.ndim == 2):
            x.data = (x.data * 24).round().clamp(-7, 7) / 24
            x.data[:, ::32] = -8 / 24
    model.save_pretrained(tmp_path / "source")
    byte_tokenizer().save_pretrained(tmp_path / "source")
    flags = ["-i", "source", "-o", "genai", "-p", precision, "-e", "cpu"]
    options = {"cwd": tmp_path, "env": os.environ | {"ORT_DISABLE_TELEMETRY": "1"}}
    run(sys.executable, "-m", "onnxruntime_genai.models.builder", *flags, **options)
    assert_follows(ours := llm.load(tmp_path / "genai"), model, tolerance)
    assert ours.encode("Small") == byte_tokenizer().encode("Small")
