"""Small language models of `transformers` with seeded weights, and their files."""

import importlib.util
import runpy

import numpy as np
import pytest

from places import ROOT
from programs import missing

TOKENS = 300
SIZES = {
    "vocab_size": TOKENS,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
LONG = {"short_factor": [1.0, 1.1, 1.2, 1.5], "long_factor": [1.0, 2.0, 4.0, 8.0]}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 20}
ARCHITECTURES = {
    "llama": {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, **LLAMA3}},
    "mistral": {"sliding_window": None, "head_dim": 24, "num_key_value_heads": 4},
    "qwen2": {"tie_word_embeddings": True, "num_key_value_heads": 1},
    "qwen3": {"head_dim": 32},
    "gemma": {"head_dim": 16},
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA | {"num_hidden_layers": 6},
    "phi3": {
        "original_max_position_embeddings": 150,
        "rope_parameters": {
            "rope_type": "longrope",
            "type": "longrope",
            "partial_rotary_factor": 0.5,
            **LONG,
        },
    },
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
IDS = np.random.default_rng(0).integers(3, TOKENS, 290).tolist()


def needs_torch():
    if importlib.util.find_spec("torch") is None:
        missing("the extra `torch`")
    return pytest.importorskip("torch"), pytest.importorskip("transformers")


def seeded_model(kind, **changes):
    torch, transformers = needs_torch()
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | ARCHITECTURES[kind] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for name, x in model.named_parameters():
        is_norm = "norm" in name and not kind.startswith("gemma")
        x.data.normal_(float(is_norm), x.shape[-1] ** -0.5 if x.ndim == 2 else 0.2)
    return model.eval()


def logits_of(model, ids):
    torch, _ = needs_torch()
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0, -1].float().numpy()


def byte_tokenizer():
    """It has few merges, so most characters outside ASCII are several tokens."""
    from tokenizers import ByteLevelBPETokenizer

    _, transformers = needs_torch()
    trained, special = ByteLevelBPETokenizer(), ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trained.train_from_iterator(
        [__doc__, TEMPLATE] * 2, TOKENS, special_tokens=special, show_progress=False
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained, bos_token=special[1], eos_token=special[2], chat_template=TEMPLATE
    )


def write_gguf(*arguments, **options):
    runpy.run_path(ROOT / "bench/gguf_export.py")["write_gguf"](*arguments, **options)
