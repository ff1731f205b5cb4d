"""The command `dlcomp tune`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dlcomp.cli.arrays import input_paths, inputs_for
from dlcomp.cli.options import (
    PATH,
    input_option,
    json_option,
    model_argument,
    model_options,
    scheduler_option,
    seed_option,
    target_option,
    threads_option,
)
from dlcomp.compiler.inputs import check_outputs
from dlcomp.tuning.cost_models import COST_MODELS
from dlcomp.tuning.searches import SEARCHES

if TYPE_CHECKING:
    from dlcomp.tuning.results import TuningResult

_KERNELS_SHOWN = 12


@click.command()
@model_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="tuning.jsonl",
    show_default=True,
    help="The log. If it exists, tuning goes on from what it has.",
)
@click.option("--minutes", type=click.FloatRange(min=0), default=5.0, show_default=True)
@click.option("--trials", type=click.IntRange(min=0), help="The most schedules to try.")
@click.option("--search", type=click.Choice([*SEARCHES]), default="genetic", show_default=True)
@click.option(
    "--cost-model",
    type=click.Choice([*COST_MODELS]),
    help="Default: learned, if the extra `tune` is installed.",
)
@seed_option
@scheduler_option
@target_option
@click.option("--schedule", metavar="FUNCTION", help="In a script's file: the space to search.")
@click.option("--plot", type=PATH, help="Draw the best time against trials in this image file.")
@input_option
@model_options
@threads_option
@json_option
def tune(
    path: Path, input_files: Sequence[str], schedule: str | None, as_json: bool, **options: Any
) -> None:
    """Search for faster schedules of MODEL's kernels, for --tuning to use.

    MODEL may also be FILE.py:SCRIPT, whose arguments are given by --shape (float32) or --input.
    """
    from dlcomp.cli.scripts import script_in_file  # These load MLIR.
    from dlcomp.tuning import api

    found = script_in_file(path)
    read = [*input_paths(input_files), found.path if found else path]
    check_outputs([options["output"], options["plot"]], None, read)
    if found:
        examples = found.examples(options.pop("shapes"), input_files)
        template = found.function(schedule) if schedule else None
        result = api.tune(found.script, *examples, schedule=template, **options)
    elif schedule:
        raise click.UsageError("--schedule is for FILE.py:SCRIPT")
    else:
        result = api.tune(path, inputs=partial(inputs_for, files=input_files), **options)
    facts = asdict(result) | {"log": str(result.log), "speedup": result.speedup}
    click.echo(json.dumps(facts) if as_json else "\n".join(_summary(result)))


def _summary(result: TuningResult) -> Iterator[str]:
    from dlcomp.tuning.plots import as_text

    def listed(choices: dict[str, int]) -> str:
        return " ".join(f"{name}={value}" for name, value in choices.items())

    yield from as_text(result.curve)
    yield f"{'share':>6} {'trials':>6} {'speed':>6}  kernel"
    for x in result.kernels[:_KERNELS_SHOWN]:
        figures = f"{x.share:6.1%} {x.trials:6} {x.speedup:5.2f}×"
        yield f"{figures}  {x.key}  {listed(x.choices)}".rstrip()
    for key, choices in result.algorithms.items():
        yield f"{'':20}  {key}  {listed(choices)}"
    before, after = 1e3 * result.default_seconds, 1e3 * result.tuned_seconds
    gain = f"{after:.4g} ms tuned, {result.speedup:.3f}×" if after < before else "no sure gain"
    yield f"{result.trials} trials: {before:.4g} ms by default, {gain}; the log is {result.log}"
