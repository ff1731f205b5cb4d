"""Puts plain loops on a GPU: those of scripts, and of the kernels that go through rows in order.

A loop that is bound to an axis strides over it, so it is right for any size of the grid. What lies
between the loops of blocks and those of threads is computed by every thread, and stored by one.
"""

import math
from collections.abc import Sequence
from functools import reduce

from mlir import ir

from dlcomp.dialects.attributes import MODE, SCRATCH
from dlcomp.dialects.core import OpDict, OpSet, current_context, functions, walk
from dlcomp.dialects.core.locations import LocatedError, located
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.symbolic import SizeWriter, emit, sizes
from dlcomp.lowering.emit import ALLOCATIONS, branch, compare, element_bytes, op
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.grid import AXES, LAUNCH, MOST_THREADS
from dlcomp.lowering.script.buffers import move_to_scratch
from dlcomp.lowering.script.expand import record_reports
from dlcomp.lowering.script.variables import promote_variables, stack_buffer
from dlcomp.passes.infra.effects import erase, is_pure
from dlcomp.passes.infra.pipeline import Step, run_pipeline
from dlcomp.passes.infra.registry import register_pass

THREADS = 256
"""For a loop of unknown length."""
LOCAL_BYTES = 16 * 1024
_BLOCKS = 64
"""For a loop whose length the host cannot know."""
_MOST_BLOCKS, _MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64)


@register_pass("map-to-grid")
def map_to_grid(root: ir.Operation) -> None:
    """Makes launches of the loops that have none yet, by the axes that they are bound to."""
    grid.load_dialects()
    for function in functions.kernels(root):
        if walk.nested(function, LAUNCH):
            continue
        with located(function.location):
            if functions.is_script(function):
                promote_variables(function)
                record_reports(function)
            else:  # Its loops still carry the buffer that they fill.
                run_pipeline(function, [Step("canonicalize"), Step("fold-memref-alias-ops")])
            _from_the_host(walk.body(function))
            on_host = [x for x in walk.nested(function, *ALLOCATIONS) if not _is_launched(x)]
            if on_host := [x for x in on_host if SCRATCH not in x.attributes]:
                move_to_scratch(function, OpDict([(function, on_host)]))
        current_context().analysis.clear()


def _is_launched(operation: ir.Operation) -> bool:
    return any(x.name == LAUNCH for x in walk.ancestors(operation))


def _mode(operation: ir.Operation) -> str:
    """Empty unless it is a loop whose iterations may run at once."""
    is_free = operation.name == "scf.for" and len(operation.results) == 0
    mode = (is_free and scripts.text_of(operation, MODE)) or ""
    return mode if mode == "parallel" or mode.startswith(("block", "thread")) else ""


def _is_for_blocks(operation: ir.Operation) -> bool:
    return _mode(operation).startswith(("block", "parallel"))


def _from_the_host(block: ir.Block) -> None:
    """A loop around loops of blocks stays on the host, and so do single loads and stores."""
    for operation in walk.operations(block):
        if not _is_for_blocks(operation) and any(map(_is_for_blocks, walk.nested(operation))):
            for inner in walk.blocks(operation):
                _from_the_host(inner)
        elif len(operation.regions) > 0:
            _Launch(_with_results_in_memory(operation)).make()


def _with_results_in_memory(operation: ir.Operation) -> ir.Operation:
    """An op that holds it and gives nothing. The host reads what it gave from memory."""
    if len(operation.results) == 0:
        return operation
    with ir.InsertionPoint(operation), operation.location:
        cells = [stack_buffer(ir.MemRefType.get([], x.type)) for x in operation.results]
        holder = ir.Operation.create("scf.execute_region", regions=1)
        for cell, result in zip(cells, operation.results):
            result.replace_all_uses_with(emit("memref.load", cell, to=result.type))
        (block := holder.regions[0].blocks.append()).append(operation)
        with ir.InsertionPoint(block):
            for cell, result in zip(cells, operation.results):
                ir.Operation.create("memref.store", operands=[result, cell])
            ir.Operation.create("scf.yield")
    return holder


def _nest(first: ir.Operation, kind: str) -> dict[str, ir.Operation]:
    """By axis: it, and the loops of its kind that are all there is in the one before."""
    found, loop = dict[str, ir.Operation](), first
    while (mode := _mode(loop)) == "parallel" or mode.startswith(kind):
        free = [x for x in AXES if x not in found]
        if (axis := mode[-1] if mode != "parallel" else "".join(free[:1])) not in free:
            break
        found[axis] = loop
        inside = [x for x in walk.operations(walk.body(loop))[:-1] if not _is_harmless(x)]
        if len(inside) != 1:
            break
        loop = inside[0]
    return found


def _is_harmless(operation: ir.Operation) -> bool:
    return is_pure(operation) or operation.name == "memref.reinterpret_cast"


def _writes(operation: ir.Operation) -> bool:
    return any(y for x in (operation, *walk.nested(operation)) for _, y in grid.accessed(x))


class _Launch:
    def __init__(self, root: ir.Operation) -> None:
        self.root, self.phases, self.alone = (
            root,
            list[dict[str, ir.Operation]](),
            list[ir.Operation](),
        )
        is_bound = any(_mode(x).startswith(("block", "thread")) for x in walk.nested(root))
        self.is_flat = _mode(root) == "parallel" and not is_bound
        """Whether each iteration of the root gets a thread."""
        self.blocks = {"x": root} if self.is_flat else _nest(root, "block")
        if not self.blocks:
            self._divide([root])
        elif not self.is_flat:
            self._divide(walk.operations(walk.body([*self.blocks.values()][-1])))

    def _divide(self, operations: Sequence[ir.Operation]) -> None:
        """Into the nests that threads share, and what one thread does for all."""
        for operation in operations:
            if nest := _nest(operation, "thread"):
                self.phases.append(nest)
            elif len(operation.results) or any(_nest(x, "thread") for x in walk.nested(operation)):
                for block in walk.blocks(operation):
                    self._divide(walk.operations(block))
            elif _writes(operation):
                self.alone.append(operation)

    def make(self) -> None:
        threads, writer = [THREADS, 1, 1] if self.is_flat else self._threads(), SizeWriter()
        with ir.InsertionPoint(self.root), self.root.location:
            counts = [self._blocks_along(x, writer) for x in AXES]
            with grid.launch(writer, counts, threads) as body:
                pass
            self.root.move_before(walk.terminator(body))
            self._place_buffers(body)
            for axis, loop in self.blocks.items():
                self._stride(loop, axis, threads[0] if self.is_flat else 0)
            for nest in self.phases:
                idle = [x for x, count in zip(AXES, threads) if count > 1 and x not in nest]
                for axis, loop in nest.items():
                    self._stride(loop, axis, threads[AXES.index(axis)])
                _on_first_thread(next(iter(nest.values())), idle)
            for operation in self.alone:
                _on_first_thread(operation, [x for x, count in zip(AXES, threads) if count > 1])

    def _threads(self) -> list[int]:
        def length(loop: ir.Operation) -> int:
            start, stop, _ = map(current_context().analysis.size, loop.operands)
            most = sizes.bounds(stop - start)[1]
            return most if most <= MOST_THREADS else THREADS

        longest = (max((length(x[y]) for x in self.phases if y in x), default=1) for y in AXES)
        counts = [max(1, min(pair)) for pair in zip(longest, _MOST_THREADS)]
        while math.prod(counts) > MOST_THREADS:
            counts[counts.index(max(counts))] //= 2
        return counts

    def _blocks_along(self, axis: str, writer: SizeWriter) -> ir.Value:
        if (loop := self.blocks.get(axis)) is None:
            return writer.write(1)
        bounds = [_on_host(x, self.root) for x in loop.operands]
        if (start := bounds[0]) is None or (stop := bounds[1]) is None:
            return writer.write(_BLOCKS)
        count = op("arith.maxsi", op("arith.subi", stop, start), 0)
        count = (
            op("arith.divui", op("arith.addi", count, THREADS - 1), THREADS)
            if self.is_flat
            else count
        )
        return op("arith.minsi", count, _MOST_BLOCKS[AXES.index(axis)])

    def _stride(self, loop: ir.Operation, axis: str, threads: int) -> None:
        with ir.InsertionPoint(loop):
            own, count = grid.position("block_id", axis), grid.position("grid_dim", axis)
            if self.is_flat:
                own = op("arith.addi", op("arith.muli", own, threads), grid.position("thread_id"))
                count = op("arith.muli", count, threads)
            elif threads:
                own, count = grid.position("thread_id", axis), SizeWriter().write(threads)
            start, _, step = loop.operands
            loop.operands[0] = op("arith.addi", start, op("arith.muli", own, step))
            loop.operands[2] = op("arith.muli", count, step)
        del loop.attributes[MODE]

    def _place_buffers(self, body: ir.Block) -> None:
        """One that a thread declares is its own, and any other is its block's."""
        own = OpSet([*self.alone, *(loop for nest in self.phases for loop in nest.values())])
        own |= OpSet([self.root] if self.is_flat else [])
        for allocation in walk.nested(self.root, *ALLOCATIONS):
            to, is_local = allocation.result.type, not own.isdisjoint(walk.ancestors(allocation))
            if not to.has_static_shape:
                cause = "on a GPU, a buffer inside a loop must have a constant size"
                raise LocatedError(allocation.location, cause, "allocate it before the loops")
            if is_local and math.prod(to.shape) * element_bytes(to) > LOCAL_BYTES:
                cause = f"a thread's buffer may have at most {LOCAL_BYTES} bytes"
                raise LocatedError(allocation.location, cause, "allocate it before the loops")
            with ir.InsertionPoint.at_block_begin(body), allocation.location:
                placed = (
                    stack_buffer(to) if is_local else grid.shared_memory(to.element_type, to.shape)
                )
            allocation.result.replace_all_uses_with(placed)
            _spread_space(placed)
            erase(allocation)


def _spread_space(buffer: ir.Value) -> None:
    """To its views."""
    for user in walk.users(buffer):
        for view in (x for x in user.results if isinstance(x.type, ir.MemRefType)):
            to = view.type
            view.set_type(
                ir.MemRefType.get(to.shape, to.element_type, to.layout, buffer.type.memory_space)
            )
            _spread_space(view)


def _on_host(value: ir.Value, root: ir.Operation) -> ir.Value | None:
    """Computed here, before `root`. None if it depends on what happens in there."""
    owner = value.owner.owner if isinstance(value.owner, ir.Block) else value.owner
    if root not in walk.ancestors(owner.operation):
        return value
    if (source := walk.defining(value)) is None or not is_pure(source):
        return None
    operands = [_on_host(x, root) for x in source.operands]
    if any(x is None for x in operands):
        return None
    attributes = dict(source.attributes.items())
    return ir.Operation.create(source.name, [value.type], operands, attributes).result


def _on_first_thread(operation: ir.Operation, axes: Sequence[str]) -> None:
    if not axes:
        return

    def holding() -> list[ir.Value]:
        ir.InsertionPoint.current.block.append(operation)
        return []

    with ir.InsertionPoint.after(operation):
        number = reduce(
            lambda a, b: op("arith.ori", a, b), (grid.position("thread_id", x) for x in axes)
        )
        is_first = compare("eq", number, 0)
    with ir.InsertionPoint.after(is_first.owner.operation):
        branch(SizeWriter(), is_first, [], holding)
