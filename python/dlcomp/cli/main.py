"""The `dlcomp` command."""

import json
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dlcomp import api
from dlcomp.cli import COMPILER_FAULT, INTERRUPTED, REFUSED
from dlcomp.cli.arrays import input_paths, inputs_for, write_arrays
from dlcomp.cli.chat import chat
from dlcomp.cli.check.compare import largest_errors, run_onnx_reference
from dlcomp.cli.exec import execute
from dlcomp.cli.options import (
    PATH,
    compile_options,
    json_option,
    model_argument,
    run_options,
    seconds_option,
    target_option,
    threads_option,
)
from dlcomp.cli.superopt import superopt
from dlcomp.cli.timing import time_calls
from dlcomp.cli.tune import tune
from dlcomp.compiler import driver, jobs
from dlcomp.compiler.arguments import check_options, check_source, check_targets
from dlcomp.compiler.backends import CUDA, backend_of
from dlcomp.compiler.inputs import check_outputs
from dlcomp.compiler.options import STAGES
from dlcomp.compiler.plugins import find_plugin
from dlcomp.compiler.workers import progress
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.arguments import check_threads
from dlcomp.runtime.comparison import TOLERANCE, relative_error
from dlcomp.runtime.container import check_name, is_container
from dlcomp.runtime.inputs import Array, format_shape
from dlcomp.runtime.model import Model, load
from dlcomp.support.atomic import write_text
from dlcomp.support.sources import is_mlir
from dlcomp.target.gpus import CUDA_TARGETS
from dlcomp.version import __version__


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        previous = progress.plain_lines.set(True)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_, **__: click.echo(
                    f"warning: {text}", err=True
                )
                return super().invoke(ctx)
        except DlcompError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(COMPILER_FAULT if isinstance(error, CompilerFault) else REFUSED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        finally:
            progress.plain_lines.reset(previous)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dlcomp")
def main() -> None:
    """Compile ONNX models to native code and run them."""


main.add_command(chat)
main.add_command(execute)
main.add_command(tune)
main.add_command(superopt)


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
    inputs = inputs_for(model.inputs)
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
@run_options
@click.option("-o", "--output", type=PATH, help="Write the outputs to this .npz file.")
@target_option
def run(
    path: Path, input_files: Sequence[str], output: Path | None, as_json: bool, **options: Any
) -> None:
    """Run MODEL once. It is an ONNX file, or one that `dlcomp compile` wrote."""
    _check_outputs([output], path, options, input_files)
    model = _compile_or_load(path, options)
    outputs = model.run(inputs_for(model.inputs, input_files, options["shapes"]))
    if output:
        write_arrays(output, outputs)
    summary = {name: {"dtype": a.dtype.name, "shape": a.shape} for name, a in outputs.items()}
    _report(as_json, {"outputs": summary}, *(_preview(*item) for item in outputs.items()))


@main.command()
@run_options
@target_option
@click.option("--bisect", is_flag=True, help="If it fails, name the first pass that is at fault.")
@click.option(
    "--reduce", is_flag=True, help="If it fails, write a few nodes that do to NAME.reduced.onnx."
)
def check(
    path: Path,
    input_files: Sequence[str],
    threads: int | None,
    bisect: bool,
    reduce: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Compare MODEL's outputs with another runtime's.

    That is onnxruntime if it is installed, else onnx's reference. The largest error may be 1e-4
    of the largest output, or more in a model that rounds to half floats or integers.
    """
    if is_mlir(path) or is_container(path):
        raise DlcompError(f"cannot check {path}: no other runtime reads it", "pass the ONNX file")
    from dlcomp.cli.check.rounding import tolerances
    from dlcomp.cli.check.trial import reference_cases  # This loads MLIR.

    check_source(path)
    checked = check_options(threads=threads, **options)
    if bisect or reduce:
        if checked.accelerator or "bisection" not in backend_of(checked.target).features:
            raise click.UsageError("--bisect and --reduce are for a CPU")
        from dlcomp.cli.check.diagnosis import diagnose

        request = path, checked, check_threads(threads), input_files
        facts, lines = diagnose(*request, bisect=bisect, reduce=reduce)
        _report(as_json, facts, *lines)
        sys.exit(0 if facts["passed"] else REFUSED)
    model = api.compile(path, threads=threads, **options)
    oracle, cases = reference_cases(path, checked, model.inputs, input_files)
    allowed = tolerances(path, cases)
    errors = largest_errors(path, model.run, cases, allowed)
    shapes = [{name: x.shape for name, x in inputs.items()} for inputs, _ in cases]
    passed = all(error <= allowed.of(name) for name, error in errors.items())
    finite = {name: None if error == float("inf") else error for name, error in errors.items()}
    _report(
        as_json,
        {
            "passed": passed,
            "reference": oracle,
            "tolerance": allowed.largest,
            "errors": finite,
            "shapes": shapes,
        },
        *(f"{name}: relative error {error:.1e}" for name, error in errors.items()),
        f"{'agrees with' if passed else 'DIFFERS from'} {oracle} (tolerance {allowed.largest:.0e})",
    )
    if not passed:
        sys.exit(REFUSED)


@main.command()
@run_options
@target_option
@seconds_option(2.0)
def bench(
    path: Path, input_files: Sequence[str], seconds: float, as_json: bool, **options: Any
) -> None:
    """Time MODEL."""
    model = _compile_or_load(path, options)
    inputs = inputs_for(model.inputs, input_files, options["shapes"])
    timing = time_calls(lambda: model.run(inputs), seconds)
    _report(
        as_json,
        {"threads": model.threads, **timing},
        f"median {timing['median_ms']:.3f} ms, best {timing['best_ms']:.3f} ms "
        f"({timing['runs']} runs on {_count(model.threads, 'thread')})",
    )


@main.command("compile")
@model_argument
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    help="The .dlc or PTX file. For a C library: a .so or .a file, or a folder for both.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    default=["host"],
    help="The CPU or GPU to compile for. If repeated, the best is picked at load. Default: host.",
)
@click.option(
    "--emit", type=click.Choice(["dlc", "c-library", "ptx"]), default="dlc", show_default=True
)
@click.option("--name", help="What a C library's functions begin with. Default: as its file.")
@compile_options
@json_option
def compile_(
    path: Path,
    output: Path,
    targets: Sequence[str],
    emit: str,
    name: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Compile MODEL ahead of time, to a file for dlcomp.load or to a C library."""
    source = check_source(path)
    checked = [check_options(target=name, **options) for name in check_targets(targets)]
    if emit != "c-library" and name is not None:
        raise click.UsageError("--name is for --emit c-library")
    if emit == "ptx" and backend_of(checked[0].target) is not CUDA:
        raise click.UsageError(f"--emit ptx needs a --target such as {CUDA_TARGETS[0]}")
    _check_outputs([output], path, options)
    if emit == "dlc":
        check_name(output)
    try:
        if emit == "dlc":
            driver.compile_for_targets(source, checked, cache=True).save(output)
            files = [output]
        elif emit == "ptx":
            device = driver.compile_source(source, checked[0], cache=True).programs[0].device
            assert device is not None
            write_text(output, bytes(device.code).decode())
            files = [output]
        else:
            from dlcomp.c_library.library import write_library

            files = write_library(source, checked, output, name)
    except Undecided as undecided:
        raise undecided.as_refusal() from None
    _report(as_json, {"files": [*map(str, files)]}, *(f"wrote {file}" for file in files))


@main.command()
@run_options
@seconds_option(1.0)
@click.option("--slowest-first", is_flag=True, help="Sort the kernels by time, not as they run.")
@click.option("--html", type=PATH, help="Write a page with graphs, a roofline, memory and code.")
@click.option("--trace", type=PATH, help="Write one run as a Chrome trace.")
def explain(
    path: Path,
    input_files: Sequence[str],
    threads: int | None,
    seconds: float,
    slowest_first: bool,
    html: Path | None,
    trace: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show MODEL's kernels, the nodes in each, and where the time goes."""
    check_source(path)
    threads = check_threads(threads)
    checked = check_options(target="host", threads=threads, **options)
    _check_outputs([html, trace], path, options, input_files)
    from dlcomp.explain import page, profiling, reports  # This loads MLIR.

    found = profiling.explain(
        path, checked, lambda specs: inputs_for(specs, input_files), threads, seconds, bool(html)
    )
    _report(as_json, reports.as_json(found), *reports.as_table(found, slowest_first))
    if html:
        write_text(html, page.as_page(found))
    if trace:
        write_text(trace, json.dumps(reports.as_trace(found)))


@main.command("import")
@model_argument
@click.option("-o", "--output", type=PATH, help="Write the IR here, with its weights beside it.")
@click.option("--to", "stage", type=click.Choice(STAGES), help="Run the passes up to this stage.")
@compile_options
@target_option
def import_(path: Path, output: Path | None, stage: str | None, **options: Any) -> None:
    """Translate MODEL to MLIR."""
    request = check_source(path), check_options(**options), stage or "import"
    if output is None or output == Path("-"):
        click.echo(driver.run_job(jobs.lower, *request, None).rstrip())
    else:
        _check_outputs([output], path, options)
        driver.run_job(jobs.lower, *request, output)


def _check_outputs(
    outputs: Sequence[Path | None],
    path: Path,
    options: Mapping[str, Any],
    files: Sequence[str] = (),
) -> None:
    read = [*input_paths(files), *map(find_plugin, options["plugins"]), *(options["tuning"] or ())]
    blas = [Path(options["blas"])] if isinstance(options["blas"], str) else []
    check_outputs(outputs, path, [*read, *blas])


def _compile_or_load(path: Path, options: Mapping[str, Any]) -> Model:
    if not (is_container(path) or path.suffix.lower() == ".dlc"):
        return api.compile(path, **options)
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name in options.keys() - {"threads", "shapes"}:
            raise click.UsageError(f"{path} is compiled already, so {option.opts[0]} cannot apply")
    return load(path, options["threads"])


def _report(as_json: bool, facts: Mapping[str, object], *lines: str) -> None:
    click.echo(json.dumps(facts) if as_json else "\n".join(lines))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _preview(name: str, array: Array) -> str:
    values = " ".join(map(str, array.reshape(-1)[:6])) + " ..." * (array.size > 6)
    return f"{name}: {array.dtype} {format_shape(array.shape)} [{values}]"
