"""Decides which ops share a kernel.

A kernel computes each element of its root by asking the root's operands for elements, and they
ask theirs. An op joins the kernel of its users if it is then asked for each element just once.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from mlir import ir

from dlcomp.dialects import sizes, walk
from dlcomp.dialects.declare import Op, Trait, producer, view
from dlcomp.dialects.dlgraph.movement import Broadcast, Gather, Pad, Reshape
from dlcomp.dialects.dlgraph.reductions import Conv, Reduce, Window
from dlcomp.dialects.dltensor import Insert, Pack
from dlcomp.dialects.tensor import Tensor

MOST_OPS = 64
LONGEST_PATH = 8
"""Index expressions grow with each op that they pass through."""


@dataclass(eq=False)
class Group:
    """The ops of one kernel, in program order. Views may be in many groups."""

    ops: list[Op]
    has_reduction: bool = False

    @property
    def root(self) -> Op:
        return self.ops[-1]


@dataclass(frozen=True)
class Read:
    """A way in which a group asks for the elements of a tensor."""

    group: Group
    path: tuple[Op, ...] = ()
    """The ops on the way that change the index."""
    repeats: bool = False
    """Whether an element may be asked for more than once."""

    @property
    def is_in_order(self) -> bool:
        """Whether the group's loops run over the tensor as the tensor's own loops would."""
        return all(map(_keeps_order, self.path))


def is_kernel_op(op: Op) -> bool:
    return op.out is not None or op.has(Trait.DESTINATION)


def destination(op: Op) -> Tensor:
    return op.out or op.inputs[-1]


def _keeps_order(op: Op) -> bool:
    if isinstance(op, Reshape):
        return op.shape[-1:] == op.input.shape[-1:]
    if isinstance(op, Pack):
        return producer(op.input, Conv) is not None and op.input.shape[op.axis] % op.block == 0
    return False


def _passed_on(read: Read, op: Op, operand: Tensor) -> Read:
    """How `operand` is read when `op` is."""
    if op.has(Trait.ELEMENTWISE) or isinstance(op, Insert):
        return read
    if isinstance(op, Broadcast):
        repeats = sizes.product(op.shape) != sizes.product(operand.shape)
    elif isinstance(op, Gather):
        repeats = operand == op.data  # An index is read again too, but outside the inner loop.
    elif isinstance(op, Pad):
        repeats = operand == op.value
    else:
        repeats = op.has(Trait.REDUCES) and not isinstance(op, Reduce)
    return Read(read.group, (*read.path, op), read.repeats or repeats)


@dataclass
class _Grouping:
    ops: list[Op]
    reads: dict[ir.Value, dict[Read, None]] = field(default_factory=lambda: defaultdict(dict))
    stored: set[ir.Value] = field(default_factory=set)
    """The tensors that must be in memory."""
    epilogues: set[ir.Value] = field(default_factory=set)
    """The tensors that could be computed in the registers of a reduction."""

    def run(self) -> list[Group]:
        for op in self.ops:
            follows = op.has(Trait.ELEMENTWISE) or _keeps_order(op)
            if op.has(Trait.REDUCES) or (
                follows and any(x.value in self.epilogues for x in op.inputs)
            ):
                self.epilogues.add(op.result.value)
        groups = [group for op in reversed(self.ops) if (group := self._place(op))]
        for group in groups:
            group.ops.reverse()
        return groups[::-1]

    def _place(self, op: Op) -> Group | None:
        """Adds `op` to the groups that read it, or else starts a group."""
        value = op.result.value
        reads = list(self.reads.pop(value, ()))
        is_stored = value in self.stored
        if op.has(Trait.VIEW):
            joins = all(len(read.path) < LONGEST_PATH for read in reads)
        else:
            joins = not is_stored and len(reads) == 1 and self._may_join(op, reads[0])
        reads = reads if joins else []
        for group in dict.fromkeys(read.group for read in reads):
            group.ops.append(op)
        started = Group([op]) if is_stored or not joins else None
        for read in reads + ([Read(started)] if started else []):
            read.group.has_reduction |= op.has(Trait.REDUCES)
            for operand in op.inputs:
                if op.has(Trait.SEQUENTIAL):
                    self.stored.add(operand.value)
                elif not isinstance(op, Insert) or operand == op.input:
                    self.reads[operand.value][_passed_on(read, op, operand)] = None
        if started:
            self.stored.add(destination(op).value)
        return started

    def _may_join(self, op: Op, read: Read) -> bool:
        group = read.group
        if op.traits & (Trait.SEQUENTIAL | Trait.DESTINATION) or len(group.ops) >= MOST_OPS:
            return False
        if op.operation.block != group.ops[0].operation.block or len(read.path) >= LONGEST_PATH:
            return False
        if read.repeats:
            # Testing for the border is cheaper than a copy, unless each tap is a multiply-add.
            return isinstance(op, Pad) and isinstance(read.path[-1], Window)
        if op.has(Trait.ROWWISE) and read.path:
            return False
        if op.result.value in self.epilogues:
            return read.is_in_order and not group.has_reduction
        return True


def find_groups(function: ir.Operation) -> list[Group]:
    """In the order of their roots."""
    grouping = _Grouping([])
    for operation in walk.nested(function):
        if (op := view(operation)) is not None and is_kernel_op(op):
            grouping.ops.append(op)
        else:
            grouping.stored.update(operation.operands)
    return grouping.run()
