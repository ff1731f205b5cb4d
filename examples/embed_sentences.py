"""Ranks sentences by how near they are to the first, with a published ONNX file of MiniLM."""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import dlcomp

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

sentences = sys.argv[1:] or [
    "How do I make my program faster?",
    "The soup needs more salt.",
    "Profile the code and optimise its hottest loop.",
    "A cheetah outruns any horse.",
]
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()
encodings = tokenizer.encode_batch(sentences)
ids, mask = np.array([x.ids for x in encodings]), np.array([x.attention_mask for x in encodings])

model = dlcomp.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))  # for any batch and length
states = model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))

vectors = (states * mask[..., None]).sum(axis=1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for similarity, sentence in sorted(zip(vectors @ vectors[0], sentences), reverse=True):
    print(f"{similarity:6.3f}  {sentence}")
