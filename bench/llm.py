"""Times 4-bit language models beside llama.cpp and ONNX Runtime GenAI, and measures their error.

python bench/llm.py                          # every table
python bench/llm.py 135M --tables speed --lengths 256
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import gguf
import numpy as np

from comparison import processes_for, wait_until_idle
from dlcomp.explain.roofline import measure_roofline
from llm_engines import Dlcomp, GenAi, LlamaCpp, Session
from llm_files import MODELS, PURE, file_of, safetensors
from processes import in_new_process

CONTEXT, DECODED = 2304, 48
SCORED, SCORED_FROM = 384, 128
"""The error is the mean over the tokens between these."""
Engine = Callable[[Path, int, int], Session]
Row = Sequence[object]
_session: Session
"""In an engine's process."""


def _contenders() -> dict[str, tuple[Engine, str]]:
    """Each engine on each of its 4-bit forms. A name is the engine's, then a colon."""
    flash = partial(LlamaCpp, flash=True)
    engines: dict[str, Engine] = {
        "dlcomp:": Dlcomp,
        "llama.cpp:": LlamaCpp,
        "llama.cpp:flash": flash,
    }
    on_gguf = {f"{name} {PURE}": (engine, PURE) for name, engine in engines.items()}
    return on_gguf | {"GenAI:": (GenAi, "GenAI")}


def _tokens(model: str) -> list[int]:
    """English prose that every Python has: the reference of the language."""
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(safetensors(model) / "tokenizer.json"))
    text = " ".join(" ".join(topics[x] for x in ("objects", "execmodel", "types")).split())
    return list(tokenizer.encode(text).ids[:CONTEXT])


def _open(engine: Engine, path: Path, threads: int, ids: list[int]) -> None:
    global _session
    _session = engine(path, threads, CONTEXT)
    _session.extend(ids[:32])
    _session.extend(ids[32:33])
    wait_until_idle()


def _turn(ids: list[int], length: int) -> tuple[float, float]:
    """Tokens a second, of the prompt and of those after it."""
    _session.rewind(0)
    times = [time.perf_counter()]
    for part in (ids[:length], *([token] for token in ids[length : length + DECODED])):
        _session.extend(part)
        times.append(time.perf_counter())
    wait_until_idle()
    return length / (times[1] - times[0]), DECODED / (times[-1] - times[1])


def _work(model: str, length: int) -> tuple[float, float]:
    """The operations of a prompt's token in the layers' matmuls, and the bytes of a step."""
    tensors = gguf.GGUFReader(file_of(model, PURE)).tensors
    cached = sum(
        2 * int(x.shape[1]) for x in tensors if ".attn_k." in x.name or ".attn_v." in x.name
    )
    operations = sum(2 * x.n_elements for x in tensors if x.name.startswith("blk."))
    return operations, sum(x.n_bytes for x in tensors) + cached * (length + DECODED / 2)


def speed(model: str, threads: int, lengths: Sequence[int], rounds: int) -> Iterator[Row]:
    contenders, ids = _contenders(), _tokens(model)
    with processes_for(contenders) as processes:
        for name, (engine, form) in contenders.items():
            processes[name].submit(_open, engine, file_of(model, form), threads, ids).result()
        rooflines = []
        for length in lengths:
            rates: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
            for turn in range(max(rounds * min(lengths) // length, 2)):
                rooflines.append(measure_roofline(threads))
                for name in reversed(rates) if turn % 2 else rates:
                    rates[name].append(processes[name].submit(_turn, ids, length).result())
            # A dot instruction does four times the work of a multiply-add.
            peaks = (
                4 * max(x.gflops for x in rooflines),
                max(x.gigabytes["memory"] for x in rooflines),
            )
            for phase, (title, work) in enumerate(zip(("prefill", "decode"), _work(model, length))):
                best: dict[str, float] = {}
                for name, turns in rates.items():
                    engine_name, rate = (
                        name.partition(":")[0],
                        statistics.median(x[phase] for x in turns),
                    )
                    best[engine_name] = max(best.get(engine_name, 0), rate)
                ours, *peers = best.values()
                share = f"{ours * work / peaks[phase] / 1e9:.0%}"
                yield (
                    length,
                    title,
                    *(f"{x:.0f}" for x in best.values()),
                    f"{ours / max(peers):.2f}",
                    share,
                )


def _scored_logits(engine: Engine, path: Path, threads: int, ids: list[int]) -> Any:
    session = engine(path, threads, CONTEXT)
    parts = ids[:SCORED_FROM], *([token] for token in ids[SCORED_FROM : SCORED - 1])
    return np.stack([session.extend(part).copy() for part in parts])


def _exact_logits(folder: Path, ids: list[int]) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        return model(torch.tensor([ids[: SCORED - 1]])).logits[0, SCORED_FROM - 1 :].numpy()


def error(model: str, threads: int, *_: object) -> Iterator[Row]:
    def log_softmax(logits: Any) -> Any:
        return logits - np.logaddexp.reduce(logits.astype(np.float64), 1, keepdims=True)

    def divergence(engine: Engine, path: Path) -> float:
        got = log_softmax(in_new_process(_scored_logits, engine, path, threads, ids))
        return float((np.exp(exact) * (exact - got)).sum(1).mean())

    ids = _tokens(model)
    exact = log_softmax(in_new_process(_exact_logits, safetensors(model), ids))
    for form in ("Q4_0", "Q4_K_M", "Q8_0"):
        ours, peer = (divergence(engine, file_of(model, form)) for engine in (Dlcomp, LlamaCpp))
        yield form, f"{ours:.2e}", f"{peer:.2e}", f"{ours / peer:.2f}"
    ours, peer = (divergence(engine, file_of(model, "GenAI")) for engine in (Dlcomp, GenAi))
    yield "GenAI's folder", f"{ours:.2e}", f"{peer:.2e}", f"{ours / peer:.2f}"
    yield "safetensors", f"{divergence(Dlcomp, safetensors(model)):.0e}", "", ""


_FIRST_TOKEN = """
import re, time, pathlib, llm_engines
session = llm_engines.{engine}({path!r}, {threads}, {context}{flags})
session.extend(session.encode("The capital of France is"))
print(time.time())
session.extend(list(range(1, {tokens})))
print(re.findall(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[0])
"""


def start(model: str, threads: int, lengths: Sequence[int], _: int) -> Iterator[Row]:
    def costs(engine: str, tokens: int, flags: str = "") -> tuple[float, float]:
        given = {"path": str(file_of(model, PURE)), "threads": threads, "context": CONTEXT}
        code, began = (
            _FIRST_TOKEN.format(engine=engine, tokens=tokens, flags=flags, **given),
            time.time(),
        )
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
        ended, kilobytes = map(float, printed.split())
        return ended - began, kilobytes / 1000

    costs("Dlcomp", 2)
    ours, peer = (min(costs(x, 2)[0] for _ in range(5)) for x in ("Dlcomp", "LlamaCpp"))
    yield "first token, s", f"{ours:.2f}", f"{peer:.2f}", f"{ours / peer:.2f}"
    ours, peer = costs("Dlcomp", max(lengths))[1], costs("LlamaCpp", max(lengths), ", True")[1]
    yield "peak memory, MB", f"{ours:.0f}", f"{peer:.0f}", f"{ours / peer:.2f}"


TABLES: dict[str, tuple[Callable[..., Iterator[Row]], str]] = {
    "speed": (speed, "tokens | phase | dlcomp | llama.cpp | GenAI | × faster peer | share of peak"),
    "error": (error, "weights | dlcomp | peer | ratio"),
    "start": (start, "measure | dlcomp | llama.cpp | ratio"),
}


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--tables", multiple=True, type=click.Choice(list(TABLES)), default=list(TABLES))
@click.option("--lengths", multiple=True, default=[256, 2048], type=click.IntRange(1, 2048))
@click.option("--threads", default=2, show_default=True)
@click.option("--rounds", default=6, show_default=True, help="At the shortest length.")
def main(
    models: list[str], tables: list[str], lengths: list[int], threads: int, rounds: int
) -> None:
    for measure, columns in map(TABLES.__getitem__, tables):
        print(f"\n| model | {columns} |\n| --- |{' --: |' * len(columns.split('|'))}")
        for model in models or MODELS:
            for row in measure(model, threads, lengths, rounds):
                print(f"| {model} | {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
