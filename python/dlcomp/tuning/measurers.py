"""Where candidates are measured: on this machine, or on the workers of a Dask pool."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dlcomp.errors import DlcompError
from dlcomp.runtime import host
from dlcomp.runtime.measuring import measurer
from dlcomp.runtime.measuring.trials import Harness, Request
from dlcomp.support.pools import connect, speaking_to
from dlcomp.target.instruction_sets import needs_of, plain_name
from dlcomp.version import __version__

Answer = Callable[[], list[Any]]
"""Waits for it."""

_ATTEMPTS = 4
_LONGEST_WAIT = 60.0
"""For a worker of the target to come back, in seconds."""


class ThisMachine:
    capacity = 1
    """How many requests can be measured at once."""

    def __init__(self, target: str) -> None:
        self.machine, self._measurer = measurer.describe(*needs_of(target)), measurer.Measurer()
        if not self.machine.can_run:
            raise DlcompError(
                f"this machine cannot run code for {target}",
                "give the scheduler of a pool that has such workers",
            )

    def submit(self, request: Request, *harnesses: Harness) -> Answer:
        answer = self._measurer.measure(request, harnesses)
        return lambda: answer

    def close(self) -> None:
        self._measurer.close()


class Pool:
    """Uses the workers of one design of CPU, since the times of two could not be compared."""

    def __init__(self, address: str, target: str) -> None:
        self._client, self._address, self._target = connect(address), address, target
        self._machines: dict[str, measurer.Machine | None] = {}
        self._sent: dict[str, Any] = {}
        designs = Counter(self._able().values())
        if not designs:
            self._client.close()
            raise DlcompError(
                f"none of the {len(self._machines)} workers at {address} can run code for "
                f"{plain_name(target)} with dlcomp's runtime {__version__}",
                "name the workers' target, and install dlcomp or dlcomp-runtime beside Dask",
            )
        ours = host.cpu_name() if target == "host" else None
        self.machine = max(designs, key=lambda x: (x.cpu == ours, designs[x]))

    @property
    def capacity(self) -> int:
        return max(1, len(self._workers()))

    def submit(self, request: Request, *harnesses: Harness) -> Answer:
        start = partial(self._start, request, harnesses)
        return partial(self._answer, start, *start())

    def close(self) -> None:
        self._client.close()

    def _start(self, request: Request, harnesses: Sequence[Harness]) -> tuple[Any, list[str]]:
        deadline = time.monotonic() + _LONGEST_WAIT
        while not (workers := self._workers()):
            if time.monotonic() > deadline:
                raise DlcompError(
                    f"the pool at {self._address} has lost all its {self.machine.cpu}"
                )
            time.sleep(1)
        with speaking_to(self._address):
            self._sent = {x.key: self._sent.get(x.key) or self._send(x, workers) for x in harnesses}
            task = partial(measurer.measure, request)  # Dask would take a dataclass apart.
            sent = (self._sent[x.key] for x in harnesses)
            return self._client.submit(task, *sent, workers=workers, pure=False), workers

    def _send(self, harness: Harness, workers: list[str]) -> Any:
        if isinstance(harness.model, Path):
            harness = replace(harness, model=harness.model.read_bytes())
        return self._client.scatter([harness], workers=workers, hash=False, direct=False)[0]

    def _answer(
        self, start: Callable[[], tuple[Any, list[str]]], future: Any, workers: list[str]
    ) -> list[Any]:
        """Dask moves a dead worker's task, unless its harness or all allowed workers went too."""
        from distributed import KilledWorker

        for _ in range(_ATTEMPTS):
            with speaking_to(self._address), suppress(CancelledError, KilledWorker):
                while future.done() or not set(workers).isdisjoint(self._workers()):
                    with suppress(TimeoutError):
                        if isinstance(result := future.result(timeout=1), DlcompError):
                            raise result
                        return list(result)
            self._sent = {}
            future, workers = start()
        raise DlcompError(f"the pool at {self._address} keeps losing its workers")

    def _workers(self) -> list[str]:
        return [address for address, machine in self._able().items() if machine == self.machine]

    def _able(self) -> dict[str, measurer.Machine]:
        """Workers come and go."""
        with speaking_to(self._address):
            present = list(self._client.nthreads())
            if new := [x for x in present if x not in self._machines]:
                needs = needs_of(self._target)
                found = self._client.run(measurer.describe, *needs, workers=new, on_error="ignore")
                self._machines |= {x: found.get(x) for x in new}
        machines = ((x, self._machines[x]) for x in present)
        return {x: y for x, y in machines if y and y.can_run and y.version == __version__}


AnyMeasurer = ThisMachine | Pool
