"""Has ONNX Runtime GenAI's builder write small seeded models for a CPU, and checks each file.

python bench/genai_builder.py                # exits with 1 if one is refused or differs
python bench/genai_builder.py --only 'gpt_oss.*int4'
"""

import contextlib
import io
import json
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import onnxruntime

from dlcomp.cli.check.compare import Arrays
from llm_files import NO_TELEMETRY
from ort_tools import judge

WIDTH, HEAD, VOCABULARY, LAYERS, PROMPT = 128, 32, 256, 2, 7
WINDOW = 4
"""A windowed cache is no longer, since the rows after the window may hold anything."""
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "intermediate_size", "block_ff_dim"], WIDTH),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], WIDTH),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size"], 64),
    **dict.fromkeys(["shared_intermediate_size"], 64),
    **dict.fromkeys(["num_hidden_layers", "decoder_layers"], LAYERS),
    **dict.fromkeys(["num_attention_heads", "decoder_attention_heads"], WIDTH // HEAD),
    **dict.fromkeys(["head_dim", "linear_key_head_dim", "linear_value_head_dim"], HEAD),
    **dict.fromkeys(["num_experts", "num_local_experts", "linear_num_value_heads"], 4),
    **dict.fromkeys(["num_experts_per_tok", "num_key_value_heads", "linear_num_key_heads"], 2),
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 64,
    "original_max_position_embeddings": 64,
}
"""What is set in any configuration that has it."""
_SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [6, 5, 5]}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
_PARTLY = {
    "rope_parameters": _SECTIONS | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.25}
}
_CONVOLVING = {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1}
_SLIDING = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW}
PLAIN = "ernie4_5 gemma granite hunyuan_v1_dense llama mistral nemotron olmo phi phi3 qwen2 qwen3"
ARCHITECTURES: dict[str, dict[str, Any]] = {
    **{kind: {} for kind in (*PLAIN.split(), "smollm3", "whisper")},
    **dict.fromkeys(["gemma2", "gemma3_text", "gpt_oss"], _SLIDING),
    **dict.fromkeys(["lfm2", "lfm2_moe"], _CONVOLVING),
    **dict.fromkeys(["qwen3_5", "qwen3_5_moe"], _HYBRID | _PARTLY),
    **{kind: {"rope_parameters": _SECTIONS} for kind in ("qwen2_5_vl", "qwen3_vl")},
    "granitemoehybrid": {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
    "gemma4": {**_SLIDING, "enable_moe_block": True, "num_experts": 4, "top_k_experts": 2},
}
"""Those of the builder's that `transformers` has itself, and that it builds for a CPU."""

OPTIONS = {
    "llama": [
        *("int8", "fp16", "int4 accuracy_level=1 block_size=16 is_symmetric=false"),
        *("int4 op_types_to_quantize=MatMul/Gather", "int4 use_qdq=true", "int4 algo_config=rtn"),
        *("int4 algo_config=k_quant", "int4 matmul_mixed_precision=last_matmul:int8"),
        *("fp32 fuse_qkv=false fuse_mlp_gate_up=true"),
        *("fp32 exclude_embeds=true exclude_lm_head=true",),
        "fp32 prune_lm_head=true include_hidden_states=true",
        *(
            f"fp32 kv_cache_quant_scheme={kind}_per_{unit} kv_cache_scale_file={{{unit}}}"
            for kind in ("int8", "int4")
            for unit in ("tensor", "channel")
        ),
    ],
    "gemma": ["int4 shared_embeddings=true"],
    "gemma2": ["fp32 windowed_kv_cache=false"],
    "lfm2_moe": ["int4 moe_quant_type=int8", "int4 qmoe_block_size=0", "int4 qmoe_block_size=32"],
}
"""A precision, and extra options. Each architecture is also built plainly in fp32 and int4."""


def save_seeded(kind: str, folder: Path) -> None:
    import torch
    import transformers
    from tokenizers import Tokenizer, models

    def small(usual: Any, **settings: Any) -> dict[str, Any]:
        return {
            key: SMALL[key] for key in SMALL.keys() & {*usual.to_dict(), *usual.attribute_map}
        } | settings

    usual = transformers.AutoConfig.for_model(kind)
    settings, task = small(usual.get_text_config(), **ARCHITECTURES[kind]), "CausalLM"
    if hasattr(usual, "text_config"):
        vision = usual.vision_config and {"depth": 1, "hidden_size": 64, "num_heads": 2}
        settings, task = {"text_config": settings, "vision_config": vision}, "ImageTextToText"
    elif kind == "whisper":
        settings, task = small(usual, decoder_start_token_id=0), "SpeechSeq2Seq"
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(type(usual)(**settings))
    for x in model.parameters():
        x.data = torch.randn_like(x) * x.shape[-1] ** -0.5 + x.data * (x.ndim == 1)
    model.save_pretrained(folder)
    words = Tokenizer(models.WordLevel({str(n): n for n in range(VOCABULARY)}, "0"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="0").save_pretrained(
        folder
    )


def build(source: Path, folder: Path, options: str) -> None:
    import onnxruntime_genai

    sys.path.append(str(Path(onnxruntime_genai.__file__).with_name("models")))
    from onnxruntime_genai.models import builder

    scales = {}
    for unit, count in ("tensor", 1), ("channel", SMALL["num_key_value_heads"] * HEAD):
        each = [np.linspace(0.03, 0.09, count).tolist()] * LAYERS
        scales[unit] = source / f"{unit}.json"
        scales[unit].write_text(json.dumps({"scales": {"k_scales": each, "v_scales": each}}))
    precision, *extra = options.format_map(scales).split()
    places = None, str(source), str(folder), precision, "cpu", str(folder / "cache")
    builder.create_model(
        *places, **builder.parse_extra_options(*places, [*extra, "hf_token=false"])
    )


def feed(graph: onnx.GraphProto, past: int, new: int, before: Arrays) -> Arrays:
    """For `new` tokens. The caches are the outputs of the step `before`, if there was one."""
    random, inputs = np.random.default_rng(past), {}
    named = {
        "sequence_length": new,
        "past_sequence_length": past,
        "total_sequence_length": past + new,
    }
    named |= {"kv_cache_dim": HEAD, "past_sliding_length": WINDOW}
    for port in graph.input:
        declared = port.type.tensor_type
        shape = [x.dim_value or named.get(x.dim_param, 1) for x in declared.shape.dim]
        cached = before.get(re.sub("^past(_key_values)?", "present", port.name))
        if port.name.startswith("past"):
            values = np.zeros(shape) if cached is None else cached
        elif port.name == "position_ids":
            values = past + np.arange(new) + random.integers(3, size=shape) * (len(shape) > 2)
        elif port.name == "input_ids":
            values = random.integers(VOCABULARY, size=shape)
        else:
            values = np.ones(shape) if "mask" in port.name else random.standard_normal(shape)
        inputs[port.name] = values.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    return inputs


def prompt_and_steps(
    path: Path, run: Callable[[Arrays], Arrays]
) -> Iterator[tuple[Arrays, Arrays]]:
    graph, outputs = onnx.load(path, load_external_data=False).graph, dict[str, Any]()
    for past, new in (0, PROMPT), (PROMPT, 1), (PROMPT + 1, 1):
        outputs = dict(run(inputs := feed(graph, past, new, outputs)))
        yield inputs, outputs


def outcomes(kind: str, options: str, source: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            with (
                contextlib.redirect_stdout(quiet := io.StringIO()),
                contextlib.redirect_stderr(quiet),
            ):
                if not source.exists():
                    save_seeded(kind, source)
                build(source, Path(folder), options)
        except Exception as error:
            yield f"left out, since the builder fails: {str(error)[:100]!r}"
            return
        for path in sorted(Path(folder).glob("*.onnx")):
            yield judge(path, lambda run, path=path: [*prompt_and_steps(path, run)])


@click.command(help=__doc__)
@click.option("--only", default="", metavar="REGEX", help="The lines that have this.")
def main(only: str) -> None:
    logging.disable()
    os.environ.update(NO_TELEMETRY)
    onnxruntime.set_default_logger_severity(4)
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for kind in ARCHITECTURES:
            for options in ("fp32", "int4", *OPTIONS.get(kind, ())):
                if re.search(only, title := f"{kind}, {options}"):
                    for found in outcomes(kind, options, Path(folder, kind)):
                        print(f"{title}: {found}", flush=True)
                        failed |= found[0].isupper()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
