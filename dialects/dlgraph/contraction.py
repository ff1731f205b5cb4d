"""What each axis of a contraction is for, at any level of the IR.

    result[batch, rows, columns] = sum over summed of
        lhs[batch, rows, summed] * rhs[batch, summed, columns]

An axis is a letter of an equation, a loop of a kernel, or a loop of a script. A convolution is a
contraction too, whose rows are positions and whose summed axes are taps and channels.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Axis = TypeVar("Axis")


@dataclass(frozen=True)
class Contraction(Generic[Axis]):
    batch: list[Axis]
    rows: list[Axis]
    """M: `rhs` is the same for all of them, so a register tile loads it once."""
    columns: list[Axis]
    """N: `lhs` is the same for all of them."""
    summed: list[Axis]
    """K."""

    @staticmethod
    def of(
        kept: Iterable[Axis],
        summed: Iterable[Axis],
        in_lhs: Callable[[Axis], bool],
        in_rhs: Callable[[Axis], bool],
    ) -> "Contraction[Axis]":
        """Sorts the axes that the result keeps by the operands that vary along each."""
        found = Contraction[Axis]([], [], [], [*summed])
        for axis in kept:
            group = (
                found.rows if not in_rhs(axis) else found.batch if in_lhs(axis) else found.columns
            )
            group.append(axis)
        return found
