"""Profiles a model: compiles it with instrumentation, runs it, and reads what that recorded."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dlcomp.compiler import driver
from dlcomp.compiler.deferred import Feed, Specializer
from dlcomp.compiler.options import Options
from dlcomp.explain.findings import CompileInfo, Cost, Explanation, Place, Profile, Span
from dlcomp.explain.instrumented import compile_instrumented
from dlcomp.explain.roofline import measure_roofline
from dlcomp.runtime import _native
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.measuring.trials import RECORD_LENGTH, read_records
from dlcomp.runtime.model import Model, load
from dlcomp.support.folders import scratch_folder

FEWEST_RUNS, MOST_RUNS = 3, 1000


def explain(
    path: Path, options: Options, feed: Feed, threads: int | None, seconds: float, listings: bool
) -> Explanation:
    """`feed` gives the inputs. The model runs for about `seconds`."""
    specializer = Specializer(options, feed)
    with scratch_folder() as folder:
        compiled = specializer.compile(
            lambda x: driver.run_job(compile_instrumented, path, x, folder / "model", listings)
        )
        model = load(folder / "model", threads)
    profile = _profile(model, specializer.inputs(model.inputs), compiled, seconds)
    return Explanation(path.name, model.threads, compiled, profile, measure_roofline(model.threads))


def _profile(
    model: Model, inputs: Mapping[str, Array], compiled: CompileInfo, seconds: float
) -> Profile:
    """Each figure is a median over the runs. The timeline is that of the last."""
    model.run(inputs)
    count, deadline = len(compiled.calls), time.perf_counter() + seconds
    wholes: list[float] = []
    by_run = []
    while len(wholes) < FEWEST_RUNS or (len(wholes) < MOST_RUNS and time.perf_counter() < deadline):
        start = time.perf_counter()
        model.run(inputs)
        wholes.append(time.perf_counter() - start)
        records = read_records(model._instrumentation())
        values, clock = records[records[:, 0, 0] < count].T
        durations = (clock[3] - clock[2]) / 1e9
        figures = (None, durations, values[1], values[2])
        by_run.append([np.bincount(values[0], figure, count) for figure in figures])
    medians = np.median(by_run, axis=0).T.tolist()
    starts = (clock[2] - clock[2, :1]) / 1e9
    return Profile(
        seconds=float(np.median(wholes)),
        runs=len(wholes),
        costs=[Cost(call, round(n), *rest) for call, (n, *rest) in zip(compiled.calls, medians)],
        timeline=[*map(Span, values[0].tolist(), starts.tolist(), durations.tolist())],
        places=[
            Place(compiled.buffers[number - count], offset, size)
            for number, offset, size, _ in np.unique(records[:, :, 0], axis=0).tolist()
            if number >= count
        ],
        is_complete=len(records) * RECORD_LENGTH < _native.MAX_NOTES,
    )
