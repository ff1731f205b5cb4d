"""Inputs for the benchmark's models."""

import numpy as np

from dlcomp.cli.check.compare import Arrays

TOKENS = 128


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


def picture(random: np.random.Generator, name: str, shape: tuple[int, ...]) -> Arrays:
    return {name: random.uniform(-1, 1, shape).astype(np.float32)}


def page(random: np.random.Generator, height: int = 736, width: int = 1216) -> Arrays:
    """Lines of dark specks on white. In plain noise a text detector finds nothing to compare."""
    in_line = (np.arange(height) % 48 >= 28)[:, None] & (np.arange(width) % 256 >= 48)
    ink = np.kron(random.random((height // 2, width // 2)) < 0.35, np.ones((2, 2), bool)) & in_line
    return {"x": np.tile(np.where(ink, -1, 1).astype(np.float32), (1, 3, 1, 1))}


def file_bytes(random: np.random.Generator) -> Arrays:
    return {"bytes": random.integers(32, 127, (1, 2048), np.int32)}


def sound_chunk(random: np.random.Generator) -> Arrays:
    """32 ms at 16 kHz, after 4 ms of context."""
    return {
        "input": random.uniform(-0.5, 0.5, (1, 576)).astype(np.float32),
        "state": random.uniform(-0.5, 0.5, (2, 1, 128)).astype(np.float32),
        "sr": np.array(16000, np.int64),
    }


def styled_phonemes(random: np.random.Generator, length: int = 32) -> Arrays:
    return {
        "input_ids": random.integers(1, 100, (1, length), np.int64),
        "style": 0.1 * random.standard_normal((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }


def untyped_sentence(random: np.random.Generator, length: int = TOKENS) -> Arrays:
    return {name: x for name, x in sentence(random, 1, length).items() if name != "token_type_ids"}
