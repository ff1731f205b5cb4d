"""Decides which ops share a kernel.

A kernel computes each element of its root by asking the root's operands for elements, and they
ask theirs. An op joins the kernel of its user if it is then asked for each element just once. A
cheap one joins several users, if computing it again moves less data than storing it.
"""

from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, Trait, producer, view, walk
from dlcomp.dialects.core.dtypes import UINT8
from dlcomp.dialects.dlgraph.elementwise import (
    Abs,
    Add,
    Bitcast,
    Cast,
    Comparison,
    Max,
    Min,
    Mul,
    Neg,
    Saturate,
    Select,
    Sub,
)
from dlcomp.dialects.dlgraph.movement import Broadcast, Gather, Pad, Reshape, Transpose
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Conv, Reduce, Window
from dlcomp.dialects.dltensor.ops import (
    Border,
    Insert,
    IntermediateBuffer,
    Pack,
    Unpack,
    VisibleKeys,
)
from dlcomp.dialects.dltensor.winograd import WinogradInput, WinogradOutput
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import is_constant, only_user
from dlcomp.passes.tensor.panels import is_blocked_along

MOST_OPS = 64
LONGEST_PATH = 8
"""Index expressions grow with each op that they pass through."""
MOST_RECOMPUTATIONS = 4
_CHEAP = Add | Sub | Mul | Neg | Abs | Max | Min | Comparison | Select | Cast | Bitcast | Saturate

Remark = Callable[[Op, Op, str], None]
"""Is told of an op, of the root of a kernel that reads it from memory, and why it does."""


@dataclass(eq=False)
class Group:
    """The ops of one kernel, in program order. Views may be in many groups."""

    root: Op
    ops: list[Op]


@dataclass(eq=False)
class _Part:
    """One loop nest of a kernel."""

    has_reduction: bool = False


@dataclass(frozen=True)
class Read:
    """A way in which a group asks for the elements of a tensor."""

    group: Group
    part: _Part = field(default_factory=_Part)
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


def picks_scattered_elements(op: Op) -> bool:
    """As a `GatherElements` of activations does. Each element may miss the cache."""
    is_pick = isinstance(op, Gather) and op.data.rank == 1 < op.indices.rank
    return is_pick and not is_constant(op.inputs[0])


def _is_lookup(op: Op) -> bool:
    """It is elementwise in its indices."""
    return isinstance(op, Gather) and op.indices.dtype == UINT8 and op.data.rank == 1


def _only_moves_lines(op: Op, read: Read) -> bool:
    """For another gather, as in reflecting a border: that then just reads other lines."""
    if not isinstance(op, Gather) or op.indices.rank != 1 or op.axis == op.data.rank - 1:
        return False
    is_filtered = any(x.has(Trait.REDUCES) for x in read.path)
    return isinstance(read.path[-1], Gather) and not is_filtered


def _keeps_order(op: Op) -> bool:
    if isinstance(op, Reshape):
        return op.shape[-1:] == op.input.shape[-1:]
    if isinstance(op, Transpose):  # The loops of a part are those of its buffer.
        user = only_user(op.result.value)
        is_buffered = user is not None and user.name == IntermediateBuffer.destination_name()
        return is_buffered and op.perm[-1] == op.input.rank - 1
    if isinstance(op, Pack):
        conv = producer(op.input, Conv)
        is_whole = op.input.shape[op.axis] % op.block == 0
        return conv is not None and is_whole and is_blocked_along(conv.weights, 0)
    return False


def _passed_on(read: Read, op: Op, operand: Tensor) -> Read:
    """How `operand` is read when `op` is."""
    if op.has(Trait.ELEMENTWISE) or isinstance(op, Insert):
        return read
    if _is_lookup(op) and operand != op.inputs[0]:
        return read
    if isinstance(op, VisibleKeys):
        return read if operand == op.input else replace(read, repeats=True)
    if isinstance(op, IntermediateBuffer):
        return Read(read.group)
    if isinstance(op, Broadcast):
        repeats = sizes.product(op.shape) != sizes.product(operand.shape)
    elif isinstance(op, Gather):
        # An index is read again too, but mostly outside the inner loop.
        repeats = operand == op.data or 0 < op.axis == op.data.rank - 1
    elif isinstance(op, Pad | Border):
        repeats = operand == op.value
    else:
        repeats = op.has(Trait.REDUCES) and not isinstance(op, Reduce)
    return Read(read.group, read.part, (*read.path, op), read.repeats or repeats)


@dataclass
class _Grouping:
    ops: list[Op]
    remark: Remark
    reads: dict[ir.Value, dict[Read, None]] = field(default_factory=lambda: defaultdict(dict))
    stored: set[ir.Value] = field(default_factory=set)
    """The tensors that must be in memory."""
    epilogues: set[ir.Value] = field(default_factory=set)
    """The tensors that could be computed in the registers of a reduction."""

    def run(self, excluded: Container[ir.Value] = ()) -> list[Group]:
        """`excluded` are known not to be computed in the registers of a reduction."""
        for op in self.ops:
            # If a kernel must end somewhere, then where there is least to store.
            widens = isinstance(op, Cast) and op.dtype.itemsize > op.input.dtype.itemsize
            follows = (op.has(Trait.ELEMENTWISE) and not widens) or _keeps_order(op)
            follows |= _is_lookup(op)
            follows &= op.result.value not in excluded
            accumulates = op.has(Trait.REDUCES) and not isinstance(op, WinogradInput)
            if accumulates or (follows and any(x.value in self.epilogues for x in op.inputs)):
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
        obstacle = self._obstacle(op, reads)
        for group in dict.fromkeys(read.group for read in reads) if obstacle else ():
            self.remark(op, group.root, str(obstacle))
        joins = obstacle is None
        reads = reads if joins else []
        for group in dict.fromkeys(read.group for read in reads):
            group.ops.append(op)
        started = Group(op, [op]) if is_stored or not joins else None
        for read in reads + ([Read(started)] if started else []):
            read.part.has_reduction |= op.has(Trait.REDUCES)
            for operand in op.inputs:
                if op.has(Trait.SEQUENTIAL):
                    self.stored.add(operand.value)
                elif not isinstance(op, Insert) or operand == op.input:
                    self.reads[operand.value][_passed_on(read, op, operand)] = None
        if started:
            self.stored.add(destination(op).value)
        return started

    def _obstacle(self, op: Op, reads: list[Read]) -> str | None:
        """Why `op` must be a kernel's root, if it must."""
        # To store an unpack would be to transpose it, and then most often to transpose it back.
        if any(len(read.path) >= LONGEST_PATH + isinstance(op, Unpack) for read in reads):
            return "its index would pass through too many ops"
        if op.has(Trait.VIEW):
            return None
        if op.result.value in self.stored:
            return "its result is needed in memory anyway"
        if op.traits & (Trait.SEQUENTIAL | Trait.DESTINATION) or isinstance(op, Border):
            return "it updates memory in place"
        if len(reads) != 1 and not self._repays_recomputing(op, len(reads)):
            return f"it is read in {len(reads)} ways, and is cheaper to store than to recompute"
        return next(filter(None, (self._obstacle_to(op, read) for read in reads)), None)

    def _repays_recomputing(self, op: Op, times: int) -> bool:
        if not isinstance(op, _CHEAP) or op.result.value in self.epilogues:
            return False
        whole = {x for x in op.inputs if not producer(x, Broadcast)}
        read, written = sum(x.dtype.itemsize for x in whole), op.result.dtype.itemsize
        return 0 < times <= MOST_RECOMPUTATIONS and times * read < read + (times + 1) * written

    def _obstacle_to(self, op: Op, read: Read) -> str | None:
        if len(read.group.ops) >= MOST_OPS:
            return f"the kernel has {MOST_OPS} ops already"
        if op.operation.block != read.group.root.operation.block:
            return "it is in another region"
        if isinstance(op, IntermediateBuffer):
            steps = [x for x in read.path if not isinstance(x, Widen)]
            keeps_rows = len(steps) <= 1 or any(isinstance(x, WinogradOutput | Conv) for x in steps)
            return None if keeps_rows else "its rows are not the kernel's rows"
        if read.repeats and not _only_moves_lines(op, read):
            # Testing for the border is cheaper than a copy, unless each tap is a multiply-add.
            is_border = isinstance(op, Pad) and isinstance(read.path[-1], Window)
            return None if is_border else "each element would be computed many times"
        if picks_scattered_elements(op) and any(x.has(Trait.REDUCES) for x in read.group.ops):
            return "a tile would wait for each element that it picks"
        if op.has(Trait.ROWWISE) and read.path:
            return "its rows are not the kernel's rows"
        if op.result.value in self.epilogues and read.part.has_reduction:
            return "the kernel has a reduction already"
        if op.result.value in self.epilogues and not read.is_in_order:
            return "the kernel would visit the reduction's results out of order"
        return None


def find_groups(function: ir.Operation, remark: Remark = lambda *_: None) -> list[Group]:
    """In the order of their roots."""
    ops, stored = [], set()
    for operation in walk.nested(function):
        if (op := view(operation)) is not None and is_kernel_op(op):
            ops.append(op)
        else:
            stored.update(operation.operands)
    remarks: list[tuple[Op, Op, str]] = []
    first = _Grouping(ops, lambda *x: remarks.append(x), stored={*stored})
    groups = first.run()
    # What was kept for a reduction, and then did not get it, is free to join its users after all.
    alone = [x for x in groups if not any(op.has(Trait.REDUCES) for op in x.ops)]
    if missed := {op.result.value for x in alone for op in x.ops} & first.epilogues:
        return _Grouping(ops, remark, stored=stored).run(missed)
    for each in remarks:
        remark(*each)
    return groups
