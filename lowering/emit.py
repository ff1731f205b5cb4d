"""Builds `arith`, `scf` and `linalg` ops so that generated code reads like code."""

from collections.abc import Callable, Sequence

from mlir import ir
from mlir.dialects import arith

from dlcomp.dialects.attributes import AT_MOST_ZERO
from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import SizeWriter, emit
from dlcomp.errors import DlcompError

Values = Sequence[ir.Value]

ALLOCATIONS = ("memref.alloc", "memref.alloca")
CONTRACT = "#arith.fastmath<contract>"


def element_type(value_type: ir.Type) -> ir.Type:
    return value_type.element_type if isinstance(value_type, ir.ShapedType) else value_type


def element_bytes(value_type: ir.Type) -> int:
    element = element_type(value_type)
    if isinstance(element, ir.IndexType):
        return 8
    if not isinstance(element, ir.IntegerType | ir.FloatType):
        raise DlcompError(f"a buffer must hold numbers, not {element}")
    return -(-int(element.width) // 8)


def shaped_like(value: ir.Value, element: ir.Type) -> ir.Type:
    """`element`, or a vector of it if `value` is a vector."""
    if isinstance(value.type, ir.VectorType):
        return ir.VectorType.get(value.type.shape, element)
    return element


def integer_type(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def constant(value: float, to: ir.Type) -> ir.Value:
    element = element_type(to)
    attribute: ir.Attribute
    if isinstance(element, ir.FloatType):
        attribute = ir.FloatAttr.get(element, float(value))
    else:
        half = 2 ** (element.width if isinstance(element, ir.IntegerType) else 64) // 2
        attribute = ir.IntegerAttr.get(element, (int(value) + half) % (2 * half) - half)
    if isinstance(to, ir.VectorType):
        attribute = ir.DenseElementsAttr.get_splat(to, attribute)
    return emit("arith.constant", to=to, value=attribute)


def op(name: str, *operands: ir.Value | float) -> ir.Value:
    """An op whose operands and result have one type. Numbers become constants of it."""
    return emit(name, *_as_values(operands))


def _as_values(operands: Sequence[ir.Value | float]) -> list[ir.Value]:
    to = next(x.type for x in operands if isinstance(x, ir.Value))
    return [x if isinstance(x, ir.Value) else constant(x, to) for x in operands]


def multiply_add(a: ir.Value | float, b: ir.Value, c: ir.Value | float) -> ir.Value:
    """One instruction where the target has it. `math.fma` would call libm where it has not."""
    a, b, c = _as_values([a, b, c])
    flags = ir.Attribute.parse(CONTRACT)
    return emit("arith.addf", emit("arith.mulf", a, b, fastmath=flags), c, fastmath=flags)


def polynomial(x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """The constant term comes first."""
    *lower, second, highest = coefficients
    total = multiply_add(highest, x, second)
    for coefficient in reversed(lower):
        total = multiply_add(total, x, coefficient)
    return total


def small_exp(x: ir.Value) -> ir.Value:
    return emit("math.exp", x, **{AT_MOST_ZERO: ir.UnitAttr.get()})


def compare(predicate: str, left: ir.Value, right: ir.Value | float) -> ir.Value:
    """`predicate` is one of `arith.cmpf`'s for floats, else one of `arith.cmpi`'s."""
    left, right = _as_values([left, right])
    if isinstance(element_type(left.type), ir.FloatType):
        return arith.CmpFOp(arith.CmpFPredicate[predicate.upper()], left, right).result
    return arith.CmpIOp(arith.CmpIPredicate[predicate], left, right).result


def select(condition: ir.Value, then: ir.Value | float, otherwise: ir.Value | float) -> ir.Value:
    return emit("arith.select", condition, *_as_values([then, otherwise]))


def convert(name: str, value: ir.Value, element: ir.Type) -> ir.Value:
    return emit(name, value, to=shaped_like(value, element))


def loop(
    writer: SizeWriter,
    limits: Values,
    carried: Values,
    body: Callable[[ir.Value, list[ir.Value]], Values],
) -> list[ir.Value]:
    """`limits` are start, stop and step. `body` gets the counter and the carried values."""
    types = [value.type for value in carried]
    operation = ir.Operation.create("scf.for", types, [*limits, *carried], regions=1)
    block = operation.regions[0].blocks.append(ir.IndexType.get(), *types)
    counter, *arguments = block.arguments
    with writer.inside(block):
        ir.Operation.create("scf.yield", operands=body(counter, [*arguments]))
    return list(operation.results)


def branch(
    writer: SizeWriter,
    condition: ir.Value,
    types: Sequence[ir.Type],
    then: Callable[[], Values],
    otherwise: Callable[[], Values] | None = None,
) -> list[ir.Value]:
    operation = ir.Operation.create("scf.if", types, [condition], regions=2)
    for region, body in zip(operation.regions, (then, otherwise), strict=True):
        if body is not None:
            with writer.inside(region.blocks.append()):
                ir.Operation.create("scf.yield", operands=body())
    return list(operation.results)


def repeat_while(
    writer: SizeWriter,
    carried: Values,
    condition: Callable[[list[ir.Value]], ir.Value],
    body: Callable[[list[ir.Value]], Values],
) -> list[ir.Value]:
    types = [value.type for value in carried]
    operation = ir.Operation.create("scf.while", types, carried, regions=2)
    before, after = (region.blocks.append(*types) for region in operation.regions)
    with writer.inside(before):
        go_on = condition([*before.arguments])
        ir.Operation.create("scf.condition", operands=[go_on, *before.arguments])
    with writer.inside(after):
        ir.Operation.create("scf.yield", operands=body([*after.arguments]))
    return list(operation.results)


def move_operations(source: ir.Block, destination: ir.Block) -> None:
    for operation in walk.operations(source):
        destination.append(operation)


def structured(
    name: str, inputs: list[ir.Value], out: ir.Value, **attributes: ir.Attribute
) -> tuple[ir.Value, ir.Block]:
    """The result of a named op, and its empty body. Upstream's builders are slow to import."""
    operands = [*inputs, out]
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([len(inputs), 1])
    operation = ir.Operation.create(name, [out.type], operands, attributes, regions=1)
    block = operation.regions[0].blocks.append(*(element_type(x.type) for x in operands))
    return operation.result, block


def fill(value: ir.Value, tensor: ir.Value) -> ir.Value:
    filled, block = structured("linalg.fill", [value], tensor)
    ir.Operation.create("linalg.yield", operands=[block.arguments[0]], ip=ir.InsertionPoint(block))
    return filled
