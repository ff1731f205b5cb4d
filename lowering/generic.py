"""Builds a `linalg.generic` from a function of its indices, finding its inputs on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir

from dlcomp.dialects.attributes import LOOPS
from dlcomp.dialects.core import Sizes, functions, static_shape
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Apply, Atom, Size, SizeWriter, Symbol, emit, sizes
from dlcomp.lowering.emit import Values, branch, integer_type, move_operations


class Axis(Symbol):
    """The counter of a named loop."""

    def __init__(self, name: str, extent: Size) -> None:
        super().__init__(name, limit=extent)
        self.extent = extent


def counters(axes: Sequence[Axis]) -> Sizes:
    return tuple(axis.expr for axis in axes)


@dataclass(frozen=True)
class Storage:
    """A tensor at the `linalg` level, with the sizes that its type does not tell."""

    value: ir.Value
    shape: Sizes
    element: ir.Type

    @property
    def type(self) -> ir.Type:
        shape = static_shape(self.shape)
        return ir.RankedTensorType.get(shape, self.element)


def empty(shape: Sizes, element: ir.Type) -> Storage:
    dynamic = SizeWriter().write_all(size for size in shape if not isinstance(size, int))
    static = static_shape(shape)
    value = emit("tensor.empty", *dynamic, to=ir.RankedTensorType.get(static, element))
    return Storage(value, shape, element)


def retyped(value: ir.Value, element: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(ir.RankedTensorType(value.type).shape, element)


Place = tuple[Storage, Sizes]


class Generic(SizeWriter):
    """Between its creation and `finish`, ops built under `with generic.body` make up its body."""

    def __init__(self, parallel: Sequence[Axis], reduction: Sequence[Axis] = ()) -> None:
        super().__init__()
        self.axes, self.parallel_count = [*parallel, *reduction], len(parallel)
        self._holder = ir.Operation.create("scf.execute_region", regions=1, ip=False)
        self._draft = self._holder.regions[0].blocks.append()
        self._operands: dict[Place, ir.Value] = {}
        self._guards = 0
        self.body = ir.InsertionPoint(self._draft)

    def symbol(self, symbol: Symbol) -> ir.Value:
        if symbol not in self.axes:
            return super().symbol(symbol)
        with ir.InsertionPoint.at_block_begin(self._draft):  # It may not be nested in a guard.
            return emit("linalg.index", to=ir.IndexType.get(), dim=integer(self.axes.index(symbol)))

    def operand(self, storage: Storage, index: Sizes) -> ir.Value:
        """The element at an affine `index`, as an argument of the body."""
        if (storage, index) not in self._operands:
            argument = self._draft.add_argument(storage.element, ir.Location.current)
            self._operands[storage, index] = argument
        return self._operands[storage, index]

    def read(self, storage: Storage, index: Sizes) -> ir.Value:
        if not self._guards and self._can_be_operand(storage, index):
            return self.operand(storage, index)
        return emit("tensor.extract", storage.value, *self.write_all(index), to=storage.element)

    def _can_be_operand(self, storage: Storage, index: Sizes) -> bool:
        """linalg takes a loop's extent from any axis that the loop alone indexes."""
        extents: dict[Size, Size] = {axis.expr: axis.extent for axis in self.axes}
        return 0 not in extents.values() and all(
            extents.get(at, size) == size and self._affine(at) is not None
            for at, size in zip(index, storage.shape, strict=True)
        )

    def guarded(
        self, conditions: Sequence[Size], inside: Callable[[], ir.Value], outside: ir.Value
    ) -> ir.Value:
        """`inside()` where all `conditions` hold. Elsewhere it is not even computed."""
        if not conditions:
            return inside()
        first, *rest = conditions
        rest_hold = partial(self.guarded, rest, inside, outside)
        return self.either(first, rest_hold, lambda: outside, outside.type)

    def either(
        self,
        condition: Size,
        then: Callable[[], ir.Value],
        otherwise: Callable[[], ir.Value],
        to: ir.Type,
    ) -> ir.Value:
        if isinstance(condition, int):
            return then() if condition else otherwise()
        self._guards += 1
        flag = self.condition(condition)
        (result,) = branch(self, flag, [to], lambda: [then()], lambda: [otherwise()])
        self._guards -= 1
        return result

    def finish(self, outputs: Sequence[Place], results: Values) -> list[Storage]:
        """Inserts the generic, and gives the updated outputs."""
        inputs = [place for place in self._operands if place not in outputs]
        indexed = {at for _, index in (*inputs, *outputs) for at in index}
        if unbounded := [axis for axis in self.axes if axis.expr not in indexed]:
            # As upstream's pooling ops do: an operand that is never read gives the extents.
            extents = empty(tuple(axis.extent for axis in unbounded), integer_type(8))
            inputs.append((extents, counters(unbounded)))
        places = [*inputs, *outputs]
        kinds = ["parallel"] * self.parallel_count
        kinds += ["reduction"] * (len(self.axes) - self.parallel_count)
        operation = ir.Operation.create(
            "linalg.generic",
            [retyped(storage.value, storage.element) for storage, _ in outputs],
            [storage.value for storage, _ in places],
            {
                "indexing_maps": ir.ArrayAttr.get([self._map(index) for _, index in places]),
                "iterator_types": ir.ArrayAttr.get(
                    [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
                ),
                "operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(inputs), len(outputs)]),
                LOOPS: functions.strings([axis.name for axis in self.axes]),
            },
            regions=1,
        )
        ir.Operation.create("linalg.yield", operands=results, ip=self.body)
        block = operation.regions[0].blocks.append(*(storage.element for storage, _ in places))
        move_operations(self._draft, block)
        for place, argument in zip(places, block.arguments, strict=True):
            if place in self._operands:
                self._operands[place].replace_all_uses_with(argument)
        updated = zip(operation.results, outputs, strict=True)
        return [Storage(value, old.shape, old.element) for value, (old, _) in updated]

    def _map(self, index: Sizes) -> ir.Attribute:
        results = [expr for at in index if (expr := self._affine(at)) is not None]
        return ir.AffineMapAttr.get(ir.AffineMap.get(len(self.axes), 0, results))

    def _affine(self, size: Size) -> ir.AffineExpr | None:
        total: ir.AffineExpr = ir.AffineExpr.get_constant(0)
        for monomial, factor in sizes.terms(size).items():
            if not monomial:
                total += factor
            elif len(monomial) == 1 and (atom := self._affine_atom(monomial[0])) is not None:
                total += atom * factor
            else:
                return None
        return total

    def _affine_atom(self, atom: Atom) -> ir.AffineExpr | None:
        match atom:
            case Axis() if atom in self.axes:
                return ir.AffineExpr.get_dim(self.axes.index(atom))
            case Apply(function="floordiv", arguments=(dividend, int(divisor))):
                if (inner := self._affine(dividend)) is not None:
                    return ir.AffineExpr.get_floor_div(inner, divisor)
        return None
