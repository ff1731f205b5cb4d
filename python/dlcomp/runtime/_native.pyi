from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

MAX_THREADS: int
MAX_NOTES: int
ANY_SIZE: int
SAME_AS: int

class Fault(Exception):
    args: tuple[bool, int, tuple[int, ...]]
    """Whether memory ran out, the site or -1, and the reported values or the sizes asked for."""

@final
class Executable:
    def __new__(
        cls,
        library_path: str,
        symbol: str,
        weights: memoryview,
        input_types: tuple[np.dtype[Any], ...],
        input_ranks: memoryview,
        input_sizes: memoryview,
        input_is_state: bytes,
        output_types: tuple[np.dtype[Any], ...],
        threads: int,
        /,
    ) -> Executable:
        """Ranks and sizes are int64. A size is itself, ANY_SIZE, or SAME_AS - an earlier index."""

    def run(
        self, watch: Callable[[], object] | None, /, *inputs: object
    ) -> tuple[NDArray[Any], ...] | None:
        """Returns None, without running, unless the code can read every input as it is.

        `watch` is called now and then during a long run, and raises to stop the run.
        """

    def run_into(
        self, watch: Callable[[], object] | None, out: tuple[object, ...], /, *inputs: object
    ) -> tuple[NDArray[Any], ...] | None:
        """As `run`. `out` has None for each output, or an array to compute it in if that can be."""

    def run_donating(self, inputs: list[Any], /) -> tuple[NDArray[Any], ...] | None:
        """As `run`. Each donated input is replaced by None once the code is done with it."""

    def run_on_device(
        self, watch: Callable[[], object] | None, device: int, memory_bytes: int, inputs: int, /
    ) -> None:
        """Takes the addresses of a dlcomp_device, which gets the outputs, and of the inputs."""

    def offload_to(self, function: Callable[[bytes], None], /) -> None:
        """Before the first run: what `dlcomp_rt_offload` calls, with its words."""
    def share_openmp_threads(self) -> None:
        """Does nothing if the process has no OpenMP library."""

    def be_frugal(self) -> None:
        """From now on, frees its workspace after each run, and reuses no outputs."""

    def notes(self) -> bytes:
        """Of the last run, pairs of int64: a value that the code noted, and when, in ns."""

def lend(address: int, owner: object, /) -> object:
    """A DLPack capsule of the DLManagedTensor there. `owner` lives until that is given back."""

def cpu_has(feature: str, /) -> bool: ...
def available_cpus(root: str = "", /) -> int: ...
def process_cpus() -> tuple[int, ...]: ...
def available_memory(root: str = "", /) -> int: ...
def bernoulli(words: memoryview, used: int, threshold: int, mask: memoryview, /) -> int:
    """Advances the 624 `words` of a Mersenne Twister, and gives how many of them are then used.

    Each byte of `mask` says whether the low 53 bits of a pair of words are under `threshold`.
    """

def free_launches(device: int, /) -> None:
    """Destroys the graphs of the dlcomp_device at that address."""
