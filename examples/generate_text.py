"""Continues a text with DistilGPT-2 and a key-value cache: `python generate_text.py "Once"`."""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import dlcomp

REPOSITORY, NEW_TOKENS = "distilbert/distilgpt2", 30


class Step(torch.nn.Module):
    """From new tokens and the cache, to the next token's logits and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(REPOSITORY)

    def forward(self, ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = DynamicCache(list(zip(past[::2], past[1::2])))
        mask = torch.ones(1, past[0].shape[2] + ids.shape[1], dtype=torch.int64)
        logits = self.network(ids, past_key_values=cache, attention_mask=mask).logits
        return [logits[0, -1], *(x for layer in cache.layers for x in (layer.keys, layer.values))]


step, tokenizer = Step().eval(), AutoTokenizer.from_pretrained(REPOSITORY)
config = step.network.config


def cache_of(length: int) -> list[torch.Tensor]:
    shape = 1, config.n_head, length, config.n_embd // config.n_head
    return [torch.zeros(shape) for _ in range(2 * config.n_layer)]


# One compile serves the prompt, where the cache is empty, and each step after it.
examples, any_size = (torch.ones(1, 3, dtype=torch.int64), cache_of(5)), torch.export.Dim.DYNAMIC
dynamic = {1: any_size}, [{2: any_size}] * (2 * config.n_layer)
model = dlcomp.compile(torch.export.export(step, examples, dynamic_shapes=dynamic))

prompt = " ".join(sys.argv[1:]) or "Once upon a time, in a small village,"
ids, cache = np.array([tokenizer.encode(prompt)]), cache_of(0)
print(prompt, end="")
for _ in range(NEW_TOKENS):
    logits, *cache = model(ids, *cache)
    ids = logits.argmax().reshape(1, 1)
    print(tokenizer.decode(ids[0]), end="", flush=True)
print()
