"""What each kernel does with its operands, read from the addresses that it accesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mlir import ir

from dlcomp.dialects.attributes import IN_PLACE, REARRANGES
from dlcomp.dialects.core import OpSet, functions, walk
from dlcomp.dialects.symbolic import Atom, AxisOf, Size, sizes, sources
from dlcomp.lowering.memory.extents import Extents
from dlcomp.lowering.memory.roles import Role, roles
from dlcomp.lowering.schedule.kernel import Kernel, Stage, read_kernel


@dataclass(frozen=True)
class Run:
    """Adjacent elements of an argument."""

    argument: int
    start: Size
    count: Size


class Callee:
    def __init__(self, function: ir.Operation) -> None:
        self.function, self.roles = function, roles(function)
        self._arguments: list[ir.Value] = list(walk.body(function).arguments)

    @cached_property
    def _kernel(self) -> Kernel | None:
        return read_kernel(self.function)

    def may_overwrite(self, number: int) -> bool:
        """Whether the output may be the very buffer that is passed as argument `number`.

        Each element must be read only where it is written, and not once it has been.
        """
        given, out = self._arguments[number], self._arguments[-1]
        if self.roles[-1] is not Role.OUT or (kernel := self._kernel) is None:
            return False
        if not (_is_left_to_stages(given, kernel) and _is_left_to_stages(out, kernel)):
            return False
        addresses, is_written = set(), False
        for stage in kernel.stages:
            reads = {x.address for x in stage.reads if x.buffer == given}
            writes = {x.address for x in stage.writes if x.buffer == out}
            if reads and (
                is_written or not all(_visits_once(x, stage, kernel) for x in reads | writes)
            ):
                return False
            addresses |= reads | writes
            is_written |= bool(writes)
        return len(addresses) == 1

    def mark_overwritten(self, number: int) -> None:
        ports = [
            functions.port_attributes(self.function, "arg", i) for i in range(len(self._arguments))
        ]
        ports[number][IN_PLACE] = ir.UnitAttr.get()
        functions.set_port_attributes(self.function, "arg", ports)

    @cached_property
    def written(self) -> Run | None:
        """All that the kernel touches of its output, if that is one run."""
        if (kernel := self._kernel) is None:
            return None
        out, stages = self._arguments[-1], kernel.stages
        accesses = {x for stage in stages for x in stage.reads + stage.writes if x.buffer == out}
        if len(accesses) != 1 or not _is_left_to_stages(out, kernel):
            return None
        return self._run(out, accesses.pop().address, stages[-1], kernel)

    @cached_property
    def copied(self) -> Run | None:
        """What the kernel reads, if all that it does is to copy that to `written`."""
        if REARRANGES not in self.function.attributes or self.written is None:
            return None
        assert self._kernel is not None
        stage, *later = self._kernel.stages
        if later or len(stage.reads) != 1 or walk.nested(self.function, "scf.if"):
            return None
        return self._run(stage.reads[0].buffer, stage.reads[0].address, stage, self._kernel)

    def _run(self, buffer: ir.Value, address: Size, stage: Stage, kernel: Kernel) -> Run | None:
        loops = [axis for name, axis in kernel.axes.items() if name in stage.loops]
        extents = [axis.extent for axis in loops]
        start = address - sizes.dot([x.expr for x in loops], sizes.row_major_strides(extents))
        count = sizes.product(extents)
        if not sources(start) | sources(count) <= set(self._arguments):
            return None
        return Run(self._arguments.index(buffer), start, count)

    def at_call(self, run: Run, operands: Sequence[ir.Value], extents: Extents) -> Run:
        """`run`, in terms of the caller's sizes."""
        passed = dict(zip(self._arguments, operands, strict=True))
        values: dict[Atom, Size] = {}
        for symbol in sizes.symbols(run.start) | sizes.symbols(run.count):
            if isinstance(origin := symbol.origin, AxisOf):
                values[symbol] = extents.shape(passed[origin.tensor])[origin.axis]
            elif isinstance(origin, ir.Value):
                values[symbol] = extents.size(passed[origin])
        return Run(run.argument, *(sizes.substitute(x, values) for x in (run.start, run.count)))


def _is_left_to_stages(buffer: ir.Value, kernel: Kernel) -> bool:
    """Whether the accesses of the stages are all the accesses of `buffer`."""
    generics = OpSet(stage.body.owner.operation for stage in kernel.stages)
    loads = {value for stage in kernel.stages for value in stage.accesses}
    return all(
        user in generics
        or user.name == "memref.dim"
        or (user.name == "memref.load" and user.result in loads)
        or (user.name == "memref.subview" and _is_left_to_stages(user.result, kernel))
        for user in walk.users(buffer)
    )


def _visits_once(address: Size, stage: Stage, kernel: Kernel) -> bool:
    """A loop that an address does not depend on comes back to the same element."""
    return {kernel.axes[name] for name in stage.loops} <= sizes.symbols(address)


class Callees:
    """The kernels of a module, each read at most once."""

    def __init__(self, host: ir.Operation) -> None:
        assert host.parent is not None
        self._by_name = {functions.name_of(f): Callee(f) for f in functions.kernels(host.parent)}

    def of(self, operation: ir.Operation) -> Callee | None:
        if not functions.is_kernel_call(operation):
            return None
        return self._by_name.get(functions.callee_of(operation))
