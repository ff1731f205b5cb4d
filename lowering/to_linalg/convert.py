"""From `dltensor` to `linalg`, `tensor` and `scf`, which upstream knows how to bufferize."""

from __future__ import annotations

from mlir import ir

from dlcomp.dialects.attributes import DTYPE, KEY_BOUND, REARRANGES, ROLE, STATE
from dlcomp.dialects.core import (
    Sizes,
    Tensor,
    current_context,
    dtypes,
    functions,
    static_shape,
    walk,
)
from dlcomp.dialects.core.declare import DECLARED, Composite, Op, Trait, producer, view
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph.gemm import Gemm
from dlcomp.dialects.dlgraph.host import Check, Constant, Draw, Item, Weight
from dlcomp.dialects.dlgraph.movement import Retype
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.dltensor.memory import ToSpace, space_number
from dlcomp.dialects.dltensor.ops import Empty, Insert, IntermediateBuffer, VisibleKeys
from dlcomp.dialects.symbolic import Size, SizeWriter, emit
from dlcomp.errors import DlcompError
from dlcomp.lowering.generic import Storage
from dlcomp.lowering.memory.reads import separate_reads
from dlcomp.lowering.memory.roles import Role
from dlcomp.lowering.memory.spaces import moved, take_type_from_body
from dlcomp.lowering.memory.updates import cut_update_chains
from dlcomp.lowering.script.calls import call_on_buffers
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.to_linalg.activations import has_formula
from dlcomp.lowering.to_linalg.elements import Kernel, storage_of
from dlcomp.lowering.to_linalg.gemm import lower_gemm
from dlcomp.lowering.to_linalg.sequential import ON_DEVICE
from dlcomp.lowering.ukernels.generate import GENERATORS, generate
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import find_target

WEIGHT_PREFIX = "weight_"

decompositions = Patterns()


@decompositions.pattern
def decompose(op: Composite) -> Tensor | None:
    return op.decompose() if op.has(Trait.ELEMENTWISE) and not has_formula(op) else None


@register_pass("convert-to-linalg")
def convert_to_linalg(root: ir.Operation, *, target: str = "host") -> None:
    """Writes each kernel as stages of linalg.generic, or whole as a ukernel; erases signedness."""
    for kernel in functions.kernels(root):
        _lower_kernel(kernel, target)
    for host in functions.hosts(root):
        _describe_ports(host)
        _lower_host_ops(host)
    current_context().analysis.clear()
    for function in functions.kernels(root) + functions.hosts(root):
        remove_dead_code(function)
        _use_memory_types(function)
    for host in functions.hosts(root):
        cut_update_chains(host)
        separate_reads(host)
    call_on_buffers(root)


def _lower_kernel(function: ir.Operation, target: str) -> None:
    decompositions.apply(function)
    block = walk.body(function)
    end = walk.terminator(block)
    result, out = Tensor(end.operands[0]), Tensor(block.arguments[len(block.arguments) - 1])
    operation = walk.defining(result.value)
    root = view(operation) if operation is not None else None
    place = ir.InsertionPoint(end)
    _mark_kernel(function, root)
    with located(function.location), place:
        if root is not None and type(root) in ON_DEVICE and find_target(target).device:
            end.operands[0] = ON_DEVICE[type(root)](root, out.value)
        elif root is not None and type(root) in GENERATORS:
            end.operands[0] = generate(root, out, find_target(target))
        elif isinstance(root, Gemm):
            end.operands[0] = lower_gemm(root, out.value)
        elif root is not None and root.has(Trait.SEQUENTIAL):
            raise DlcompError(f"{root.name} has no kernel, so it cannot be compiled")
        elif isinstance(root, Insert):
            end.operands[0] = _insert(root, place)
        else:
            end.operands[0] = Kernel(storage_of(out), place).compute(result).value


def _mark_kernel(function: ir.Operation, root: Op | None) -> None:
    *inputs, out = walk.body(function).arguments
    is_update = root is None or Tensor(out) in root.inputs
    ports = [functions.port_attributes(function, "arg", i) for i in range(len(inputs) + 1)]
    for port, value in zip(ports, inputs):
        if isinstance(value.type, ir.RankedTensorType):
            port[ROLE] = ir.StringAttr.get(Role.IN)
    ports[-1][ROLE] = ir.StringAttr.get(Role.INOUT if is_update else Role.OUT)
    for side, bound in enumerate(_key_bounds(function)):
        ports[bound.arg_number][KEY_BOUND] = integer(side)
    functions.set_port_attributes(function, "arg", ports)
    classes = (DECLARED[operation.name] for operation in walk.nested(function, *DECLARED))
    if all(cls.has(Trait.REARRANGES) or cls in {Empty, Insert, Retype} for cls in classes):
        function.attributes[REARRANGES] = ir.UnitAttr.get()


def _key_bounds(function: ir.Operation) -> list[ir.BlockArgument]:
    """Only if the weights that they are about stay within this kernel, up to their matmul."""
    for operation in walk.nested(function, str(Contract.destination_name())):
        for operand in operation.operands:
            buffered = producer(Tensor(operand), IntermediateBuffer)
            if buffered and (visible := producer(buffered.input, VisibleKeys)):
                bounds = [x.value for x in visible.inputs[1:]]
                if all(walk.defining(x) is None for x in bounds) and len({*bounds}) == len(bounds):
                    return [*map(ir.BlockArgument, bounds)]
    return []


def _insert(op: Insert, place: ir.InsertionPoint) -> ir.Value:
    """The piece is computed in a slice of the destination, which bufferizes to a view."""
    whole, shape = storage_of(op.into), op.input.shape
    if 0 in whole.shape:  # Upstream refuses even an empty slice of an empty axis.
        return whole.value
    part_type = Storage(whole.value, shape, whole.element).type

    offsets, extents = (SizeWriter().write_all(_dynamic(x)) for x in (op.starts, shape))

    def sliced(name: str, to: ir.Type, *tensors: ir.Value) -> ir.Value:
        segments = [*[1] * len(tensors), len(offsets), len(extents), 0]
        return emit(
            name,
            *tensors,
            *offsets,
            *extents,
            to=to,
            static_offsets=_static(op.starts),
            static_sizes=_static(shape),
            static_strides=_static((1,) * len(shape)),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get(segments),
        )

    part = Storage(sliced("tensor.extract_slice", part_type, whole.value), shape, whole.element)
    piece = Kernel(part, place).compute(op.input)
    return sliced("tensor.insert_slice", whole.value.type, piece.value, whole.value)


def _dynamic(values: Sizes) -> list[Size]:
    return [size for size in values if not isinstance(size, int)]


def _static(values: Sizes) -> ir.Attribute:
    return ir.DenseI64ArrayAttr.get(static_shape(values))


def _describe_ports(function: ir.Operation) -> None:
    signature = functions.type_of(function)
    for group, types in (("arg", signature.inputs), ("res", signature.results)):
        ports = []
        for number, port_type in enumerate(types):
            if not isinstance(port_type, ir.RankedTensorType):
                raise DlcompError(f"a model takes and gives ranked tensors, not {port_type}")
            port = functions.port_attributes(function, group, number)
            port[DTYPE] = ir.TypeAttr.get(port_type.element_type)
            if group == "arg":
                port["bufferization.writable"] = ir.BoolAttr.get(STATE in port)
            ports.append(port)
        functions.set_port_attributes(function, group, ports)


def _lower_host_ops(function: ir.Operation) -> None:
    """Users come before their producers, so each still sees its operands' true types."""
    weights = _Weights(function)
    for operation in reversed(walk.nested(function, *DECLARED)):
        cls = DECLARED[operation.name]
        if cls not in {Check, Draw}:
            with located(operation.location), ir.InsertionPoint(operation):
                operation.result.replace_all_uses_with(_lower_host_op(cls, operation, weights))


def _lower_host_op(cls: type[Op], operation: ir.Operation, weights: _Weights) -> ir.Value:
    if cls is Empty:
        return emit("tensor.empty", *operation.operands, to=operation.result.type)
    if cls in {Retype, ToSpace}:
        return moved(operation.operands[0], operation.result.type)
    op = view(operation, lambda _: 0)
    if isinstance(op, Item):
        stored = emit("tensor.extract", op.input.value, to=scalars.memory_type(op.input.dtype))
        name = (
            "arith.index_cast" if dtypes.kind(op.input.dtype) == "signed" else "arith.index_castui"
        )
        return emit(name, stored, to=ir.IndexType.get())
    if isinstance(op, Constant):
        return weights.read(current_context().weights.add(op.value), op.result)
    if isinstance(op, Weight):
        return weights.read(op.key, op.result)
    raise DlcompError(f"{operation.name} is not in a kernel", hint="run the pass 'fuse' first")


class _Weights:
    """Globals that are declared only: their bytes stay in the store until the model is loaded."""

    def __init__(self, function: ir.Operation) -> None:
        self.place = ir.InsertionPoint(function)
        self.symbols = ir.SymbolTable(function.parent)

    def read(self, key: str, like: Tensor) -> ir.Value:
        element, shape = scalars.memory_type(like.dtype), like.mlir_type.shape
        buffer_type = ir.MemRefType.get(shape, element)
        name = "_".join([WEIGHT_PREFIX + key, *map(str, shape), str(element)])
        if name not in self.symbols:
            attributes = {
                "sym_name": ir.StringAttr.get(name),
                "sym_visibility": ir.StringAttr.get("private"),
                "type": ir.TypeAttr.get(buffer_type),
                "constant": ir.UnitAttr.get(),
            }
            self.symbols.insert(
                ir.Operation.create("memref.global", [], [], attributes, ip=self.place)
            )
        symbol = {"name": ir.FlatSymbolRefAttr.get(name)}
        buffer = ir.Operation.create("memref.get_global", [buffer_type], [], symbol).result
        to = ir.RankedTensorType.get(shape, element)
        tensor = emit("bufferization.to_tensor", buffer, to=to, restrict=ir.UnitAttr.get())
        return moved(tensor, like.mlir_type)


def _use_memory_types(function: ir.Operation) -> None:
    for value in walk.values_within(function):
        if isinstance(old := value.type, ir.RankedTensorType):
            element = scalars.memory_type(Tensor(value).dtype)
            if old.encoding is not None:
                with located(value.location):
                    space_number(old.encoding)  # Bufferization aborts on most other encodings.
            value.set_type(ir.RankedTensorType.get(old.shape, element, old.encoding))
    take_type_from_body(function)
