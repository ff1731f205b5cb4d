"""The command `dlcomp exec`."""

import os
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import click

from dlcomp.cli import options
from dlcomp.compiler.arguments import check_targets, readable_file
from dlcomp.errors import require
from dlcomp.runtime.ort import prepared
from dlcomp.runtime.ort.replacement import ON_PATH, replace_onnxruntime


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is the name of a module.")
@click.option("--prepare", type=options.PATH, help="Save each session's model in this folder.")
@options.target_option
@click.argument("script")
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def execute(
    is_module: bool, prepare: Path | None, target: str, script: str, arguments: tuple[str, ...]
) -> None:
    """Run a Python SCRIPT with dlcomp in the place of onnxruntime."""
    if prepare:
        os.environ[prepared.FOLDER] = str(prepare.absolute())
        os.environ[prepared.TARGETS] = ",".join(check_targets(target))
    elif target != "host":
        raise click.UsageError("--target goes with --prepare")
    path = Path.cwd() if is_module else Path(script).resolve()
    sys.path[0], sys.argv[:] = str(path if path.is_dir() else path.parent), [script, *arguments]
    replace_onnxruntime()
    inherited = filter(None, [str(ON_PATH), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(inherited)
    if is_module:
        require(find_spec(script.partition(".")[0]) is not None, f"there is no module {script!r}")
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(
            str(path if path.is_dir() else readable_file(script, "script")), run_name="__main__"
        )
