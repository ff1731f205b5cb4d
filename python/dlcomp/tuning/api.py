"""`dlcomp.tune`."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from os import PathLike
from typing import Any

from dlcomp.api import ModelSource
from dlcomp.compiler.arguments import check_options, check_source
from dlcomp.compiler.backends import require_feature
from dlcomp.compiler.deferred import Feed
from dlcomp.compiler.inputs import check_outputs
from dlcomp.compiler.workers.progress import show_progress
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import (
    check_choice,
    check_duration,
    check_path,
    check_threads,
    integer_within,
)
from dlcomp.runtime.inputs import check_names
from dlcomp.runtime.program import TensorSpec
from dlcomp.runtime.seeded import seeded_inputs
from dlcomp.script.function import Script
from dlcomp.support.folders import scratch_folder
from dlcomp.support.sources import Source
from dlcomp.target.instruction_sets import plain_name
from dlcomp.tuning import plots, scripts
from dlcomp.tuning.builder import Builder
from dlcomp.tuning.cost_models import COST_MODELS
from dlcomp.tuning.database import Database
from dlcomp.tuning.measurers import Pool, ThisMachine
from dlcomp.tuning.results import TuningResult
from dlcomp.tuning.searches import SEARCHES
from dlcomp.tuning.session import Session, Strategy


def tune(
    model: ModelSource | Script,
    *examples: Any,
    output: str | PathLike[str] = "tuning.jsonl",
    minutes: float = 5.0,
    trials: int | None = None,
    inputs: Mapping[str, Any] | Feed | None = None,
    schedule: scripts.Template | None = None,
    search: str = "genetic",
    cost_model: str | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    plot: str | PathLike[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    threads: int | None = None,
    precision: str = "f32",
    target: str = "host",
    winograd: bool = True,
    fast_math: bool = False,
    blas: str | PathLike[str] | bool | None = None,
    plugins: Iterable[str | PathLike[str]] = (),
) -> TuningResult:
    """Searches for faster schedules, and adds what it finds to a log for `compile(tuning=...)`.

    Args:
        model: What `compile` takes, or a kernel script.
        examples: A script's arguments: arrays, placeholders and numbers.
        output: The log. If it exists, tuning goes on from what it has.
        minutes: About how long to take.
        trials: The most schedules to try, if the time allows as many.
        inputs: What to run a model on, by name. By default, seeded random inputs.
        schedule: For a script, `schedule(s, choose)` gives a `Schedule` made from `s`, in which
            each `choose(name, options)` is a parameter. The first option is its default.
        search: "genetic", "annealing", "reinforcement" or "random".
        cost_model: "learned", "analytic" or "measured". The first, if xgboost is installed.
        seed: Of the search.
        scheduler: The address of a Dask scheduler whose workers are to measure.
        plot: An image file for the best time against trials.

    The rest is as for `compile`, and must be the same there.
    """
    strategy = _strategy(minutes, trials, search, cost_model, seed)
    options = check_options(shapes, target, plugins, winograd, precision, blas, fast_math=fast_math)
    require_feature(target, "tuning")
    log, threads = check_path(output).absolute(), check_threads(threads)
    picture = None if plot is None else check_path(plot)
    figure = None if picture is None else plots.blank_figure(picture)
    origin = check_path(model) if isinstance(model, str | PathLike) else None
    check_outputs([log, picture], origin, options.plugins)
    with scratch_folder() as folder:
        source: Source
        subject = None
        if isinstance(model, Script):
            if inputs is not None or shapes:
                raise DlcompError("a script takes examples, and not inputs or shapes")
            subject, feed = scripts.as_model(
                model, examples, schedule, target, source := folder / "script.mlir"
            )
        elif examples or schedule is not None:
            raise DlcompError("examples and schedule are for a script", "give a model inputs=")
        else:
            source, feed = check_source(model), _feed(inputs)
        measurer = ThisMachine(target) if scheduler is None else Pool(scheduler, target)
        with closing(measurer), show_progress("tuning") as progress:
            threads = threads or measurer.machine.threads
            database = Database(log, plain_name(target), measurer.machine.cpu, threads)
            builder = Builder(source, options, feed, threads, folder)
            result = Session(strategy, builder, measurer, database, progress, subject).run()
    if picture is not None:
        plots.draw(result.curve, figure, picture)
    return result


def _strategy(
    minutes: object, trials: object, search: str, cost_model: str | None, seed: object
) -> Strategy:
    most = None if trials is None else integer_within(trials, 0, 2**63)
    if trials is not None and most is None:
        raise DlcompError(f"trials must be an integer that is 0 or more, not {trials!r}")
    if (first := integer_within(seed, -(2**63), 2**64)) is None:
        raise DlcompError(f"seed must be an integer, not {seed!r}")
    if cost_model is None and importlib.util.find_spec("xgboost") is None:
        warnings.warn("without the extra `tune`, the cost model is the analytic one", stacklevel=3)
        cost_model = "analytic"
    check_choice("search", search, list(SEARCHES))
    check_choice(
        "cost_model", model := "learned" if cost_model is None else cost_model, [*COST_MODELS]
    )
    return Strategy(
        60 * check_duration("minutes", minutes), most, SEARCHES[search], COST_MODELS[model](), first
    )


def _feed(inputs: Mapping[str, Any] | Feed | None) -> Feed:
    if inputs is None or callable(inputs):
        return inputs or seeded_inputs
    if not isinstance(inputs, Mapping):
        raise DlcompError(f"inputs must map names to arrays, not be {type(inputs).__name__}")

    def checked(specs: Sequence[TensorSpec]) -> Mapping[str, Any]:
        check_names(specs, inputs)
        return dict(inputs)

    return checked
