"""Where chains run: on this machine's cores, and on the workers of a Dask pool too."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import default_threads
from dlcomp.superoptimizer.mcmc.chains import Job, Report, library, run_chain
from dlcomp.support.pools import connect, speaking_to

_GRACE_SECONDS = 10
"""For a worker's chain after the last of this machine's. Any chain can be done without."""


class Runners:
    def __init__(self, threads: int | None = None, scheduler: str | None = None) -> None:
        self._threads, self._address = threads or default_threads(), scheduler or ""
        self._client = None if scheduler is None else connect(scheduler)
        self._local = ThreadPoolExecutor(self._threads)
        self.remote_proposals = 0

    @property
    def count(self) -> int:
        """How many chains can run at once."""
        if self._client is None:
            return self._threads
        with speaking_to(self._address):
            return self._threads + int(sum(self._client.nthreads().values()))

    def run(self, jobs: Sequence[Job]) -> list[Report]:
        """What a worker reports is only a suggestion, since it is proved here."""
        library(jobs[0].word)  # Once, and not in each thread.
        if (client := self._client) is None:
            return list(self._local.map(run_chain, jobs))
        from distributed import KilledWorker

        with speaking_to(self._address):
            futures = [
                client.submit(partial(run_chain, x), pure=False) for x in jobs[self._threads :]
            ]
            reports = list(self._local.map(run_chain, jobs[: self._threads]))
            deadline = time.monotonic() + _GRACE_SECONDS
            for future in futures:
                try:
                    reports.append(future.result(timeout=max(0.1, deadline - time.monotonic())))
                    self.remote_proposals += reports[-1].proposals
                except (TimeoutError, CancelledError, KilledWorker):
                    continue
                except ImportError as error:
                    raise DlcompError(
                        f"a worker at {self._address} cannot run chains: {error}",
                        "install dlcomp there, and a C compiler",
                    ) from None
        return reports

    def close(self) -> None:
        self._local.shutdown(wait=False, cancel_futures=True)
        if self._client is not None:
            self._client.close()
