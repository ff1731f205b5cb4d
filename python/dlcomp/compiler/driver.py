"""The caller's side of a compile: the cache, a worker, progress. Imports neither MLIR nor onnx."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from dlcomp.compiler import jobs
from dlcomp.compiler.cache.outcomes import read_outcome, with_sources
from dlcomp.compiler.cache.store import CacheEntry
from dlcomp.compiler.options import Options
from dlcomp.compiler.workers.progress import show_progress
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.container import Container, read_container, write_container
from dlcomp.support.folders import scratch_folder, writing_to
from dlcomp.support.locks import no_fork
from dlcomp.support.sources import Source

T = TypeVar("T")


def compile_for_targets(source: Source, targets: Sequence[Options], *, cache: bool) -> Container:
    each = [compile_source(source, options, cache=cache) for options in targets]
    if len(each) == 1:
        return each[0]
    with scratch_folder() as folder, writing_to(folder):
        write_container(folder / "model", *(x for container in each for x in container.programs))
        return replace(read_container(folder / "model", mapped=True), sources=each[0].sources)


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
        others = run_job(jobs.compile_to_file, source, options, path, entry is not None)
        outcome = read_outcome(path, is_new=True)
        if entry:
            entry.store(path, others)
    return with_sources(outcome, source, others)


def run_job(job: Callable[..., T], source: Source, options: Options, *others: object) -> T:
    """Calls `job(source, options, *others, progress)` in a worker."""
    with no_fork:  # A cache hit need not wait for these.
        from dlcomp.compiler.debug.reproducer import with_reproducer
        from dlcomp.compiler.workers.isolation import run_isolated

    try:
        with _unchanged(source), show_progress() as progress:
            # A plugin's passes stay registered, so its worker is of no use to the next compile.
            request = partial(job, source, options, *others)
            return run_isolated(request, progress, reuse=not options.plugins)
    except CompilerFault as fault:
        raise with_reproducer(fault, source, options) from None


@contextmanager
def _unchanged(source: Source) -> Iterator[None]:
    """A worker maps the model's file, so writing into it would mix two models' weights."""
    before = _status(source)
    try:
        yield
    finally:
        after = _status(source)
        if before and after and before.st_ino == after.st_ino and before.st_mtime != after.st_mtime:
            raise DlcompError(
                f"{source!s} was written to while it was compiled", "compile it again"
            )


def _status(source: Source) -> os.stat_result | None:
    return source.stat() if isinstance(source, Path) and source.is_file() else None
