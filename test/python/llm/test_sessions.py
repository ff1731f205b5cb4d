"""Sessions, saved models, and what is refused."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, llm
from language_models import seeded_model, write_gguf
from networks import biased
from programs import run_python

IDS = list(range(3, 60))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 9999], "token 9999 at index 1 is out of range"),
        ([-1], "token -1 at index 0"),
        ([1.5], "token 1.5"),
        ([[1]], r"token \[1\]"),
        ([], "one or more"),
        ("text", "a list"),
        ([1] * 91, "the context is full: it holds 100 tokens, and 10 are there before these 91"),
    ],
)
def test_a_refused_call_leaves_the_session_usable(model, ids, message):
    (session := model.session()).extend(IDS[:10])
    with pytest.raises(DlcompError, match=message):
        session.extend(ids)
    with pytest.raises(DlcompError, match="cannot rewind to 11: the session has 10 tokens"):
        session.rewind(11)
    assert session.extend(np.array(IDS[10:])).tobytes() == model.session().extend(IDS).tobytes()
    assert session.tokens == IDS


def test_sessions_are_apart_and_any_count_of_threads_gives_the_same_bits(model, folder):
    def logits(ours, first):
        session = ours.session()
        return [session.extend([token]).tobytes() for token in IDS[first:]]

    single = llm.load(folder / "model.gguf", threads=1)
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(logits, [model] * 3, range(3))] == [logits(single, n) for n in range(3)]


def test_a_saved_model_is_whole_and_loads_without_the_compiler(model, folder, tmp_path):
    model.save(path := tmp_path / "model.dlc")
    printed = run_python(f"""
        import sys
        from dlcomp import llm
        for source in ({str(path)!r}, {str(folder / "model.gguf")!r}):
            model = llm.load(source)
            logits = model.session().extend({IDS})
            print(logits.tobytes().hex(), ascii([*model.generate("Small", 9)]))
        assert not {{"mlir", "onnx", "torch", "gguf"}} & sys.modules.keys()""")
    line = f"{model.session().extend(IDS).tobytes().hex()} {[*model.generate('Small', 9)]!a}"
    assert printed.splitlines() == [line, line]
    with pytest.raises(DlcompError):
        model.save(folder / "model.gguf")
    dlcomp.compile(biased()).save(path)
    with pytest.raises(DlcompError, match="no language model"):
        llm.load(path)


def test_entries_targets_and_a_tied_embedding_hold_each_weight_once(tmp_path):
    source = seeded_model("qwen2", vocab_size=40_000, num_hidden_layers=1)
    source.save_pretrained(tmp_path)
    targets = dlcomp.target.instruction_sets.runnable_targets()[-2:]
    llm.load(tmp_path, target=targets).save(tmp_path / "model.dlc")
    assert (tmp_path / "model.dlc").stat().st_size < 1.1 * 4 * source.num_parameters()


@pytest.mark.parametrize("kept", [0.0001, 0.01, 0.5, 0.999])
def test_a_cut_file_is_refused(folder, tmp_path, kept):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for name, source in (("model.gguf", "model.gguf"), ("model.safetensors", "")):
        data = (folder / name).read_bytes()
        (tmp_path / name).write_bytes(data[: int(len(data) * kept)])
        with pytest.raises(DlcompError, match=f"cannot read .*{name}.*cut short"):
            llm.load(tmp_path / source)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, "unknown architecture 'mamba'"),
        ({"hidden_size": "wide"}, "'hidden_size' cannot be 'wide'"),
        ({"num_hidden_layers": 10**9}, "'num_hidden_layers' must be from 1 to 1024"),
        ({"num_hidden_layers": 2}, "no tensor for 'blk.1.attn_norm.weight'"),
        ({"intermediate_size": 32}, r"gate_proj.weight' is \[96, 64\], but must be \[32, 64\]"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rotary scaling 'yarn'"),
        ({"quantization_config": {"bits": 4}}, "'quantization_config' is not supported"),
    ],
)
def test_a_config_that_cannot_be_run_is_refused(folder, tmp_path, changes, message):
    shutil.copy(folder / "model.safetensors", tmp_path)
    config = json.loads((folder / "config.json").read_text()) | changes
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(DlcompError, match=message):
        llm.load(tmp_path)


def test_a_gguf_file_that_cannot_be_run_is_refused(folder, tmp_path):
    data, path = (folder / "model.gguf").read_bytes(), tmp_path / "model.gguf"
    count = data.index(b"tokenizer.ggml.token_type") + len("tokenizer.ggml.token_type") + 8
    for content, message in [
        (data.replace(b"llama", b"mamba", 1), "unknown architecture 'mamba'"),
        (data[:count] + (2**60).to_bytes(8, "little") + data[count + 8 :], "cut short"),
        (
            data.replace(b"\x0d\0\0\0\0\0\0\0output.w", b"\x0d\0\0\0\0\0\0\0expert.w"),
            "'expert.weight' is of no",
        ),
        (b"text", "neither a GGUF file nor a saved model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(DlcompError, match=message):
            llm.load(path)
    kinds = gguf.GGMLQuantizationType
    write_gguf(
        seeded_model("llama"),
        path,
        encode=lambda _, x: (gguf.quantize(x, kinds.MXFP4), kinds.MXFP4),
    )
    with pytest.raises(DlcompError, match=r"'token_embd\.weight' is of the unsupported type MXFP4"):
        llm.load(path)


def test_arguments_are_checked(folder, tmp_path):
    for source, options, message in [
        ("absent/model.gguf", {}, "No such file"),
        (tmp_path, {}, "neither config.json nor genai_config.json"),
        (folder, {"context": 0}, "context must be an integer"),
        (folder / "model.gguf", {"quantize": "q4_0"}, "quantize is for Hugging Face's"),
        (folder, {"target": "gpu-emulator"}, "no kernel for gpu-emulator"),
    ]:
        with pytest.raises(DlcompError, match=message):
            llm.load(source, **options)
