"""The command `dlcomp superopt`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from dlcomp.cli import options
from dlcomp.compiler.inputs import check_outputs
from dlcomp.compiler.workers.progress import show_progress
from dlcomp.superoptimizer.results import METHODS, Effort
from dlcomp.support.sources import weights_path

_SECONDS = click.FloatRange(0, 1e9)


@click.command()
@click.argument("path", metavar="FILE", type=options.PATH)
@click.option(
    "-o", "--output", type=options.PATH, help="Write the IR here. Default: standard output."
)
@click.option("--seconds", type=_SECONDS, default=10.0, show_default=True, help="For all of FILE.")
@options.seed_option
@click.option("--patience", type=_SECONDS, help="Leave a piece after so many seconds without gain.")
@click.option(
    "--proof-seconds", type=_SECONDS, help="For one proof. Default: a tenth of a piece's, 1 to 30."
)
@click.option("--method", type=click.Choice(METHODS), default=METHODS[0], show_default=True)
@options.target_option
@click.option("--cache/--no-cache", default=True, help="Whether to keep and reuse proved rewrites.")
@options.threads_option
@options.scheduler_option
@options.json_option
def superopt(path: Path, output: Path | None, as_json: bool, **effort: Any) -> None:
    """Search for faster integer code in an MLIR FILE, and prove it equal."""
    from dlcomp.compiler.workers.isolation import run_isolated
    from dlcomp.superoptimizer.api import superoptimize_file  # This loads MLIR.

    output = None if output == Path("-") else output
    check_outputs([output], None, [path, weights_path(path)])
    with show_progress("searching") as progress:
        job = partial(superoptimize_file, path, Effort(**effort), output)
        findings, text = run_isolated(job, progress)
    if as_json:
        click.echo(json.dumps(asdict(findings) | ({} if output else {"mlir": text})))
    else:
        click.echo(findings, err=output is None)
        click.echo("" if output else text, nl=False)
