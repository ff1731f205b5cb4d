"""The arguments and options that several commands have."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from dlcomp.compiler.options import PRECISIONS

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


def _parse_shapes(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        if not (match := re.fullmatch(r"(.+)=([0-9]+(?:x[0-9]+)*)?", text)):
            raise click.BadParameter(f"{text!r} is not of the form x=1x3x224x224")
        if match[1] in shapes:
            raise click.BadParameter(f"{match[1]!r} is given twice")
        shapes[match[1]] = tuple(map(int, match[2].split("x"))) if match[2] else ()
    return shapes


model_argument = click.argument("path", metavar="MODEL", type=PATH)
shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    callback=_parse_shapes,
    metavar="NAME=1x3x224x224",
    help="Fix the shape of an input. May be repeated.",
)
input_option = click.option(
    "--input",
    "input_files",
    multiple=True,
    metavar="[NAME=]FILE",
    help="An .npz, .npy or .pb file, or a folder of input_N.pb files. May be repeated. "
    "Default: seeded random inputs.",
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="Default: the CPUs that the process may use."
)
winograd_option = click.option(
    "--winograd/--no-winograd",
    default=True,
    help="Whether convolutions may use Winograd's algorithm. Default: yes.",
)
fast_math_option = click.option(
    "--fast-math", is_flag=True, help="Regroup floats as real numbers can be, with no guard."
)
precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="f32",
    help="With bf16, float32 matmuls round their operands, if the CPU has bf16 dot products.",
)
blas_option = click.option(
    "--blas",
    metavar="NAME|FILE|auto",
    callback=lambda _context, _option, text: text == "auto" or text,
    help="Compute matmuls with this CBLAS library; auto looks for one, or takes a GPU's cuBLAS.",
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE|PACKAGE",
    help="Load a plugin that adds ops, importers or passes. May be repeated.",
)
tuning_option = click.option(
    "--tuning",
    multiple=True,
    type=PATH,
    callback=lambda _context, _option, paths: list(paths) or None,
    metavar="LOG",
    help="Use what `dlcomp tune` has found. May be repeated.",
)
superopt_option = click.option(
    "--superopt",
    type=click.FloatRange(0, 1e9),
    default=0,
    metavar="SECONDS",
    help="Search for so long for faster integer code that is proved equal.",
)
target_option = click.option(
    "--target", default="host", show_default=True, help="The CPU or GPU to generate code for."
)
seed_option = click.option("--seed", type=int, default=0, show_default=True, help="Of the search.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def seconds_option(default: float) -> Callable[[Command], Command]:
    return click.option(
        "--seconds",
        type=click.FloatRange(0, 86400),
        default=default,
        show_default=True,
        help="How long to keep running it.",
    )


def run_options(command: Command) -> Command:
    """For a command that compiles MODEL and runs it."""
    return model_argument(input_option(compile_options(threads_option(json_option(command)))))


def compile_options(command: Command) -> Command:
    """They arrive as the keywords of `dlcomp.compile`."""
    return model_options(tuning_option(superopt_option(command)))


def model_options(command: Command) -> Command:
    """Those that decide which kernels there are."""
    numerics = fast_math_option, winograd_option, precision_option
    for option in (plugin_option, blas_option, *numerics, shape_option):
        command = option(command)
    return command
