"""What a kernel does with each of its arguments."""

import enum

from mlir import ir

from dlcomp.dialects.attributes import ROLE
from dlcomp.dialects.core import functions, walk
from dlcomp.errors import DlcompError


class Role(enum.StrEnum):
    IN = "in"
    """Only read."""
    OUT = "out"
    """Written all over, and what it held before does not matter."""
    INOUT = "inout"
    """Updated."""


def roles(kernel: ir.Operation) -> list[Role]:
    """Without marks, a kernel is taken to update its last argument."""
    count, found = len(walk.body(kernel).arguments), []
    for number in range(count):
        usual = ir.StringAttr.get(Role.INOUT if number == count - 1 else Role.IN)
        mark = functions.port_attributes(kernel, "arg", number).get(ROLE, usual)
        if not isinstance(mark, ir.StringAttr) or mark.value not in list(Role):
            raise DlcompError(f"{ROLE} must be one of {', '.join(Role)}, not {mark}")
        found.append(Role(mark.value))
    return found
