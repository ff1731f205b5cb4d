"""What a compiled model calls for each op that it has left to the accelerator."""

from collections.abc import Sequence

import numpy as np

from dlcomp_accelerator.machine import BLOCK, decode
from dlcomp_accelerator.simulator import Timing, simulate

total = Timing()
"""Of all that this process has simulated."""


def run(code: bytes, inputs: Sequence[np.ndarray], output: np.ndarray) -> None:
    """The code is for one image and one group."""
    global total
    stream, (images, filters) = decode(code), inputs
    for image, group in np.ndindex(output.shape[:2]):
        memory = [
            images[image, group].reshape(-1, BLOCK),
            filters[group].reshape(-1, BLOCK, BLOCK),
            output[image, group].reshape(-1, BLOCK),
        ]
        timing = simulate(stream, memory)
        total = Timing(total.cycles + timing.cycles, total.busy + timing.busy)
