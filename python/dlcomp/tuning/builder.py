"""Compiles rigs and candidates for one model, on all cores."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex

from dlcomp.compiler.deferred import with_answers
from dlcomp.compiler.isolation import run_isolated
from dlcomp.compiler.options import Options, Progress
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.bundles import whole_specs
from dlcomp.runtime.container import read_container
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.measuring.measurer import using_the_cores
from dlcomp.runtime.measuring.trials import Rig
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.choices import Choices
from dlcomp.support.sources import Source
from dlcomp.tuning.jobs import Built, Order, Parts, build_kernel, build_rig

Feed = Callable[[Sequence[TensorSpec]], Mapping[str, Array]]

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
        self._source, self._options, self._feed = source, options, feed
        self._threads, self._folder = threads, folder
        self._inputs: Mapping[str, Array] | None = None
        self.defaults: dict[str, Built] = {}
        """For each kernel of any version."""

    def version(self, choices: Mapping[str, Choices], progress: Progress) -> Version:
        path = self._folder / (key := token_hex(8))
        tuning = json.dumps({op: {"choices": own} for op, own in choices.items()})
        while True:
            job = partial(build_rig, self._source, replace(self._options, tuning=tuning), path)
            try:
                with using_the_cores(alone=False):
                    parts = run_isolated(job, progress, reuse=not self._options.plugins)
                break
            except Undecided as undecided:
                self._inputs = self._inputs or self._feed(undecided.inputs)
                self._options = with_answers(self._options, undecided, self._inputs)
        if self._inputs is None:
            (program,) = read_container(path, mapped=True).programs
            self._inputs = self._feed(whole_specs(program.inputs[:-1]))
        new = [x for x in parts.kernels if x.name not in self.defaults]
        for kernel, built in zip(new, self.build([*map(Order, new)], patience=None)):
            if isinstance(built, DlcompError):
                raise built
            self.defaults[kernel.name] = built
        libraries = {x.name: self.defaults[x.name].library or b"" for x in parts.kernels}
        rig = Rig(key, path, parts.slots, libraries, self._inputs, self._threads)
        return Version(rig, parts, choices)

    def discard(self, version: Version) -> None:
        (self._folder / version.rig.key).unlink()

    def build(
        self, orders: Sequence[Order], patience: float | None = PATIENCE
    ) -> list[Built | DlcompError]:
        is_abandoned = threading.Event()

        def one(order: Order) -> Built | DlcompError:
            deadline = time.monotonic() + (patience or float("inf"))

            def watch(*_: object) -> None:
                if is_abandoned.is_set() or time.monotonic() > deadline:
                    raise DlcompError(f"{order.kernel.name} takes too long to compile")

            plugins = self._options.plugins if order.kernel.needs_plugins else ()
            job = partial(
                build_kernel, order, replace(self._options, plugins=plugins, operators=())
            )
            try:
                return run_isolated(job, watch, reuse=not plugins)
            except DlcompError as error:
                return error

        with using_the_cores(alone=False), ThreadPoolExecutor(default_threads()) as threads:
            try:
                return list(threads.map(one, orders))
            finally:
                is_abandoned.set()
