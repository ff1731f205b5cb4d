"""Prints the simulated share of cycles in which the matrix unit is busy, on ResNet's 3×3 layers."""

import numpy as np

from dlcomp_accelerator.codegen import VIRTUAL_THREADS, instructions
from dlcomp_accelerator.machine import BLOCK
from dlcomp_accelerator.simulator import simulate
from dlcomp_accelerator.tiling import Layer

LAYERS = [
    (56, 64, 1),
    (28, 128, 2),
    (28, 128, 1),
    (14, 256, 2),
    (14, 256, 1),
    (7, 512, 2),
    (7, 512, 1),
]
"""The output's side, the channels and the stride."""


def busy_share(side: int, channels: int, stride: int, threads: int) -> float:
    blocks, width = channels // BLOCK, side * stride + 2
    extents = {"y": side, "x": side, "f": blocks, "r": 3, "s": 3, "c": blocks}
    memory = [
        np.zeros((width * width * blocks, BLOCK), np.uint8),
        np.zeros((9 * blocks * blocks, BLOCK, BLOCK), np.int8),
        np.zeros((side * side * blocks, BLOCK), np.int32),
    ]
    timing = simulate(instructions(Layer(extents, width, [stride] * 2, [1, 1]), threads), memory)
    return timing.busy / timing.cycles


if __name__ == "__main__":
    print("| Output | Channels | Stride | Without virtual threads | With |\n|---|---|---|---|---|")
    for side, channels, stride in LAYERS:
        shares = (f"{busy_share(side, channels, stride, n):.0%}" for n in (1, VIRTUAL_THREADS))
        print(f"| {side} × {side} | {channels} | {stride} | {' | '.join(shares)} |")
