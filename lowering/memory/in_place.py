"""Lets a kernel write its output over an input that nothing needs afterwards."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.symbolic import index_constant
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.kernels import Callee
from dlcomp.lowering.memory.liveness import Buffer, Liveness
from dlcomp.passes.infra.registry import register_pass

MOST_PLACES = 4
"""A branch's result may be one of several buffers. Over many branches they would add up."""


@register_pass("reuse-in-place")
def reuse_in_place(root: ir.Operation) -> None:
    """Gives a kernel's output the buffer of an input that dies there, if its accesses allow."""
    for host in functions.hosts(root):
        liveness = Liveness(host)
        for call in walk.nested(host, "func.call"):
            if (callee := liveness.callees.of(call)) is None:
                continue
            last = list(call.operands)[-1]  # A script's may be a size.
            if views.is_buffer(last) and (out := liveness.fresh_at(last, call)):
                _reuse(call, callee, out, liveness)
        views.remove_unused(host)


def _reuse(call: ir.Operation, callee: Callee, out: Buffer, liveness: Liveness) -> None:
    *inputs, _ = call.operands
    places = {number: liveness.parts[x] for number, x in enumerate(inputs) if views.is_buffer(x)}

    # The oldest comes first: if a loop carries it, the loop then has nothing to copy back.
    for chosen in sorted(places, key=lambda n: liveness.timeline.birth(places[n][0].buffer.value)):
        buffers = {part.buffer for part in places[chosen]}
        sharing = [n for n, parts in places.items() if any(x.buffer in buffers for x in parts)]
        if all(_is_spare(inputs[n], out, liveness) and callee.may_overwrite(n) for n in sharing):
            for number in sharing:
                callee.mark_overwritten(number)
            take_over(out, inputs[chosen], call, liveness)
            return


def _is_spare(value: ir.Value, out: Buffer, liveness: Liveness) -> bool:
    """Whether `value` is a whole buffer that is as large as `out`, and ends where that begins."""
    return (
        element_bytes(value.type) == element_bytes(out.value.type)
        and len(liveness.parts[value]) <= MOST_PLACES
        and views.space_of(value) == views.space_of(out.value)
        and all(
            x.is_whole and x.size == out.size and x.buffer.is_owned and x.buffer.last == out.first
            for x in liveness.parts[value]
        )
    )


def take_over(fresh: Buffer, donor: ir.Value, at: ir.Operation, liveness: Liveness) -> None:
    """Makes `fresh`, which `at` is the first to use, another name for `donor`."""
    assert fresh.allocation is not None
    value, to = donor, fresh.value.type
    # Equal types may hide other shapes.
    if donor.type != to or liveness.extents.shape(donor) != liveness.extents.shape(fresh.value):
        with ir.InsertionPoint(at), at.location:
            value = views.view(donor, index_constant(0), to, list(fresh.allocation.operands))
    liveness.replace(fresh, value, liveness.parts[donor])
