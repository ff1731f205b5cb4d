"""Tunes the benchmark's models, or two plain scripts, and times the results apart from the tuner.

python bench/tuning.py models
python bench/tuning.py models piper minilm --minutes 1 --logs folder
python bench/tuning.py scripts
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import onnx

import dlcomp
from dlcomp.cli.timing import sample
from dlcomp.dialects.core.dtypes import Array
from dlcomp.explain.roofline import measure_roofline
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.comparison import largest_error, relative_error
from dlcomp.runtime.measuring.measurer import using_the_cores
from dlcomp.runtime.measuring.trials import standard_error, summary
from dlcomp.script import output_tensor, script
from engines import Setup
from models import MODELS, STANDARD, model_inputs, model_path
from processes import in_new_process
from scripts import SIZE, in_turns, matmul
from work import model_gflop

threads_option = click.option("--threads", default=default_threads(), show_default=True)


@script
def convolution(x: Array, w: Array) -> Array:
    height, width = x.shape[2] - w.shape[2] + 1, x.shape[3] - w.shape[3] + 1
    y = output_tensor((len(x), len(w), height, width), x.dtype)
    for n in range(len(x)):
        for f in range(len(w)):
            for i in range(height):
                for j in range(width):
                    for c in range(w.shape[1]):
                        for r in range(w.shape[2]):
                            for s in range(w.shape[3]):
                                y[n, f, i, j] += x[n, c, i + r, j + s] * w[f, c, r, s]
    return y


SCRIPTS = {
    "matmul": (matmul, "MatMul", (SIZE, SIZE), (SIZE, SIZE)),
    "convolution": (convolution, "Conv", (1, 64, 58, 58), (64, 64, 3, 3)),
}


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("names", nargs=-1, type=click.Choice([*MODELS]))
@click.option("--minutes", default=5.0, show_default=True)
@click.option("--logs", type=click.Path(path_type=Path), help="A folder to keep the logs in.")
@click.option("--seconds", default=15.0, show_default=True, help="To time the result for.")
@threads_option
def models(
    names: tuple[str, ...], minutes: float, logs: Path | None, seconds: float, threads: int
) -> None:
    roofline = measure_roofline(threads)
    print("| Model | Trials | Tuned, ms | Speed | By the tuner | Roofline | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or STANDARD:
            log = Path(logs or scratch, f"{name}.jsonl")
            setup = Setup(model_path(name), model_inputs(name), threads)
            found = dlcomp.tune(
                setup.path,
                output=log,
                minutes=minutes,
                inputs=setup.inputs,
                shapes=setup.shapes,
                threads=threads,
            )
            with using_the_cores(alone=True):
                tuned, speed, doubt, error = in_new_process(side_by_side, setup, log, seconds)
            products = 1e9 * in_new_process(model_gflop, setup) / roofline.gflops
            least = max(products, setup.path.stat().st_size / roofline.gigabytes["memory"]) / 1e6
            print(
                f"| {name} | {found.trials} | {tuned:.2f} | {speed:.3f}× ± {doubt:.3f} "
                f"| {found.speedup:.3f}× | {least / tuned:.0%} "
                f"| {error:.0e} |",
                flush=True,
            )


def side_by_side(setup: Setup, log: Path, seconds: float) -> tuple[float, float, float, float]:
    """The tuned model's milliseconds, its speed with a standard error, and its error."""
    build = partial(dlcomp.compile, setup.path, shapes=setup.shapes, threads=setup.threads)
    runs = [partial(model.run, setup.inputs) for model in (build(), build(tuning=log))]
    error = largest_error(runs[1](), runs[0]())
    pairs, deadline = list[list[float]](), time.monotonic() + seconds
    while time.monotonic() < deadline:
        order = 1 if len(pairs) % 2 else -1
        pairs.append([sample(run, 0, fewest=2)[1] for run in runs[::order]][::order])
    default, tuned = np.array(pairs).T
    speed = summary(np.log(default / tuned))
    doubt = standard_error(speed.spread, len(pairs))
    return float(np.median(tuned)), speed.ratio or 1, doubt, error


@main.command()
@click.argument("names", nargs=-1, type=click.Choice([*SCRIPTS]))
@click.option("--minutes", default=2.0, show_default=True)
@click.option("--rounds", default=16, show_default=True)
@threads_option
def scripts(names: tuple[str, ...], minutes: float, rounds: int, threads: int) -> None:
    print("| Script | Trials | auto, ms | Tuned, ms | Built in | Constant w | Winograd | Error |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in names or SCRIPTS:
        kernel, operator, *shapes = SCRIPTS[name]
        x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes)
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log.jsonl")
            found = dlcomp.tune(kernel, x, w, output=log, minutes=minutes, threads=threads)
            tuned = partial(kernel.compile(x, w, tuning=log, threads=threads), x, w)
        click.echo(found.kernels[0].choices, err=True)
        automatic = partial(kernel.schedule(x, w).auto().compile(threads=threads), x, w)
        peers = _built_in(operator, x, w, threads)
        before, ours, *theirs = in_turns([automatic, tuned, *peers], rounds)
        ratios = " | ".join([*(f"{x / ours:.2f}×" for x in theirs), "-"][:3])
        error = relative_error(tuned(), peers[0]())
        print(f"| {name} | {found.trials} | {before:.2f} | {ours:.2f} | {ratios} | {error:.0e} |")


def _built_in(operator: str, x: Array, w: Array, threads: int) -> list[Callable[[], Array]]:
    """With `w` as an input, as the script has it; as a constant; and with Winograd's algorithm."""
    ports = f"(float{list(x.shape)} x, float{list(w.shape)} w) => (y)"
    text = f'<ir_version: 10, opset_import: ["" : 20]> g {ports} {{ y = {operator}(x, w) }}'
    model = onnx.parser.parse_model(text)
    general = partial(dlcomp.compile(model, threads=threads), x, w)
    del model.graph.input[1]
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    algorithms = (False, True)[: 1 + (operator == "Conv")]
    constant = (dlcomp.compile(model, threads=threads, winograd=each) for each in algorithms)
    return [general, *(partial(each, x) for each in constant)]


if __name__ == "__main__":
    main()
