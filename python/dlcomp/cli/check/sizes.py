"""The sizes at which `dlcomp check` tries a model's dynamic axes.

A size of 1 hides most mistakes, and equal sizes hide swapped axes. But a model may need sizes to
be equal, even or large without saying so. So guesses are made until the reference takes two.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import click

from dlcomp.cli.check.compare import Case, Runner, format_shapes
from dlcomp.runtime.program import TensorSpec
from dlcomp.runtime.seeded import seeded_inputs

WANTED = 2
MOST_ELEMENTS = 1 << 22
"""A guess that adds more to an input is passed over."""

Guess = Callable[[int, int], int]
"""Gives a size, from its number among the dynamic ones and from the axis where it first is."""

_GUESSES: list[Guess] = [
    lambda number, axis: (3, 2, 5, 7, 4, 6)[number % 6],
    lambda number, axis: ((2, 9, 13), (37, 19, 23), (83, 67, 75))[min(axis, 2)][number % 3],
    lambda number, axis: 2 + 3 * axis,
    lambda number, axis: 32 * (1 + number % 3) if axis else 3,
    lambda number, axis: 32 * axis or 2,
    lambda number, axis: 3 + 2 * axis if axis else 1,
    lambda number, axis: 64 * axis or 1,
    *(lambda number, axis, size=size: size for size in (2, 3, 12, 64)),
    *(lambda number, axis, size=size: size if axis else 1 for size in (3, 224, 4096)),
]


def at_several_sizes(specs: Sequence[TensorSpec], run: Runner) -> list[Case]:
    """Seeded inputs that `run` takes, with its outputs. The last try has 1 for each size."""
    cases: list[Case] = []
    ones = _sized(specs, lambda number, axis: 1)
    for sized in _guesses(specs, ones):
        inputs = seeded_inputs(sized)
        try:
            cases.append((inputs, run(inputs)))
        except Exception:  # Each runtime refuses a size in its own way.
            continue
        if len(cases) == WANTED:
            break
    inputs = seeded_inputs(ones)
    try:
        cases.append((inputs, run(inputs)))
    except Exception:
        if not cases:
            raise
    for inputs, _ in cases if len(cases) > 1 or ones != list(specs) else ():
        click.echo(f"note: trying {format_shapes(inputs)}; choose a shape with --shape", err=True)
    return cases


def _guesses(specs: Sequence[TensorSpec], ones: list[TensorSpec]) -> Iterator[list[TensorSpec]]:
    seen = [ones]
    # An input of any rank is tried as a matrix.
    ranked = [x if x.has_rank else replace(x, shape=(None, None)) for x in specs]
    for guess in _GUESSES:
        sized = _sized(ranked, guess)
        growth = max((_elements(x) - _elements(y) for x, y in zip(sized, ones)), default=0)
        if sized not in seen and growth <= MOST_ELEMENTS:
            seen.append(sized)
            yield sized


def _elements(spec: TensorSpec) -> int:
    return math.prod(size for size in spec.shape if isinstance(size, int))


def _sized(specs: Sequence[TensorSpec], guess: Guess) -> list[TensorSpec]:
    sizes: dict[object, int] = {}
    for spec in specs:  # An input that is left to its default has that one's sizes.
        for axis, fixed in enumerate(() if spec.default is None else spec.default.shape):
            sizes[spec.shape[axis] or (spec.name, axis)] = fixed

    def size_of(spec: TensorSpec, axis: int) -> int:
        if isinstance(size := spec.shape[axis], int):
            return size
        return sizes.setdefault(size or (spec.name, axis), guess(len(sizes), axis))

    return [replace(x, shape=tuple(size_of(x, n) for n in range(len(x.shape)))) for x in specs]
