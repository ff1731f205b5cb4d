"""The numerics policy: how far a rewrite may depart from computing a float as written.

A pattern that is not exact declares the `Liberty` that it needs, and the rewrite driver tries it
only where the module's policy allows that.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.attributes import NUMERICS
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import LocatedError


class Liberty(enum.Flag):
    NONE = 0
    ROUNDING = enum.auto()
    """Fused multiply-adds, another order within one sum, more precision, or a few ulps."""
    GUARDED = enum.auto()
    """Another algorithm, where constants or a run-time guard show that it is as accurate."""
    REGROUPING = enum.auto()
    """Algebra that holds for real numbers, but may overflow, cancel or spread a NaN in floats."""
    LOWER_PRECISION = enum.auto()


@dataclass(frozen=True)
class Numerics:
    allowed: Liberty = Liberty.ROUNDING | Liberty.GUARDED

    @staticmethod
    def requested(*, fast_math: bool, precision: str) -> Numerics:
        """The policy of a compile with these options."""
        allowed = Numerics.allowed
        allowed |= Liberty.REGROUPING if fast_math else Liberty.NONE
        return Numerics(allowed | (Liberty.NONE if precision == "f32" else Liberty.LOWER_PRECISION))

    @staticmethod
    def of(operation: ir.Operation) -> Numerics:
        """The policy of the module that `operation` is, or is in."""
        module = [*walk.ancestors(operation)][-1]
        if NUMERICS not in (attributes := module.attributes):
            return Numerics()
        try:
            names = functions.read_strings(attributes[NUMERICS])
            return Numerics(Liberty(sum({Liberty[name.upper()].value for name in names})))
        except (KeyError, ValueError):
            known = ", ".join(_names(~Liberty.NONE))
            cause = f"{NUMERICS} must be a list of some of {known}"
            raise LocatedError(module.location, cause) from None

    def allows(self, needs: Liberty) -> bool:
        return needs in self.allowed

    def attach(self, module: ir.Module) -> None:
        """Makes this the module's policy, whatever its text said."""
        attributes = module.operation.attributes
        if self != Numerics():
            with module.context:
                attributes[NUMERICS] = functions.strings(_names(self.allowed))
        elif NUMERICS in attributes:
            del attributes[NUMERICS]


def _names(liberties: Liberty) -> list[str]:
    return [str(liberty.name).lower() for liberty in liberties]
