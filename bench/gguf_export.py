"""Writes a Hugging Face model as a GGUF file, in the conventions of llama.cpp's converter."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

_ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"}
Encode = Callable[[str, Any], tuple[Any, Any]]
"""From a matrix's name and its float32 values to what is stored, and its type."""


def write_gguf(model: Any, path: Path, tokenizer: Any = None, encode: Encode | None = None) -> None:
    """`tokenizer` must be byte-level, and cut words as SmolLM's does."""
    config = model.config
    architecture = _ARCHITECTURES.get(config.model_type, config.model_type)
    writer = gguf.GGUFWriter(path, architecture)
    _add_settings(writer, model)
    if tokenizer is None:
        writer.add_tokenizer_model("none")
    else:
        _add_tokenizer(writer, tokenizer)
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers
    )
    for own_name, parameter in model.named_parameters():
        name, values = names.get_name(own_name, (".weight", ".bias")), parameter.detach().float()
        if architecture == "llama" and name.split(".")[-2] in ("attn_q", "attn_k"):
            halves = values.unflatten(0, (-1, 2, config.head_dim // 2))
            values = halves.transpose(1, 2).reshape(values.shape)
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            values = values + 1
        is_encoded = encode and values.ndim == 2
        stored, kind = (
            encode(name, values.numpy()) if encode and is_encoded else (values.numpy(), None)
        )
        writer.add_tensor(name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_settings(writer: Any, model: Any) -> None:
    config, features = model.config, model.model.layers[0].self_attn.head_dim
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(features)
    writer.add_value_length(features)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    for name in ("sliding_window", "attn_logit_softcapping", "final_logit_softcapping"):
        if value := getattr(config, name, None):
            getattr(writer, f"add_{name}")(value)
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    rotated = int(features * rope.get("partial_rotary_factor", 1))
    writer.add_rope_dimension_count(rotated)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(torch.arange(0, rotated, 2) / rotated)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq).numpy())
    elif rope["rope_type"] == "longrope":
        writer.add_rope_scaling_orig_ctx_len(config.original_max_position_embeddings)
        writer.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for kind in ("long", "short"):
            writer.add_tensor(f"rope_factors_{kind}.weight", np.array(rope[f"{kind}_factor"], "f"))


def _add_tokenizer(writer: Any, tokenizer: Any) -> None:
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    special = {number for number, x in tokenizer.added_tokens_decoder.items() if x.special}
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[number in special] for number in range(len(tokens))])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)
