"""State: an input that a run replaces by one of its results, in the caller's own buffer."""

from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.attributes import STATE
from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.errors import require
from dlcomp.passes.infra.registry import register_pass


def states_of(function: ir.Operation) -> Iterator[tuple[int, int]]:
    """The number of each argument that is state, with that of its result."""
    results = set(range(len(functions.type_of(function).results)))
    for number in range(len(walk.body(function).arguments)):
        if (mark := functions.port_attributes(function, "arg", number).get(STATE)) is not None:
            is_result = isinstance(mark, ir.IntegerAttr) and mark.value in results
            require(is_result, f"{STATE} must be the number of a result of its own, not {mark}")
            results.remove(mark.value)
            yield number, mark.value


@register_pass("check-state")
def check_state(root: ir.Operation) -> None:
    """Makes a run stop if the result that replaces a state is not of its shape."""
    for host in functions.hosts(root):
        block = walk.body(host)
        end = walk.terminator(block)
        for number, result in states_of(host):
            old, new = Tensor(block.arguments[number]), Tensor(end.operands[result])
            name = f"the state '{functions.port_name(host, 'arg', number)}'"
            is_alike = (old.dtype, old.rank) == (new.dtype, new.rank)
            require(is_alike, f"{name} is {old.type}, but its next value is {new.type}")
            with ir.InsertionPoint(end), end.location:
                for axis, pair in enumerate(zip(old.shape, new.shape)):
                    build.check_equal(*pair, f"axis {axis} of {name} and of its next value")
                if new.shape != old.shape:
                    same = retype(build.reshape(new, old.shape), new.mlir_type)
                    end.operands[result] = same.value
