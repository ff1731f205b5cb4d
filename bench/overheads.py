"""Measures what a model costs besides its arithmetic, beside ONNX Runtime, on one thread.

Each figure comes from a new process. The cold compile is done once; the others are the best of
several alternating rounds.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx

from dlcomp.cli.check.compare import Arrays
from models import MODELS, model_inputs, model_path

Figures = dict[str, float]

ONE_OPERATOR = "one-operator"
ONE_OPERATOR_TEXT = """<ir_version: 10, opset_import: ["" : 20]>
    graph (float[1, 16] x) => (float[1, 16] y) { y = Relu(x) }"""
ENGINES = ("dlcomp", "onnxruntime")


def measure(path: Path, inputs: Arrays, calls: int, rounds: int) -> tuple[Figures, ...]:
    """The figures of dlcomp with an empty cache, of dlcomp afterwards, and of ONNX Runtime."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(arrays := Path(folder, "inputs.npz"), allow_pickle=False, **inputs)

        def probe(engine: str) -> Figures:
            script = Path(__file__).with_name("probe.py")
            output = subprocess.check_output(
                [sys.executable, script, engine, path, arrays, str(calls)],
                env=os.environ | {"DLCOMP_CACHE_DIR": folder},
            )
            return dict(json.loads(output))

        cold = probe("dlcomp")
        by_engine = zip(*([*map(probe, ENGINES)] for _ in range(rounds)))
        return cold, *({key: min(run[key] for run in runs) for key in cold} for runs in by_engine)


def measure_named(name: str, rounds: int) -> tuple[Figures, ...]:
    if name != ONE_OPERATOR:
        return measure(model_path(name), model_inputs(name), 1, rounds)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(ONE_OPERATOR_TEXT), path := Path(folder, "model.onnx"))
        return measure(path, {"x": np.ones((1, 16), np.float32)}, 20_000, rounds)


def row(label: str, ours: float, theirs: float, unit: str) -> None:
    click.echo(f"  {label:22} {ours:9.1f} {unit:2} {theirs:9.1f} {unit:2} {ours / theirs:7.2f}x")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*MODELS, ONE_OPERATOR]))
@click.option("--rounds", type=click.IntRange(min=1), default=5, show_default=True)
def main(names: tuple[str, ...], rounds: int) -> None:
    for name in names or ("resnet50", "minilm", "bert", ONE_OPERATOR):
        cold, warm, peer = measure_named(name, rounds)
        click.echo(f"{name:24} {ENGINES[0]:>12} {ENGINES[1]:>12}")
        row("import, after NumPy's", 1e3 * warm["import"], 1e3 * peer["import"], "ms")
        row("cold compile", 1e3 * cold["load"], 1e3 * peer["load"], "ms")
        row("cache hit", 1e3 * warm["load"], 1e3 * peer["load"], "ms")
        row("peak memory", warm["memory"], peer["memory"], "MB")
        if name == ONE_OPERATOR:
            row("call", 1e6 * warm["call"], 1e6 * peer["call"], "us")


if __name__ == "__main__":
    main()
