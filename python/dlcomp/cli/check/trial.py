"""A model with its inputs and right outputs, to be tried in processes that may crash."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import click

from dlcomp.cli.arrays import inputs_for
from dlcomp.cli.check.compare import Arrays, Case, Cases, Tolerances, run_oracle
from dlcomp.cli.check.sizes import at_several_sizes
from dlcomp.compiler.debug import probe
from dlcomp.compiler.debug.probe import IMPORTED, Stop
from dlcomp.compiler.options import Options, silent
from dlcomp.compiler.workers.isolation import run_isolated, stop_idle_workers
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.runtime.program import TensorSpec

T = TypeVar("T")


def ask(options: Options, job: Callable[..., T], *arguments: Any) -> T:
    """A worker that has loaded the command's plugins serves until the command ends."""
    if options.plugins:
        click.get_current_context().call_on_close(stop_idle_workers)
    return run_isolated(partial(job, *arguments), silent)


def reference_cases(
    path: Path, options: Options, specs: Sequence[TensorSpec], files: Sequence[str]
) -> tuple[str, list[Case]]:
    """At the inputs in the files, or else at seeded ones of several sizes."""
    if files:
        inputs = inputs_for(specs, files)
        found = _run_reference(path, options, lambda run: [(inputs, run(inputs))])
    else:
        found = _run_reference(path, options, partial(at_several_sizes, specs))
    if options.plugins:  # A compile must see them load, to know what they read.
        stop_idle_workers()
    return found


def reference_outputs(path: Path, options: Options, inputs: Arrays) -> Arrays:
    _, ((_, outputs),) = _run_reference(path, options, lambda run: [(inputs, run(inputs))])
    return outputs


def _run_reference(path: Path, options: Options, cases: Cases) -> tuple[str, list[Case]]:
    """As `run_oracle`. No other runtime knows a plugin's operators, but the interpreter does."""
    try:
        return run_oracle(path, cases)
    except DlcompError:
        if not options.plugins:
            raise

    def interpret(inputs: Arrays) -> Arrays:
        return ask(options, probe.run_until, IMPORTED, path, options, inputs, None)

    return "dlcomp's interpreter", cases(interpret)


@dataclass(frozen=True)
class Failure:
    kind: Literal["wrong", "refused", "fault"]
    words: str


@dataclass(frozen=True)
class Trial:
    path: Path
    options: Options
    threads: int | None
    inputs: Arrays
    expected: Arrays
    allowed: Tolerances

    def failure(self, stop: Stop | None = None) -> Failure | None:
        """Of the compile as far as `stop`, or of the whole one."""
        request = stop, self.path, self.options, self.inputs, self.threads
        try:
            outputs = ask(self.options, probe.run_until, *request)
        except DlcompError as error:
            return Failure("fault" if isinstance(error, CompilerFault) else "refused", str(error))
        for name, wanted in self.expected.items():
            if (distance := self.allowed.error(outputs[name], wanted)) > self.allowed.of(name):
                return Failure("wrong", f"output {name!r} has a relative error of {distance:.1e}")
        return None
