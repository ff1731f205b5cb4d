"""`dlcomp.superopt`, and the job behind the command."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from mlir import ir

from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options, Progress
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.workers.isolation import run_isolated
from dlcomp.compiler.workers.progress import show_progress
from dlcomp.dialects.core import functions
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.io.files import read_module, write_module, write_text
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import check_choice, check_threads
from dlcomp.runtime.model import load
from dlcomp.script.compiled import CompiledScript
from dlcomp.script.function import Script
from dlcomp.script.schedule import Schedule, plan_of, source_of, target_of
from dlcomp.superoptimizer.results import Effort, Findings
from dlcomp.support.folders import scratch_folder
from dlcomp.target.cpu import find_target


class SuperoptimizedScript(CompiledScript):
    findings: Findings


def superopt(
    script: Script | Schedule,
    *examples: Any,
    seconds: float = 10.0,
    seed: int = 0,
    target: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> SuperoptimizedScript:
    """Compiles a script, with its integer code replaced where faster code is found and proved.

    Args:
        script: A kernel script, or a schedule of one.
        examples: A script's arguments, as for its `compile`.
        seconds: About how long to search, in all.
        seed: Of the search.
        target: For a script, the CPU to generate code for; by default, this one.
        threads: The most threads for one call of the result.
        scheduler: The address of a Dask scheduler whose workers are to search too.
        cache: Whether to look for proved rewrites on disk, and to keep them there.
    """
    if isinstance(script, Script):
        schedule = script.schedule(*examples, target=target or "host")
    elif isinstance(script, Schedule) and not examples and target is None:
        schedule = script
    else:
        raise DlcompError(
            "superopt takes a script and its examples, or a schedule alone",
            "for a model, use compile(superopt=seconds); for MLIR, the command `dlcomp superopt`",
        )
    check_choice("cache", cache, [True, False])
    effort = Effort(seconds, seed, target_of(schedule), scheduler=scheduler, cache=cache)
    threads = check_threads(threads)
    with scratch_folder() as folder, show_progress("searching") as progress:
        write_module(schedule.lower(), source := folder / "script.mlir")
        findings = run_isolated(partial(_compile, source, effort, folder / "model"), progress)
        model = load(folder / "model", threads)
    compiled = SuperoptimizedScript(source_of(schedule), plan_of(schedule), model)
    compiled.findings = findings
    return compiled


def _compile(source: Path, effort: Effort, path: Path, progress: Progress) -> Findings:
    from dlcomp.superoptimizer.driver import superoptimize  # It needs a solver.

    options = Options(target=effort.target, superopt=1)  # That step only marks the place.
    head, tail = Pipeline.of(options).split("superoptimize")
    module = head.run(read_module(source))
    with module.context, ir.Location.unknown():
        findings = superoptimize(functions.kernels(module.operation), effort, True, progress)
        module.context.analysis.clear()
    generate_code(tail[1:].run(module), options).link_to(path)
    return findings


def superoptimize_file(
    source: Path, effort: Effort, output: Path | None, progress: Progress
) -> tuple[Findings, str]:
    """A job for a worker. Gives the IR too."""
    from dlcomp.superoptimizer.driver import superoptimize  # It needs a solver.

    find_target(effort.target)
    module = read_module(source)
    with module.context, ir.Location.unknown():
        findings = superoptimize([module.operation], effort, progress=progress)
        module.context.analysis.clear()
    verify(module.operation)
    text = str(module)
    if output is not None:
        write_text(text, module.context.weights, output, source)
    return findings, text
