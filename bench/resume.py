"""Takes a real model down one stage at a time, each a run of `dlcomp-opt` from file to file.

The last file must give the very bits that an uninterrupted compile gives.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import dlcomp
from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import STAGES, Options
from dlcomp.dialects.io.files import read_module
from dlcomp.runtime.container import read_container
from dlcomp.support.sources import weights_path
from models import MODELS, model_inputs, model_path


def run_tool(name: str, *arguments: str | Path) -> None:
    subprocess.run([Path(sys.executable).with_name(name), *arguments], check=True)


def lower_in_steps(model: Path, folder: Path) -> Path:
    run_tool("dlcomp", "import", model, "-o", path := folder / "imported.mlir")
    for start, stage in zip([None, *STAGES], STAGES):
        flags = [f"--from={start}"] * bool(start) + [f"--to={stage}"]
        run_tool("dlcomp-opt", path, *flags, "-o", path := folder / f"{stage}.mlir")
        text, weights = (file.stat().st_size / 1e6 for file in (path, weights_path(path)))
        click.echo(f"{stage:10} {text:5.1f} MB of IR, {weights:6.1f} MB of weights")
    return path


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(MODELS)), default="resnet50")
def main(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        module = read_module(lower_in_steps(model_path(name), Path(folder)))
        generate_code(module, Options()).link_to(path := Path(folder, "model"))
        actual = dlcomp.Model(read_container(path)).run(inputs := model_inputs(name))
    expected = dlcomp.compile(model_path(name)).run(inputs)
    if not all(np.array_equal(actual[output], expected[output]) for output in expected):
        raise click.ClickException("the outputs differ from those of an uninterrupted compile")
    click.echo("the outputs equal those of an uninterrupted compile")


if __name__ == "__main__":
    main()
