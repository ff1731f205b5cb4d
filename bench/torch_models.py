"""Models of `transformers`, unchanged and with seeded weights, each with a batch and its labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

TOKENS = 128
Batch = dict[str, torch.Tensor]


@dataclass(frozen=True)
class TorchModel:
    architecture: str
    config: str
    batch: Callable[[int], Batch]
    training_batch: int
    settings: dict[str, Any]

    def build(self, **changes: Any) -> torch.nn.Module:
        torch.manual_seed(0)
        config = getattr(transformers, self.config)(**self.settings | changes)
        return getattr(transformers, self.architecture)(config)


def _sentences(count: int) -> Batch:
    ids = torch.randint(1000, (count, TOKENS))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids[:, 0] % 2}


def _text(count: int) -> Batch:
    return (batch := _sentences(count)) | {"labels": batch["input_ids"].clone()}


def _images(count: int) -> Batch:
    return {"pixel_values": torch.randn(count, 3, 224, 224), "labels": torch.randint(1000, [count])}


def _speech(count: int) -> Batch:
    ids = torch.randint(1000, (count, 32))
    features = torch.randn(count, 80, 3000)
    return {"input_features": features, "decoder_input_ids": ids, "labels": ids.roll(-1, 1)}


_SMOL_LM_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
_ONE_LABEL = {"problem_type": "single_label_classification"}
"""Otherwise the first call sets it, and the second is compiled again."""
_CLASSES = {"num_labels": 1000, **_ONE_LABEL}

MODELS = {
    "bert": TorchModel("BertForSequenceClassification", "BertConfig", _sentences, 4, _ONE_LABEL),
    "gpt2": TorchModel("GPT2LMHeadModel", "GPT2Config", _text, 4, {}),
    "llama": TorchModel("LlamaForCausalLM", "LlamaConfig", _text, 4, _SMOL_LM_135M),
    "vit": TorchModel("ViTForImageClassification", "ViTConfig", _images, 2, _CLASSES),
    "resnet": TorchModel("ResNetForImageClassification", "ResNetConfig", _images, 8, _CLASSES),
    "whisper": TorchModel("WhisperForConditionalGeneration", "WhisperConfig", _speech, 1, {}),
}
