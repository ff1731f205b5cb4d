"""Builds the ops of the `gpu` dialect: launches, their threads, and their shared memory."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from mlir import ir

from dlcomp.dialects.attributes import ONE_STEP
from dlcomp.dialects.core import current_context, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import SizeWriter, emit
from dlcomp.lowering.emit import constant, integer_type, op
from dlcomp.lowering.memory import views
from dlcomp.runtime.program import DEVICE_ALIGNMENT

WARP, WARPGROUP, MOST_THREADS = 32, 128, 1024
REGISTERS = 255
"""Of a thread."""
AXES = "xyz"
LAUNCH, BARRIER = "gpu.launch", "gpu.barrier"
RESIDENT = "nvvm.minctasm"
_WORKGROUP = "#gpu.address_space<workgroup>"


def load_dialects() -> None:
    """A CPU's compile does not wait for them."""
    for name in ("gpu", "nvgpu", "nvvm"):
        current_context().get_dialect_descriptor(name)


def nvidia(dialect: str) -> ModuleType:
    """The builders of "nvvm" or "nvgpu". Nor does a CPU's compile wait for these."""
    return importlib.import_module(f"mlir.dialects.{dialect}")


@contextmanager
def launch(
    writer: SizeWriter, blocks: Sequence[ir.Value], threads: Sequence[int]
) -> Iterator[ir.Block]:
    """Both are given for the leading axes."""
    extents = [*blocks, *writer.write_all([1, 1, 1])][:3] + writer.write_all([*threads, 1, 1][:3])
    segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([0, *[1] * 6, 0, 0, 0, 0])}
    operation = ir.Operation.create(LAUNCH, [], extents, segments, regions=1)
    block = operation.regions[0].blocks.append(*[ir.IndexType.get()] * 12)
    with writer.inside(block):
        yield block
        ir.Operation.create("gpu.terminator")


def position(name: str, axis: str = "x") -> ir.Value:
    """`name` is "thread_id", "block_id", "block_dim" or "grid_dim"."""
    return emit(
        f"gpu.{name}", to=ir.IndexType.get(), dimension=ir.Attribute.parse(f"#gpu<dim {axis}>")
    )


def axis_of(operation: ir.Operation) -> int:
    return AXES.index(str(operation.attributes["dimension"]).removesuffix(">")[-1])


def shared_memory(
    element: ir.Type, shape: Sequence[int], alignment: int = DEVICE_ALIGNMENT
) -> ir.Value:
    """There is one for each block, wherever in a launch it is made."""
    to = ir.MemRefType.get(shape, element, None, ir.Attribute.parse(_WORKGROUP))
    buffer = views.allocate(to, [])
    buffer.owner.attributes["alignment"] = integer(alignment)
    return buffer


def barrier() -> None:
    ir.Operation.create(BARRIER)


def group_copies() -> None:
    """Those that this thread has started since it last did so."""
    nvidia("nvgpu").device_async_create_group([])


def await_copies(pending: int) -> None:
    """Until no more than so many of this thread's latest groups of copies are under way."""
    nvidia("nvvm").cp_async_wait_group(pending)


def is_shared(buffer: ir.Value) -> bool:
    return isinstance(buffer.type, ir.MemRefType) and str(buffer.type.memory_space) == _WORKGROUP


@contextmanager
def one_step(writer: SizeWriter) -> Iterator[None]:
    """Promises that it has all the barriers inside that it needs."""
    region = ir.Operation.create("scf.execute_region", regions=1)
    region.attributes[ONE_STEP] = ir.UnitAttr.get()
    with writer.inside(region.regions[0].blocks.append()):
        yield
        ir.Operation.create("scf.yield")


def from_other_lane(value: ir.Value, distance: int) -> ir.Value:
    """From the lane of the warp whose number is this one's xor `distance`."""
    word, bits = integer_type(32), integer_type(value.type.width)
    whole = value if value.type == bits else emit("arith.bitcast", value, to=bits)
    if value.type.width == 64:
        shift = constant(32, bits)
        halves = (
            emit("arith.trunci", x, to=word) for x in (whole, op("arith.shrui", whole, shift))
        )
        low, high = (emit("arith.extui", from_other_lane(x, distance), to=bits) for x in halves)
        whole = op("arith.ori", low, op("arith.shli", high, shift))
    elif value.type.width < 32:
        wide = from_other_lane(emit("arith.extui", whole, to=word), distance)
        whole = emit("arith.trunci", wide, to=bits)
    else:
        whole = _shuffle("xor", whole, distance)
    return whole if value.type == bits else emit("arith.bitcast", whole, to=value.type)


def across_lanes(combiner: str, value: ir.Value, distances: Iterable[int]) -> ir.Value:
    """Combines the lanes that are those distances apart. Each gets the same bits."""
    for distance in distances:
        value = emit(combiner, value, from_other_lane(value, distance))
    return value


def from_first_lane(index: ir.Value) -> ir.Value:
    narrow = emit("arith.index_cast", index, to=integer_type(32))
    return emit("arith.index_castui", _shuffle("idx", narrow, 0), to=index.type)


def _shuffle(mode: str, word: ir.Value, lane: int) -> ir.Value:
    operands = [word, constant(lane, word.type), constant(WARP, word.type)]
    kind = {"mode": ir.Attribute.parse(f"#gpu<shuffle_mode {mode}>")}
    return ir.Operation.create("gpu.shuffle", [word.type, integer_type(1)], operands, kind).results[
        0
    ]


def accessed(operation: ir.Operation) -> list[tuple[ir.Value, bool]]:
    """The buffers that the op itself touches, and whether it writes each."""
    match operation.name:
        case "memref.load" | "vector.load" | "nvgpu.ldmatrix":
            return [(operation.operands[0], False)]
        case "memref.store" | "vector.store":
            return [(operation.operands[1], True)]
        case "memref.copy":
            return [(operation.operands[0], False), (operation.operands[1], True)]
        case "nvgpu.device_async_copy":
            return [(operation.operands[2], False), (operation.operands[0], True)]
    return []


def root_of(buffer: ir.Value) -> ir.Value:
    """What it is a view of."""
    while (source := walk.defining(buffer)) is not None and source.name in _VIEWS:
        buffer = source.operands[0]
    return buffer


_VIEWS = {*views.VIEW_OPS, "memref.reinterpret_cast"}
