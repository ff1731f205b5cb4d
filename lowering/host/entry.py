"""Makes each entry one native call, as `dlcomp_main(context, inputs)`, with no globals."""

import math
import re
from collections.abc import Sequence
from itertools import chain

from mlir import ir

from dlcomp.dialects.attributes import WORKSPACE
from dlcomp.dialects.core import (
    DYNAMIC,
    OpDict,
    current_context,
    fill_dynamic,
    functions,
    locations,
    walk,
)
from dlcomp.dialects.core.containers import positions
from dlcomp.dialects.core.declare import view
from dlcomp.dialects.dlgraph.host import MOST_REPORTED_VALUES, Check, Draw
from dlcomp.dialects.dltensor.memory import Measure
from dlcomp.dialects.io.weights import KEY_PATTERN
from dlcomp.dialects.symbolic import SizeWriter, emit, opaque
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import (
    branch,
    compare,
    convert,
    element_bytes,
    integer_type,
    move_operations,
    select,
)
from dlcomp.lowering.host import abi
from dlcomp.lowering.host.instrumentation import NOTE
from dlcomp.lowering.host.manifest import Manifest, read_ports
from dlcomp.lowering.host.offloading import describe_buffers
from dlcomp.lowering.host.ownership import count_references, give_back_donated
from dlcomp.lowering.host.polling import add_polls
from dlcomp.lowering.host.tasks import outline_tasks
from dlcomp.lowering.memory import views
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import WEIGHT_ALIGNMENT, FaultSite, entry_symbol
from dlcomp.target.cpu import Target, find_target


@register_pass("convert-to-runtime")
def convert_to_runtime(module: ir.Operation, *, target: str = "host") -> None:
    """Hands memory, weights, checks and parallel loops over to the C runtime."""
    # A unit of kernels has no entry.
    is_model = functions.hosts(module) or not functions.kernels(module)
    entries = _entries(module, find_target(target)) if is_model else []
    runtime = abi.Runtime(module)
    for kernel in functions.kernels(module):
        offloaded, context = describe_buffers(kernel), _take_pointers(kernel)
        if offloaded:
            with ir.InsertionPoint(walk.terminator(walk.body(kernel))), kernel.location:
                runtime.call("offload", context, *offloaded)
        add_polls(kernel, runtime, context)
        outline_tasks(kernel, runtime, context)
    if entries:
        ports = {
            functions.name_of(x): [read_ports(x, "arg"), read_ports(x, "res")] for x in entries
        }
        inputs, outputs = ports.pop(functions.name_of(entries[0]))
        manifest = Manifest(inputs, outputs, entries=ports)
        converter = _Entries(manifest, runtime, find_target(target).device is not None)
        for number, entry in enumerate(entries):
            with entry.location:
                converter.convert(entry, entry_symbol(number))
            erase(entry)
        manifest.attach(module)
    for member in walk.operations(walk.body(module)):
        if member.name == "memref.global":
            erase(member)
    for function in functions.definitions(module):
        if functions.name_of(function) not in map(entry_symbol, range(len(entries))):
            function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")


def _entries(module: ir.Operation, target: Target) -> list[ir.Operation]:
    """The main one comes first."""
    main = functions.entry(module)
    others = [x for x in functions.hosts(module) if x != main]
    calls = (x for host in (main, *others) for x in walk.nested(host, "func.call") if others)
    if {*map(functions.callee_of, calls)} & {*map(functions.name_of, (main, *others))}:
        raise DlcompError("each entry of a model must be one function; inline the others into it")
    if target.device and (others or any(port.is_state for port in read_ports(main, "arg"))):
        raise DlcompError(f"state and further entries are for a CPU, and not for {target.device}")
    return [main, *others]


def _take_pointers(kernel: ir.Operation) -> ir.Value:
    """Changes the kernel's arguments to what calls pass. Gives the last, which is the context."""
    block = walk.body(kernel)
    with ir.InsertionPoint.at_block_begin(block), kernel.location:
        for old in list(block.arguments):
            passed = [block.add_argument(to, kernel.location) for to in abi.passed_types(old.type)]
            if abi.is_contiguous(old.type):
                _bypass_descriptor(old, *passed)
            if walk.is_used(old):
                old.replace_all_uses_with(abi.put_together(old.type, iter(passed)))
            current_context().analysis.forget([old])
            block.erase_argument(0)
    context = block.add_argument(abi.pointer_type(), kernel.location)
    functions.set_type(kernel, [argument.type for argument in block.arguments], [])
    if "arg_attrs" in kernel.attributes:
        del kernel.attributes["arg_attrs"]
    return context


def _bypass_descriptor(buffer: ir.Value, data: ir.Value, *dynamic: ir.Value) -> None:
    """Generated loops want only its sizes, and its elements as one row."""
    shape, index = fill_dynamic(buffer.type.shape, dynamic), ir.IndexType.get()
    for user in walk.users(buffer):
        if user.name == "memref.dim":
            axis = current_context().analysis.size(user.operands[1])
            if not isinstance(axis, int) or isinstance(shape[axis], int):
                continue
            new = convert("arith.index_cast", shape[axis], index)
        elif user.name == "memref.reinterpret_cast" and abi.is_contiguous(to := user.result.type):
            if len(user.operands) != 1 + to.shape.count(DYNAMIC):
                continue
            with ir.InsertionPoint(user):
                new = abi.buffer_at(data, to, list(user.operands)[1:])
        else:
            continue
        user.result.replace_all_uses_with(new)
        erase(user)


class _Entries:
    """They share one table of weights, and one of sites."""

    def __init__(self, manifest: Manifest, runtime: abi.Runtime, is_on_device: bool) -> None:
        self.manifest, self.runtime, self.is_on_device = manifest, runtime, is_on_device
        self.weight_bytes = 0

    def convert(self, model: ir.Operation, symbol: str) -> None:
        runtime = self.runtime
        with ir.InsertionPoint(model):
            function = functions.create(symbol, [abi.pointer_type()] * 2)
        block = walk.body(function)
        self.context, inputs = block.arguments
        operations = walk.nested(model)
        self.outputs = _allocated_outputs(model)
        give_back_donated(model, runtime, self.context)
        count_references(model, runtime, self.context)
        ranks = [
            x.type.rank for x in walk.values_within(model) if isinstance(x.type, ir.MemRefType)
        ]
        self.words = abi.stack_slot(function, integer_type(64), max([MOST_REPORTED_VALUES, *ranks]))
        with ir.InsertionPoint(block):
            self.weights = self._call("weights", to=abi.pointer_type()).result
        # Each where it is first used: LLVM takes quadratic time over a long row of loads.
        order = positions(walk.nested(model))
        for number, argument in enumerate(walk.body(model).arguments):
            if users := walk.users(argument):
                first = walk.ancestor_in(walk.body(model), min(users, key=order.__getitem__))
                with ir.InsertionPoint(first):
                    loaded = _input(inputs, number, ir.MemRefType(argument.type))
                argument.replace_all_uses_with(loaded)
        move_operations(walk.body(model), block)
        self.bare_weights: dict[ir.Value, list[ir.Value]] = {}
        """Those that only kernels read, and so need no descriptor."""
        for operation in operations:
            with locations.located(operation.location), ir.InsertionPoint(operation):
                results = self._convert(operation)
            if results is not None:
                for old, new in zip(operation.results, results, strict=True):
                    old.replace_all_uses_with(new)
                erase(operation)
        for weight in self.bare_weights:
            erase(weight.owner.operation)

    def _call(
        self, name: str, *operands: int | ir.Value, to: ir.Type | None = None
    ) -> ir.Operation:
        return self.runtime.call(name, self.context, *operands, to=to)

    def _convert(self, operation: ir.Operation) -> list[ir.Value] | None:
        match operation.name:
            case views.AS_BYTES:
                return [abi.as_bytes(operation.operands[0], ir.MemRefType(operation.result.type))]
            case Measure.name:
                return [self._measure(operation)]
            case "memref.get_global":
                data = self._weight(operation)
                if not all(map(functions.is_kernel_call, walk.users(operation.result))):
                    return [abi.buffer_at(data, ir.MemRefType(operation.result.type))]
                self.bare_weights[operation.result] = [data]
                return None
            case "memref.alloc":
                return [self._allocate(operation)]
            case "memref.copy" if not self.is_on_device:
                if not all(abi.is_contiguous(x.type) for x in operation.operands):
                    return None
                source, to = operation.operands
                self._call("copy", abi.data_of(to), abi.data_of(source), abi.bytes_of(source))
            case Check.name:
                self._check(operation)
            case Draw.name:
                repeatable = ir.IntegerAttr(operation.attributes["repeatable"]).value
                drawn = self._call("draw", repeatable, to=integer_type(64)).result
                return [convert("arith.index_cast", drawn, ir.IndexType.get())]
            case "func.call" if functions.is_kernel_call(operation):
                parts = (self.bare_weights.get(x) or abi.take_apart(x) for x in operation.operands)
                functions.call(functions.callee_of(operation), [*chain(*parts), self.context])
            case "func.call" if functions.callee_of(operation) == NOTE:
                self._call("note", *operation.operands)
            case "func.return":
                for number, buffer in enumerate(operation.operands):
                    pointers = abi.block_of(buffer), abi.data_of(buffer)
                    shape = self._array(abi.sizes_of(buffer))
                    self._call("output", number, *pointers, element_bytes(buffer.type), *shape)
                ir.Operation.create("func.return")
            case "scf.for" | "scf.while":
                with ir.InsertionPoint.at_block_begin(walk.body(operation)):
                    self._call("poll")
                return None
            case _:
                return None
        return []

    def _array(self, values: Sequence[int | ir.Value]) -> tuple[int, ir.Value]:
        """A count and a pointer, valid until the next call."""
        for number, value in enumerate(values):
            abi.store(abi.word(value), abi.offset(self.words, number * abi.WORD))
        return len(values), self.words

    def _site(self, operation: ir.Operation, message: str) -> int:
        self.manifest.sites.append(FaultSite(locations.describe(operation.location), message))
        return len(self.manifest.sites) - 1

    def _weight(self, operation: ir.Operation) -> ir.Value:
        """Weights lie in the order of their first use, so prefetching runs on into the next."""
        to = ir.MemRefType(operation.result.type)
        if (key := re.search(KEY_PATTERN, str(operation.attributes["name"]))) is None:
            raise DlcompError("a model may have no globals but its weights")
        if key[0] not in self.manifest.weights:
            self.manifest.weights[key[0]] = self.weight_bytes
            size = math.prod(to.shape) * element_bytes(to)
            self.weight_bytes += -(-size // WEIGHT_ALIGNMENT) * WEIGHT_ALIGNMENT
        return abi.offset(self.weights, self.manifest.weights[key[0]])

    def _allocate(self, operation: ir.Operation) -> ir.Value:
        to, pointer = ir.MemRefType(operation.result.type), abi.pointer_type()
        dynamic = list(operation.operands)
        shape = fill_dynamic(to.shape, dynamic)
        if WORKSPACE in operation.attributes:
            return abi.buffer_at(self._call("workspace", *shape, to=pointer).result, to, dynamic)
        site, width = self._site(operation, ""), element_bytes(to)
        rank, words = self._array(shape)
        if (number := self.outputs.get(operation)) is None:
            block = self._call("alloc", site, width, rank, words, to=pointer).result
            return abi.buffer_at(block, to, dynamic, block)
        # If the caller has memory for it, a block of one element is there to count references.
        offered = self._call("destination", number, width, rank, words, to=pointer).result
        is_offered = compare("ne", emit("llvm.ptrtoint", offered, to=integer_type(64)), 0)
        axes = select(is_offered, 0, abi.word(rank))
        block = self._call("alloc", site, width, axes, words, to=pointer).result
        return abi.buffer_at(select(is_offered, offered, block), to, dynamic, block)

    def _measure(self, operation: ir.Operation) -> ir.Value:
        measure = view(operation, opaque)
        assert isinstance(measure, Measure)
        shape = self._array(SizeWriter().write_all(measure.shape))
        room = self._call("measure", measure.width, *shape, to=integer_type(64)).result
        return convert("arith.index_cast", room, ir.IndexType.get())

    def _check(self, operation: ir.Operation) -> None:
        check, writer = view(operation, opaque), SizeWriter()
        assert isinstance(check, Check)
        site = self._site(operation, check.message)

        def fail() -> list[ir.Value]:
            self._call("fail", site, *self._array(writer.write_all(check.values)))
            return []

        for condition in check.conditions:
            branch(writer, compare("eq", writer.write(condition), 0), [], fail)


def _allocated_outputs(model: ir.Operation) -> OpDict[int]:
    """The allocations that are returned, each with the number of an output that begins there."""
    results = walk.terminator(walk.body(model)).operands
    sources = enumerate(walk.defining(views.underlying(x)) for x in results)
    return OpDict((x, number) for number, x in sources if x and x.name == "memref.alloc")


def _input(inputs: ir.Value, number: int, to: ir.MemRefType) -> ir.Value:
    """`inputs` is an array of pairs of pointers: to the data, and to the shape."""
    data, shape = (
        abi.load(abi.offset(inputs, (2 * number + field) * abi.WORD), abi.pointer_type())
        for field in (0, 1)
    )
    axes = [axis for axis, size in enumerate(to.shape) if size == DYNAMIC]
    return abi.buffer_at(
        data, to, [abi.load(abi.offset(shape, a * abi.WORD), integer_type(64)) for a in axes]
    )
