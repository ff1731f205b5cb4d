"""dlcomp, llama.cpp and ONNX Runtime GenAI, each behind the interface of a session."""

import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np


class Session(Protocol):
    def extend(self, ids: Sequence[int]) -> Any: ...

    def rewind(self, length: int) -> None: ...


class Dlcomp:
    def __init__(self, path: Path, threads: int, context: int) -> None:
        from dlcomp import llm

        model = llm.load(path, threads, context)
        session = model.session()
        self.extend, self.rewind, self.encode = session.extend, session.rewind, model.encode


class LlamaCpp:
    def __init__(self, path: Path, threads: int, context: int, flash: bool = False) -> None:
        import llama_cpp

        settings = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash}
        self.model = llama_cpp.Llama(str(path), n_ctx=context, verbose=False, **settings)
        self.logits = partial(llama_cpp.llama_get_logits_ith, self.model.ctx, -1)

    def encode(self, text: str) -> list[int]:
        return list(self.model.tokenize(text.encode()))

    def extend(self, ids: Sequence[int]) -> Any:
        self.model.eval(ids)
        return np.ctypeslib.as_array(self.logits(), [self.model.n_vocab()])

    def rewind(self, length: int) -> None:
        self.model.n_tokens = length  # The next call drops the rest of the cache.


class GenAi:
    def __init__(self, path: Path, threads: int, context: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime_genai as genai

        config, options = genai.Config(str(path)), {"intra_op_num_threads": threads}
        config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
        self.model = genai.Model(config)
        settings = genai.GeneratorParams(self.model)
        settings.set_search_options(max_length=context)
        self.generator = genai.Generator(self.model, settings)

    def extend(self, ids: Sequence[int]) -> Any:
        self.generator.append_tokens(np.array(ids, np.int32))
        return self.generator.get_logits()[0, -1]

    def rewind(self, length: int) -> None:
        self.generator.rewind_to(length)
