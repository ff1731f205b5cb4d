"""Gives loops buffers of their own, and keeps those of unchanging size outside them."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.symbolic import SizeWriter
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.extents import Extents
from dlcomp.lowering.memory.timeline import LOOPS, Timeline
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass

Homes = dict[int, ir.Value]
"""The buffers outside a loop that stand in for some of the values that it carries, by position."""

_BOUNDS = 3
"""The operands of an `scf.for` that come before its initial values."""


@register_pass("separate-loop-buffers")
def separate_loop_buffers(root: ir.Operation) -> None:
    """Copies each buffer that a loop is handed, so that what it carries is its own to overwrite."""
    # Bufferization alone lets two carried values be one buffer, and still writes to one of them.
    for host in functions.hosts(root):
        for loop in walk.nested(host, *LOOPS):
            for sender in (loop, *map(walk.terminator, walk.blocks(loop))):
                with ir.InsertionPoint(sender), loop.location:
                    for number, value in enumerate(list(sender.operands)):
                        if views.is_buffer(value):
                            sender.operands[number] = views.clone(value)


@register_pass("hoist-loop-buffers")
def hoist_loop_buffers(root: ir.Operation) -> None:
    """Keeps each carried value of unchanging size in one buffer, which iterations copy back to."""
    for host in functions.hosts(root):
        if not (loops := walk.nested(host, *LOOPS)):
            continue
        timeline = Timeline(host)
        extents = Extents(host, timeline)
        # From the back, since the sizes in a loop are known in terms of what comes before it.
        for loop in reversed(loops):
            with loop.location:
                _Hoisting(loop, extents, timeline.start[loop]).run()
        views.remove_unused(host)


class _Hoisting:
    def __init__(self, loop: ir.Operation, extents: Extents, time: int) -> None:
        self.loop, self.extents, self.time = loop, extents, time

    def run(self) -> None:
        loop, blocks = self.loop, walk.blocks(self.loop)
        is_for = loop.name == "scf.for"
        operands = list(loop.operands)
        bounds, initial = (operands[:_BOUNDS], operands[_BOUNDS:]) if is_for else ([], operands)
        carried = list(blocks[0].arguments)[is_for:]
        homes = {i: initial[i] for i, argument in enumerate(carried) if self._is_steady(argument)}
        _settle(carried, homes)
        result_homes = homes if is_for else self._forward(walk.terminator(blocks[0]), homes)
        _send_home(walk.terminator(blocks[-1]), 0, homes)

        smaller = ir.Operation.create(
            loop.name,
            [result.type for i, result in enumerate(loop.results) if i not in result_homes],
            bounds + [value for i, value in enumerate(initial) if i not in homes],
            dict(loop.attributes.items()),
            regions=len(blocks),
            ip=ir.InsertionPoint(loop),
        )
        for block, region in zip(blocks, smaller.regions, strict=True):
            block.append_to(region)
        carried_out = iter(smaller.results)
        for i, result in enumerate(loop.results):
            result.replace_all_uses_with(
                result_homes[i] if i in result_homes else next(carried_out)
            )
        erase(loop)

    def _is_steady(self, value: ir.Value) -> bool:
        return views.is_buffer(value) and self.extents.is_known(value, self.time)

    def _forward(self, condition: ir.Operation, homes: Homes) -> Homes:
        """Finds homes for what the test of an `scf.while` passes on to the body and the results."""
        receivers, unclaimed = list(walk.blocks(self.loop)[1].arguments), set(homes.values())
        found: Homes = {}
        for i, (receiver, value) in enumerate(zip(receivers, list(condition.operands)[1:])):
            if value in unclaimed:
                unclaimed.remove(value)
                found[i] = value
            elif self._is_steady(receiver):
                with ir.InsertionPoint(self.loop):
                    to, shape = receiver.type, self.extents.shape(receiver)
                    found[i] = views.allocate(to, views.dynamic_sizes(to, shape, SizeWriter()))
        _settle(receivers, found)
        _send_home(condition, 1, found)
        return found


def _settle(arguments: Sequence[ir.BlockArgument], homes: Homes) -> None:
    for i, home in homes.items():
        arguments[i].replace_all_uses_with(home)
        arguments[i].owner.erase_argument(arguments[i].arg_number)


def _send_home(terminator: ir.Operation, first: int, homes: Homes) -> None:
    """Copies the operands from `first` on to their homes, and passes on those that have none."""
    operands = list(terminator.operands)
    with ir.InsertionPoint(terminator):
        # All are read before any is written, since one value may be in the home of another.
        staged = {
            i: views.clone(value) if views.is_buffer(value) else value
            for i, value in enumerate(operands[first:])
            if i not in homes or views.underlying(value) != views.underlying(homes[i])
        }
        for i in filter(staged.__contains__, homes):
            views.copy(staged.pop(i), homes[i])
        ir.Operation.create(terminator.name, operands=[*operands[:first], *staged.values()])
    erase(terminator)
