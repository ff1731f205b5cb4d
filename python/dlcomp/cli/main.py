"""The `dlcomp` command."""

import json
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from dlcomp import api
from dlcomp.cli.arrays import inputs_for, write_arrays
from dlcomp.cli.compare import TOLERANCE, relative_error, run_onnx_reference
from dlcomp.cli.timing import time_calls
from dlcomp.compiler import driver, progress
from dlcomp.compiler.arguments import check_options, check_source, check_threads
from dlcomp.compiler.options import PRECISIONS, STAGES
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime.inputs import Array, format_shape
from dlcomp.version import __version__

REFUSED, COMPILER_FAULT, INTERRUPTED = 1, 70, 130
PATH = click.Path(path_type=Path, readable=False)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        previous = progress.plain_lines.set(True)
        try:
            return super().invoke(ctx)
        except DlcompError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(COMPILER_FAULT if isinstance(error, CompilerFault) else REFUSED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        finally:
            progress.plain_lines.reset(previous)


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
    "--input", "input_path", type=PATH, help="An .npz file of inputs. Default: seeded random ones."
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="Default: the CPUs that the process may use."
)
winograd_option = click.option(
    "--winograd/--no-winograd",
    default=True,
    help="Whether 3x3 convolutions may use Winograd's algorithm. Default: yes.",
)
precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="f32",
    help="With bf16, float32 products round their factors if the CPU has such products.",
)
blas_option = click.option(
    "--blas",
    metavar="NAME|FILE|auto",
    callback=lambda _context, _option, text: text == "auto" or text,
    help="Compute matrix products with this CBLAS library; auto looks for one.",
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE|PACKAGE",
    help="Load a plugin that adds ops, importers or passes. May be repeated.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dlcomp")
def main() -> None:
    """Compile ONNX models to native code and run them."""


@main.command()
@threads_option
@json_option
def demo(threads: int | None, as_json: bool) -> None:
    """Compile a small built-in CNN, check its result and time it."""
    from dlcomp.cli.demo import build_cnn

    proto = build_cnn()
    start = time.perf_counter()
    model = api.compile(proto, threads=threads, cache=False)
    compile_seconds = time.perf_counter() - start
    inputs = inputs_for(model.inputs, None)
    (actual,), (expected,) = model.run(inputs).values(), run_onnx_reference(proto, inputs).values()
    error = relative_error(actual, expected)
    if error > TOLERANCE:
        raise DlcompError(f"the demo's result is wrong: its relative error is {error:.1e}")
    timing = time_calls(lambda: model.run(inputs), seconds=0.3)
    _report(
        as_json,
        {"compile_seconds": compile_seconds, "error": error, "threads": model.threads, **timing},
        f"compiled a CNN of {len(proto.graph.node)} nodes in {compile_seconds:.1f} s",
        f"it agrees with onnx's reference: relative error {error:.1e}",
        f"a run takes {timing['median_ms']:.3f} ms on {_count(model.threads, 'thread')}",
    )


@main.command()
@model_argument
@input_option
@click.option("-o", "--output", type=PATH, help="Write the outputs to this .npz file.")
@shape_option
@precision_option
@winograd_option
@blas_option
@plugin_option
@threads_option
@json_option
def run(
    path: Path, input_path: Path | None, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Compile MODEL and run it once."""
    model = api.compile(path, **options)
    outputs = model.run(inputs_for(model.inputs, input_path))
    if output:
        write_arrays(output, outputs)
    summary = {name: {"dtype": a.dtype.name, "shape": a.shape} for name, a in outputs.items()}
    _report(as_json, {"outputs": summary}, *(_preview(*item) for item in outputs.items()))


@main.command()
@model_argument
@input_option
@shape_option
@precision_option
@winograd_option
@blas_option
@plugin_option
@threads_option
@click.option("--bisect", is_flag=True, help="If it fails, name the first pass that is at fault.")
@click.option(
    "--reduce", is_flag=True, help="If it fails, write a few nodes that do to NAME.reduced.onnx."
)
@json_option
def check(
    path: Path,
    input_path: Path | None,
    threads: int | None,
    bisect: bool,
    reduce: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare MODEL's outputs with another runtime's.

    That is onnxruntime if it is installed, else onnx's reference. The largest error may be 1e-4
    of the largest output.
    """
    if path.suffix == ".mlir":
        raise DlcompError(f"cannot check {path}: no other runtime reads it", "pass the ONNX file")
    from dlcomp.cli.trial import run_reference  # This loads MLIR.

    check_source(path)
    checked = check_options(target="host", **options)
    if bisect or reduce:
        from dlcomp.cli.diagnosis import diagnose

        request = path, checked, check_threads(threads), input_path
        facts, lines = diagnose(*request, bisect=bisect, reduce=reduce)
        _report(as_json, facts, *lines)
        sys.exit(0 if facts["passed"] else REFUSED)
    model = api.compile(path, threads=threads, **options)
    inputs = inputs_for(model.inputs, input_path)
    outputs = model.run(inputs)
    oracle, expected = run_reference(path, checked, inputs)
    errors = {name: relative_error(outputs[name], expected[name]) for name in outputs}
    passed = all(error <= TOLERANCE for error in errors.values())
    finite = {name: None if error == float("inf") else error for name, error in errors.items()}
    _report(
        as_json,
        {"passed": passed, "reference": oracle, "tolerance": TOLERANCE, "errors": finite},
        *(f"{name}: relative error {error:.1e}" for name, error in errors.items()),
        f"{'agrees with' if passed else 'DIFFERS from'} {oracle} (tolerance {TOLERANCE:.0e})",
    )
    if not passed:
        sys.exit(REFUSED)


@main.command()
@model_argument
@input_option
@shape_option
@precision_option
@winograd_option
@blas_option
@plugin_option
@threads_option
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86400),
    default=2.0,
    show_default=True,
    help="How long to keep running it.",
)
@json_option
def bench(
    path: Path, input_path: Path | None, seconds: float, as_json: bool, **options: Any
) -> None:
    """Time MODEL."""
    model = api.compile(path, **options)
    inputs = inputs_for(model.inputs, input_path)
    timing = time_calls(lambda: model.run(inputs), seconds)
    _report(
        as_json,
        {"threads": model.threads, **timing},
        f"median {timing['median_ms']:.3f} ms, best {timing['best_ms']:.3f} ms "
        f"({timing['runs']} runs on {_count(model.threads, 'thread')})",
    )


@main.command("import")
@model_argument
@click.option("-o", "--output", type=PATH, help="Write the IR here, with its weights beside it.")
@click.option("--to", "stage", type=click.Choice(STAGES), help="Run the passes up to this stage.")
@shape_option
@precision_option
@winograd_option
@blas_option
@plugin_option
def import_(path: Path, output: Path | None, stage: str | None, **options: Any) -> None:
    """Translate MODEL to MLIR."""
    request = check_source(path), check_options(target="host", **options), stage or "import"
    if output is None or output == Path("-"):
        click.echo(driver.lower_to_text(*request).rstrip())
    else:
        driver.lower_to_file(*request, output)


def _report(as_json: bool, facts: Mapping[str, object], *lines: str) -> None:
    click.echo(json.dumps(facts) if as_json else "\n".join(lines))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _preview(name: str, array: Array) -> str:
    values = " ".join(map(str, array.reshape(-1)[:6])) + " ..." * (array.size > 6)
    return f"{name}: {array.dtype} {format_shape(array.shape)} [{values}]"
