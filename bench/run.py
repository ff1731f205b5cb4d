"""Times dlcomp beside ONNX Runtime. Exits with 1 if their outputs differ."""

import argparse
import json
import multiprocessing
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from typing import ParamSpec, TypeVar

from rich import box
from rich.console import Console
from rich.table import Column, Table

from dlcomp import DlcompError
from dlcomp.cli.compare import TOLERANCE, relative_error
from engines import ENGINES, cold_compile_seconds, time_engine
from models import MODELS, model_inputs, model_path

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    model: str
    threads: int
    dlcomp_ms: float
    onnxruntime_ms: float
    speedup: float
    round_speedups: list[float]
    error: float
    cold_compile_seconds: float


def in_new_process(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """An engine's threads spin after a run, and would slow down the next engine's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args, **kwargs).result()


def measure(model: str, thread_counts: list[int], rounds: int, seconds: float) -> Iterator[Result]:
    path, inputs = model_path(model), model_inputs(model)
    print(f"{model}: cold compile", file=sys.stderr)
    compile_seconds = in_new_process(cold_compile_seconds, path, inputs)
    for threads in thread_counts:
        times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
        outputs = {}
        for turn in range(rounds):
            print(f"{model}: threads={threads}, round {turn + 1} of {rounds}", file=sys.stderr)
            for engine in reversed(ENGINES) if turn % 2 else ENGINES:
                milliseconds, outputs[engine] = in_new_process(
                    time_engine, engine, path, inputs, threads, seconds
                )
                times[engine].append(milliseconds)
        ours, theirs = (statistics.median(times[engine]) for engine in ("dlcomp", "onnxruntime"))
        speedups = [other / own for own, other in zip(times["dlcomp"], times["onnxruntime"])]
        error = max(
            relative_error(outputs["dlcomp"][name], expected)
            for name, expected in outputs["onnxruntime"].items()
        )
        yield Result(model, threads, ours, theirs, theirs / ours, speedups, error, compile_seconds)


def tabulate(results: list[Result]) -> Table:
    titles = ["threads", "dlcomp", "ONNX Runtime", "speed-up (range)", "error", "cold compile"]
    table = Table("model", *(Column(title, justify="right") for title in titles), box=box.MARKDOWN)
    for row in results:
        table.add_row(
            row.model,
            str(row.threads),
            f"{row.dlcomp_ms:.2f} ms",
            f"{row.onnxruntime_ms:.2f} ms",
            f"{row.speedup:.2f}x ({min(row.round_speedups):.2f}-{max(row.round_speedups):.2f})",
            f"{row.error:.1e}",
            f"{row.cold_compile_seconds:.1f} s",
        )
    return table


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", nargs="+", type=positive, default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--seconds", type=float, default=2.0, help="for each engine in a round")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = [
        result
        for model in options.models
        for result in measure(model, options.threads, options.rounds, options.seconds)
    ]
    if options.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    else:
        Console(width=120).print(tabulate(results))
    return int(any(result.error > TOLERANCE for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DlcompError as error:
        sys.exit(f"error: {error}")
