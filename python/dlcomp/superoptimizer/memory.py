"""Removes the loads and stores that are proved to be needless, whichever buffers overlap."""

from collections.abc import Iterator, Sequence

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, OpDict, OpSet, walk
from dlcomp.lowering.emit import ALLOCATIONS
from dlcomp.passes.infra.effects import erase, is_pure
from dlcomp.superoptimizer import clock
from dlcomp.superoptimizer.ir.prover import prove
from dlcomp.superoptimizer.ir.reading import Reader, refusal, width_of
from dlcomp.superoptimizer.ir.snippets import ADDRESS, Instruction

LOAD, STORE = "memref.load", "memref.store"
_NEAREST = 4
"""How many earlier accesses of its buffer a load is compared with."""
_PROOF_SECONDS = 1.0
_SHARED = 0


def is_access(operation: ir.Operation) -> bool:
    """Of whole bytes of integers, in a buffer that is laid out row by row."""
    if operation.name not in (LOAD, STORE):
        return False
    to = _buffer(operation).type
    is_integer = not isinstance(to.element_type, ir.VectorType) and width_of(to.element_type)
    return is_integer not in (None, False, 1) and to == ir.MemRefType.get(to.shape, to.element_type)


def simplify_memory(block: ir.Block, deadline: float) -> int:
    """Gives how many accesses it has removed."""
    removed = 0
    for find in (_forwarded_loads, _needless_stores):
        for run in list(_runs(block)):
            for operation in list(find(run, deadline)):
                buffer = _buffer(operation)
                erase(operation)
                if _is_private(buffer) and not walk.is_used(buffer):
                    erase(buffer.owner.operation)
                removed += 1
    return removed


def _runs(block: ir.Block) -> Iterator[list[ir.Operation]]:
    """What is modelled, between the ops that may touch memory in some other way."""
    run: list[ir.Operation] = []
    for operation in walk.operations(block):
        if is_access(operation) or refusal(operation) is None:
            run.append(operation)
        elif not (is_pure(operation) or operation.name in ALLOCATIONS):
            yield from [run] * any(map(is_access, run))
            run = []


def _forwarded_loads(run: Sequence[ir.Operation], deadline: float) -> Iterator[ir.Operation]:
    """Their users are given an earlier value that is equal."""
    reader, earlier = _MemoryReader(), list[ir.Operation]()
    for operation in run:
        reader.read(operation)
        if not is_access(operation):
            continue
        alike = [x for x in earlier if _buffer(x) == _buffer(operation)][-_NEAREST:]
        for other in reversed(alike) if operation.name == LOAD else ():
            known = other.result if other.name == LOAD else other.operands[0]
            old, new = (reader.builder.finish([reader.value(x)]) for x in (operation.result, known))
            if clock.now() < deadline and prove(old, new, _PROOF_SECONDS).holds:
                operation.result.replace_all_uses_with(known)
                yield operation
                break
        else:
            earlier.append(operation)


def _needless_stores(run: Sequence[ir.Operation], deadline: float) -> Iterator[ir.Operation]:
    """Without each, all loads give the same, and memory ends up the same."""
    kept = list(run)
    for store in (x for x in run if x.name == STORE):
        if clock.now() > deadline:
            return
        reader = _MemoryReader()
        for operation in kept:
            reader.read(operation)
        loads = [reader.value(x.result) for x in kept if x.name == LOAD]
        private = [n for buffer, n in reader.memories.items() if _ends_with(buffer, run)]
        old, new = (reader.builder.finish(loads, x, private) for x in (None, reader.stores[store]))
        if prove(old, new, _PROOF_SECONDS).holds:
            kept.remove(store)
            yield store


class _MemoryReader(Reader):
    """Buffers are unknown addresses in one memory, but a private one is a memory of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.memories: dict[ir.Value, int] = {}
        self.stores = OpDict[int]()
        self._sizes: dict[tuple[ir.Value, int], int] = {}

    def read(self, operation: ir.Operation) -> None:
        if not is_access(operation):
            super().read(operation)
            return
        buffer, builder = _buffer(operation), self.builder
        memory = (
            self.memories.setdefault(buffer, len(self.memories) + 1)
            if _is_private(buffer)
            else _SHARED
        )
        width = width_of(buffer.type.element_type) or ADDRESS
        indices = list(operation.operands)[1 if operation.name == LOAD else 2 :]
        address = self._address(buffer, indices, width // 8)
        if operation.name == LOAD:
            self.values[operation.result] = builder.add(
                Instruction("load", width, (address,), memory)
            )
        else:
            operands = self.value(operation.operands[0]), address
            self.stores[operation] = builder.add(Instruction("store", width, operands, memory))

    def _address(self, buffer: ir.Value, indices: list[ir.Value], size: int) -> int:
        builder = self.builder
        offset = builder.constant(0, ADDRESS)
        for axis, (index, length) in enumerate(zip(indices, buffer.type.shape, strict=True)):
            if length != DYNAMIC:
                offset = builder.op("muli", offset, builder.constant(length, ADDRESS))
            elif axis > 0:
                if (buffer, axis) not in self._sizes:
                    self._sizes[buffer, axis] = builder.input(ADDRESS)
                offset = builder.op("muli", offset, self._sizes[buffer, axis])
            offset = builder.op("addi", offset, self.value(index))
        in_bytes = builder.op("muli", offset, builder.constant(size, ADDRESS))
        return in_bytes if _is_private(buffer) else builder.op("addi", self.value(buffer), in_bytes)


def _buffer(access: ir.Operation) -> ir.Value:
    return access.operands[0 if access.name == LOAD else 1]


def _is_private(buffer: ir.Value) -> bool:
    """Whether no other name can have been given to it."""
    source = walk.defining(buffer)
    is_allocated = source is not None and source.name in ALLOCATIONS
    return is_allocated and all(is_access(x) and _buffer(x) == buffer for x in walk.users(buffer))


def _ends_with(buffer: ir.Value, run: Sequence[ir.Operation]) -> bool:
    """One from outside a loop would be read again by the next iteration."""
    return buffer.owner.operation.block == run[0].block and OpSet(walk.users(buffer)) <= OpSet(run)
