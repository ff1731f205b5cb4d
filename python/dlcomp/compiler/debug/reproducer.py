"""After a fault of the compiler, saves the IR on which one pass of `dlcomp-opt` repeats it.

A compile keeps no copy of its IR, and its process may have died. So the model is compiled twice
more: until the fault, to find the pass, and then up to that pass. The second time, random numbers
stand in for its weights, unless the user has asked for those.
"""

import os
import shlex
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from dlcomp.compiler.options import Options, Progress, silent
from dlcomp.compiler.workers.isolation import run_isolated
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.support.folders import cache_folder
from dlcomp.support.sources import Source

MOST_KEPT = 4
"""Each is as large as its model."""
KEEP_WEIGHTS = "DLCOMP_REPRODUCER_WEIGHTS"


def with_reproducer(fault: CompilerFault, source: Source, options: Options) -> CompilerFault:
    """The same fault, with a hint that says how to repeat it, if that can be had."""
    if fault.hint is None:  # Else its cause is known, such as a lack of memory.
        with suppress(DlcompError, OSError):
            if (number := _failing_step(source, options)) is not None:
                job = partial(_save, source, options, number, _new_folder() / "reproducer.mlir")
                return CompilerFault(fault.message, run_isolated(job, silent, reuse=False))
    return fault


def _failing_step(source: Source, options: Options) -> int | None:
    """Its number; one past the last pass for LLVM. None if no pass is at fault."""
    reached: set[str] = set()
    try:
        job = partial(_count_steps, source, options)
        run_isolated(job, lambda name, _: reached.add(name), reuse=False)
    except CompilerFault:
        return max(map(int, filter(str.isdigit, reached)), default=None)
    return None


def _new_folder() -> Path:
    root = cache_folder("reproducers")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    newest_first = sorted(root.iterdir(), key=lambda folder: -folder.stat().st_mtime)
    for old in newest_first[MOST_KEPT - 1 :]:
        shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(dir=root, prefix=""))


def _count_steps(source: Source, options: Options, progress: Progress) -> None:
    """Compiles the model in one piece, and reports each step by its number."""
    from dlcomp.compiler.build import generate_code
    from dlcomp.compiler.pipeline import Pipeline

    pipeline, numbers = Pipeline.of(options), map(str, count())
    module = pipeline.run(pipeline[:0].lower(source), lambda *_: progress(next(numbers), 0))
    progress(next(numbers), 0)
    generate_code(module, options)


def _save(source: Source, options: Options, number: int, path: Path, progress: Progress) -> str:
    """Writes the IR as it is before that step. Gives the words for the user."""
    from dlcomp.compiler.debug.redaction import with_random_weights
    from dlcomp.compiler.pipeline import Pipeline
    from dlcomp.dialects.io.files import write_module

    pipeline = Pipeline.of(options)
    module, steps = pipeline[:0].lower(source), pipeline.steps
    note = "it holds the model's weights"
    if os.environ.get(KEEP_WEIGHTS, "0") in ("", "0"):
        module = with_random_weights(module)
        note = f"its weights are random; set {KEEP_WEIGHTS}=1 for the model's own"
    write_module(pipeline[:number].run(module), path)
    if number == len(steps):
        return f"every pass ran, and LLVM failed on their result, saved in {path} ({note})"
    plugins = (f"--load-pass-plugin={plugin}" for plugin in options.plugins)
    flag = f"--pass-pipeline=builtin.module({steps[number]})"
    command = shlex.join(["dlcomp-opt", str(path), *plugins, flag])
    name = steps[number].name
    return f"pass '{name}' failed, and a reproducer was saved ({note}); run it with\n{command}"
