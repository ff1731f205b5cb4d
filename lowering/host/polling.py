"""Adds the polls by which a time limit or Ctrl-C stops a kernel's serial loops.

A long loop is strip-mined, so that its body stays as it was:

    for i in range(n): body    =>    for j in range(0, n, k):
                                         for i in range(j, min(j + k, n)): body
                                         poll()

The runtime polls between the iterations of a parallel loop by itself.
"""

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import current_context, functions, walk
from dlcomp.dialects.symbolic import Size, SizeWriter, index_constant, sizes, sources
from dlcomp.lowering.emit import branch, compare, loop, op
from dlcomp.lowering.host import abi

STRIP_WORK = 1 << 20
"""The iterations of innermost loops between two polls."""
_SMALL_WORK = 1 << 12
_UNKNOWN_TRIPS = 256
_LOOPS = ("scf.for", "scf.while", "scf.forall")
_OF_ANY_LENGTH = ("scf.forall", "func.call", "gpu.launch_func")


def add_polls(kernel: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
    polls = _Polls(kernel, runtime, context)
    if not _has_tasks(kernel) and not sizes.at_most(_work(kernel, kernel), _SMALL_WORK):
        with ir.InsertionPoint(walk.terminator(walk.body(kernel))), kernel.location:
            polls.poll(None)
    polls.within(kernel, None, is_covered=False)


def _outermost(owner: ir.Operation) -> Iterator[ir.Operation]:
    """The loops and calls in `owner` that are in no other loop there."""
    for operation in (x for block in walk.blocks(owner) for x in walk.operations(block)):
        if operation.name in _LOOPS + _OF_ANY_LENGTH:
            yield operation
        elif len(operation.regions) > 0:
            yield from _outermost(operation)


def _has_tasks(owner: ir.Operation) -> bool:
    return any(x.name == "scf.forall" or _has_tasks(x) for x in _outermost(owner))


def _trips(operation: ir.Operation) -> Size | None:
    if operation.name != "scf.for" or not isinstance(operation.operands[0].type, ir.IndexType):
        return None
    start, end, step = (current_context().analysis.size(operation.operands[n]) for n in range(3))
    return sizes.ceildiv(end - start, step) if isinstance(step, int) else None


def _is_known_before(size: Size, operation: ir.Operation) -> bool:
    values = [x for x in sources(size) if x is not None]
    owners = (walk.defining(x) or x.owner.owner.operation for x in values)
    return not any(operation in walk.ancestors(owner) for owner in owners)


def _work(owner: ir.Operation, outer: ir.Operation) -> Size:
    """Of one pass through `owner`'s body, up to `STRIP_WORK`, in terms known before `outer`."""
    total: Size = 1
    for inner in _outermost(owner):
        if inner.name in _OF_ANY_LENGTH:
            return STRIP_WORK
        if (trips := _trips(inner)) is None:
            trips = _UNKNOWN_TRIPS
        elif not _is_known_before(trips, outer):
            most = sizes.bounds(trips)[1]
            trips = most if most < STRIP_WORK else _UNKNOWN_TRIPS
        total += sizes.minimum(sizes.maximum(trips, 0), STRIP_WORK) * _work(inner, outer)
    return sizes.minimum(total, STRIP_WORK)


def _may_take_long(counted: ir.Operation, trips: Size, work: Size) -> bool:
    """Of a script's inner loop. Most are short and begin often, so strips would slow them down."""
    if sizes.bounds(work)[1] >= STRIP_WORK and any(any(_outermost(x)) for x in _outermost(counted)):
        return True
    around = next(x for x in walk.ancestors(counted.parent) if x.name in _LOOPS)
    is_past_any_axis = sizes.bounds(trips)[1] > 2 * sizes.LARGEST_SIZE
    return is_past_any_axis and (around.name == "scf.forall" or _is_known_before(trips, around))


class _Polls:
    def __init__(self, kernel: ir.Operation, runtime: abi.Runtime, context: ir.Value) -> None:
        self.kernel, self.runtime, self.context = kernel, runtime, context
        self.is_script = functions.is_script(kernel)

    def poll(self, task: ir.Operation | None) -> list[ir.Value]:
        if task is None:
            self.runtime.call("poll", self.context)
        else:
            self.runtime.call("poll_task")
        return []

    def within(self, owner: ir.Operation, task: ir.Operation | None, is_covered: bool) -> None:
        """`is_covered`: a poll follows `owner`'s body, which is short unless some size is large."""
        for inner in list(_outermost(owner)):
            if inner.name == "scf.forall" and self.is_script:
                self.within(inner, inner, is_covered=True)
            elif inner.name == "scf.while" and self.is_script:
                work = _work(inner, inner)
                self.within(inner, task, is_covered=True)
                self._count_turns(inner, task, work)
            elif inner.name == "scf.for":
                self._for(inner, task, is_covered)

    def _for(self, counted: ir.Operation, task: ir.Operation | None, is_covered: bool) -> None:
        if (trips := _trips(counted)) is None or _has_tasks(counted):
            self.within(counted, task, is_covered=True)
            return
        work = _work(counted, counted)
        is_long = sizes.at_most(STRIP_WORK + 1, trips * work)
        needs_own = not is_covered or (self.is_script and _may_take_long(counted, trips, work))
        if self.is_script or work == STRIP_WORK:
            self.within(counted, task, is_covered=True)
        if is_long or (needs_own and not sizes.at_most(trips * work, STRIP_WORK)):
            self._strip_mine(counted, task, STRIP_WORK // work)

    def _strip_mine(self, counted: ir.Operation, task: ir.Operation | None, trips: Size) -> None:
        start, end, step, *initial = counted.operands
        writer, results = SizeWriter(), list(counted.results)
        uses = [[(use.owner.operation, use.operand_number) for use in x.uses] for x in results]

        def strip(first: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
            last = op("arith.addi", first, op("arith.minsi", length, op("arith.subi", end, first)))
            ir.InsertionPoint.current.block.append(counted)
            for number, value in enumerate([first, last, step, *carried]):
                counted.operands[number] = value
            branch(writer, compare("slt", last, end), [], lambda: self.poll(task))
            return results

        with ir.InsertionPoint(counted), counted.location:
            whole = op("arith.maxsi", op("arith.subi", end, start), 1)
            length = op("arith.minsi", op("arith.muli", writer.write(trips), step), whole)
            finals = loop(writer, [start, end, length], initial, strip)
        current_context().analysis.forget(results)
        for final, places in zip(finals, uses, strict=True):
            for user, number in places:
                user.operands[number] = final

    def _count_turns(self, endless: ir.Operation, task: ir.Operation | None, work: Size) -> None:
        writer = SizeWriter()
        with (
            ir.InsertionPoint.at_block_begin(walk.body(self.kernel if task is None else task)),
            endless.location,
        ):
            counter = memref.alloca(ir.MemRefType.get([], ir.IndexType.get()), [], [])
            memref.store(index_constant(0), counter, [])

        def poll() -> list[ir.Value]:
            memref.store(index_constant(0), counter, [])
            return self.poll(task)

        with ir.InsertionPoint(endless), endless.location:
            each = writer.write(work)
        with ir.InsertionPoint(walk.terminator(walk.blocks(endless)[1])), endless.location:
            memref.store(count := op("arith.addi", memref.load(counter, []), each), counter, [])
            branch(writer, compare("sge", count, STRIP_WORK), [], poll)
