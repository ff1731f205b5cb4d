"""Compiles a model's measuring harnesses and candidate kernels, on all cores."""

import json
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex

from dlcomp.compiler.deferred import Feed, Specializer
from dlcomp.compiler.options import Options, Progress
from dlcomp.compiler.workers.isolation import run_isolated
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.bundles import whole_specs
from dlcomp.runtime.container import read_container
from dlcomp.runtime.measuring.measurer import using_the_cores
from dlcomp.runtime.measuring.trials import Harness
from dlcomp.support.choices import Choices
from dlcomp.support.sources import Source
from dlcomp.tuning.jobs import BuildInput, BuildResult, HarnessInfo, build_harness, build_kernel

BUILD_TIMEOUT = 30.0
"""The seconds that a candidate may take to compile."""


@dataclass(frozen=True)
class Version:
    """The model with some choices for its ops."""

    harness: Harness
    info: HarnessInfo
    choices: Mapping[str, Choices]


class Builder:
    def __init__(
        self, source: Source, options: Options, feed: Feed, threads: int, folder: Path
    ) -> None:
        self._source, self._specializer = source, Specializer(options, feed)
        self._threads, self._folder = threads, folder
        self.defaults: dict[str, BuildResult] = {}
        """For each kernel of any version."""

    def version(self, choices: Mapping[str, Choices], progress: Progress) -> Version:
        path = self._folder / (key := token_hex(8))
        tuning = json.dumps({op: {"choices": own} for op, own in choices.items()})

        def attempt(options: Options) -> HarnessInfo:
            job = partial(build_harness, self._source, replace(options, tuning=tuning), path)
            with using_the_cores(alone=False):
                return run_isolated(job, progress, reuse=not options.plugins)

        info = self._specializer.compile(attempt)
        (program,) = read_container(path, mapped=True).programs
        inputs = self._specializer.inputs(whole_specs(program.inputs[:-1]))
        new = [x for x in info.kernels if x.name not in self.defaults]
        for kernel, built in zip(new, self.build([*map(BuildInput, new)], timeout=None)):
            if isinstance(built, DlcompError):
                raise built
            self.defaults[kernel.name] = built
        libraries = {x.name: self.defaults[x.name].library or b"" for x in info.kernels}
        harness = Harness(key, path, info.slots, libraries, inputs, self._threads)
        return Version(harness, info, choices)

    def discard(self, version: Version) -> None:
        (self._folder / version.harness.key).unlink()

    def build(
        self, requests: Sequence[BuildInput], timeout: float | None = BUILD_TIMEOUT
    ) -> list[BuildResult | DlcompError]:
        is_abandoned, options = threading.Event(), self._specializer.options

        def one(request: BuildInput) -> BuildResult | DlcompError:
            deadline = time.monotonic() + (timeout or float("inf"))

            def watch(*_: object) -> None:
                if is_abandoned.is_set() or time.monotonic() > deadline:
                    raise DlcompError(f"{request.kernel.name} takes too long to compile")

            plugins = options.plugins if request.kernel.needs_plugins else ()
            job = partial(build_kernel, request, replace(options, plugins=plugins, operators=()))
            try:
                return run_isolated(job, watch, reuse=not plugins)
            except DlcompError as error:
                return error

        with using_the_cores(alone=False), ThreadPoolExecutor(default_threads()) as threads:
            try:
                return list(threads.map(one, requests))
            finally:
                is_abandoned.set()
