"""Times models of `transformers` under torch.compile, beside eager mode and Inductor.

python bench/pytorch.py                    # all, in inference and in training
python bench/pytorch.py bert --modes training
"""

import os
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from comparison import Run, compare_in, processes_for
from dlcomp.cli.check.compare import Arrays
from torch_models import MODELS

ENGINES = ("dlcomp", "eager", "inductor")
MODES = ("inference", "training")
_MB = 1000


@dataclass
class Costs:
    first_call_seconds: float = 0
    idle_kb: int = 0
    """Of the process with its model, before the first call."""


_costs = Costs()
_step: Any
"""In an engine's process."""


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _load(engine: str, name: str, mode: str, threads: int, folder: str) -> Run:
    """Every cache is empty. A step is a forward and a backward pass, with dropout as configured."""
    global _step
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["DLCOMP_CACHE_DIR"] = f"{folder}/{engine}"
    torch.set_num_threads(threads)
    spec, is_training = MODELS[name], mode == "training"
    model = spec.build().train(is_training)
    batch = spec.batch(spec.training_batch if is_training else 1)
    if not is_training:
        del batch["labels"]
    if engine == "inductor":
        torch._inductor.config.freezing = not is_training
    options = {"fallback": False} if engine == "dlcomp" else None
    call = model if engine == "eager" else torch.compile(model, backend=engine, options=options)

    def step() -> Arrays:
        torch.manual_seed(0)
        if not is_training:
            with torch.no_grad():
                return {"logits": call(**batch).logits.numpy()}
        model.zero_grad()
        (loss := call(**batch).loss).backward()
        gradients = {x: y.grad.numpy() for x, y in model.named_parameters() if y.grad is not None}
        return {"loss": loss.detach().numpy(), **gradients}

    def timed_once() -> Arrays:
        start = time.perf_counter()
        outputs = step()
        _costs.first_call_seconds = _costs.first_call_seconds or time.perf_counter() - start
        return outputs

    _step, _costs.idle_kb = step, _kilobytes("VmRSS")
    return timed_once


def _measured_costs() -> tuple[float, float]:
    """The seconds of the first call, and the most megabytes that a later one adds to the model."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    _step()
    return _costs.first_call_seconds, (_kilobytes("VmHWM") - _costs.idle_kb) / _MB


def _error(ours: Arrays, eager: Arrays) -> float:
    """Of the loss over itself, or of the others over their largest, whichever is more."""
    groups = [[name for name in eager if (name == "loss") == is_loss] for is_loss in (True, False)]
    return max(
        max(float(np.abs(ours[x] - eager[x]).max()) for x in names)
        / max(float(np.abs(eager[x]).max()) for x in names)
        for names in groups
        if names
    )


def measure(name: str, mode: str, threads: int, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, processes_for(ENGINES) as processes:
        loaders = {x: partial(_load, x, name, mode, threads, folder) for x in ENGINES}
        result = compare_in(processes, loaders, rounds, 0.1)
        ours, eager, inductor = (processes[x].submit(_measured_costs).result() for x in ENGINES)
    times = [*result.milliseconds.values()]
    speed, error = min(times[1:]) / times[0], _error(*map(result.outputs.get, ENGINES[:2]))  # type: ignore[arg-type]
    starts = ours[0], inductor[0], ours[0] / inductor[0]
    return [*times, speed, *starts, ours[1], eager[1], ours[1] / eager[1], error]


_COLUMNS = {
    **{f"{engine} ms": ".0f" for engine in ENGINES},
    "× faster peer": ".2f",
    "first call s": ".1f",
    "Inductor's": ".1f",
    "ratio": ".2f",
    "memory MB": ".0f",
    "eager's": ".0f",
    "memory ratio": ".2f",
    "error": ".0e",
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--modes", multiple=True, type=click.Choice(MODES), default=MODES)
@click.option("--threads", default=2, show_default=True)
@click.option("--rounds", default=8, show_default=True)
def main(names: tuple[str, ...], modes: tuple[str, ...], threads: int, rounds: int) -> None:
    for mode in modes:
        print(f"\n| {mode} | {' | '.join(_COLUMNS)} |\n| --- |{' --: |' * len(_COLUMNS)}")
        rows = []
        for name in names or MODELS:
            rows.append(row := measure(name, mode, threads, rounds))
            print(f"| {name} | {' | '.join(map(format, row, _COLUMNS.values()))} |", flush=True)
        means = (
            f"{statistics.geometric_mean(column):.2f}" if form == ".2f" else ""
            for column, form in zip(zip(*rows), _COLUMNS.values())
        )
        print(f"| geometric mean | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
