"""Compiles rigs and candidates for one model, on all cores."""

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
from dlcomp.compiler.isolation import run_isolated
from dlcomp.compiler.options import Options, Progress
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.bundles import whole_specs
from dlcomp.runtime.container import read_container
from dlcomp.runtime.measuring.measurer import using_the_cores
from dlcomp.runtime.measuring.trials import Rig
from dlcomp.support.choices import Choices
from dlcomp.support.sources import Source
from dlcomp.tuning.jobs import Built, Order, Parts, build_kernel, build_rig

PATIENCE = 30.0
"""The seconds that a candidate may take to compile."""


@dataclass(frozen=True)
class Version:
    """The model with some choices for its ops."""

    rig: Rig
    parts: Parts
    choices: Mapping[str, Choices]


class Workshop:
    def __init__(
        self, source: Source, options: Options, feed: Feed, threads: int, folder: Path
    ) -> None:
        self._source, self._specializer = source, Specializer(options, feed)
        self._threads, self._folder = threads, folder
        self.defaults: dict[str, Built] = {}
        """For each kernel of any version."""

    def version(self, choices: Mapping[str, Choices], progress: Progress) -> Version:
        path = self._folder / (key := token_hex(8))
        tuning = json.dumps({op: {"choices": own} for op, own in choices.items()})

        def attempt(options: Options) -> Parts:
            job = partial(build_rig, self._source, replace(options, tuning=tuning), path)
            with using_the_cores(alone=False):
                return run_isolated(job, progress, reuse=not options.plugins)

        parts = self._specializer.compile(attempt)
        (program,) = read_container(path, mapped=True).programs
        inputs = self._specializer.inputs(whole_specs(program.inputs[:-1]))
        new = [x for x in parts.kernels if x.name not in self.defaults]
        for kernel, built in zip(new, self.build([*map(Order, new)], patience=None)):
            if isinstance(built, DlcompError):
                raise built
            self.defaults[kernel.name] = built
        libraries = {x.name: self.defaults[x.name].library or b"" for x in parts.kernels}
        rig = Rig(key, path, parts.slots, libraries, inputs, self._threads)
        return Version(rig, parts, choices)

    def discard(self, version: Version) -> None:
        (self._folder / version.rig.key).unlink()

    def build(
        self, orders: Sequence[Order], patience: float | None = PATIENCE
    ) -> list[Built | DlcompError]:
        is_abandoned, options = threading.Event(), self._specializer.options

        def one(order: Order) -> Built | DlcompError:
            deadline = time.monotonic() + (patience or float("inf"))

            def watch(*_: object) -> None:
                if is_abandoned.is_set() or time.monotonic() > deadline:
                    raise DlcompError(f"{order.kernel.name} takes too long to compile")

            plugins = options.plugins if order.kernel.needs_plugins else ()
            job = partial(build_kernel, order, replace(options, plugins=plugins, operators=()))
            try:
                return run_isolated(job, watch, reuse=not plugins)
            except DlcompError as error:
                return error

        with using_the_cores(alone=False), ThreadPoolExecutor(default_threads()) as threads:
            try:
                return list(threads.map(one, orders))
            finally:
                is_abandoned.set()
