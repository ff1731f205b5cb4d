"""The caller's side of a compile: the cache, a worker, progress. Imports neither MLIR nor onnx."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from dlcomp.compiler import jobs
from dlcomp.compiler.cache import CacheEntry
from dlcomp.compiler.options import Options, Progress, Source
from dlcomp.compiler.outcomes import read_outcome
from dlcomp.compiler.progress import show_progress
from dlcomp.errors import DlcompError
from dlcomp.runtime.container import Container
from dlcomp.specialization import Undecided

T = TypeVar("T")


def compile_source(source: Source, options: Options, *, cache: bool) -> Container:
    entry = CacheEntry(source, options) if cache else None
    outcome = (entry and entry.load()) or _compile_anew(source, options, entry)
    if isinstance(outcome, Undecided):
        raise outcome
    return outcome


def _compile_anew(
    source: Source, options: Options, entry: CacheEntry | None
) -> Container | Undecided:
    with scratch_folder() as folder:
        path = folder / "model"
        others = _run(partial(jobs.compile_to_file, source, options, path), options)
        outcome = read_outcome(path)
        if entry:
            entry.store(path, others)
    return outcome


def lower_to_file(source: Source, options: Options, stage: str, path: Path) -> None:
    _run(partial(jobs.lower_to_file, source, options, stage, path), options)


def lower_to_text(source: Source, options: Options, stage: str) -> str:
    return _run(partial(jobs.lower_to_text, source, options, stage), options)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix="dlcomp-", ignore_cleanup_errors=True)
    except OSError as error:
        raise DlcompError(
            f"cannot make a temporary folder: {error}", "set TMPDIR to a writable folder"
        ) from None
    with folder as name:
        yield Path(name)


def _run(job: Callable[[Progress], T], options: Options) -> T:
    from dlcomp.compiler.isolation import run_isolated  # A cache hit need not wait for it.

    with show_progress() as progress:
        # A plugin's passes stay registered, so its worker is of no use to the next compile.
        return run_isolated(job, progress, reuse=not options.plugins)
