"""Turns each fused group into a private function. Equal kernels become one."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from itertools import compress

from mlir import ir

from dlcomp.dialects.attributes import AXES, KERNEL, TYPICAL
from dlcomp.dialects.core import Tensor, current_context, dtypes, functions, locations, walk
from dlcomp.dialects.core.declare import Op, Trait, producer
from dlcomp.dialects.core.dtypes import INT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Bitcast, Div, Lookup, Rem
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Concat, Gather, Iota, Reshape, matching_axes
from dlcomp.dialects.dlgraph.paged_cache import AppendToCache
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.dltensor.ops import Empty, Insert, IntermediateBuffer, VisibleKeys, into_new
from dlcomp.dialects.dltensor.winograd import WinogradOutput
from dlcomp.dialects.symbolic import Atom, Expr, Size, SizeWriter, sizes
from dlcomp.dialects.symbolic.typical import typical_in_image
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.branch_epilogues import copy_epilogues_into_branches
from dlcomp.passes.tensor.fusion import Group, destination, find_groups
from dlcomp.support.digest import short_key

_NAMED_OPS = 4

_Built = dict[Hashable, tuple[str, list[Size]]]
"""For the description of a group, the name of its kernel and the sizes to pass to it."""

preparation = Patterns()


@preparation.pattern
def store_table(op: Lookup) -> Tensor:
    """Layers that differ only in their tables can then share a kernel."""
    codes = op.input if op.input.dtype == UINT8 else into_new(Bitcast(op.input, UINT8))
    return into_new(Gather(build.constant(op.table, op.dtype), codes, 0))


@preparation.pattern
def write_pieces_in_place(op: Concat) -> Tensor:
    """Each piece's kernel can then write straight into the result."""
    if len(op.pieces) > build.MOST_PIECES:
        return build.join(op.pieces, op.dim)
    whole = Empty(op.result.shape, op.result.dtype).build()
    for piece, start in zip(op.pieces, build.offsets(x.shape[op.dim] for x in op.pieces)):
        if 0 not in piece.shape:
            starts = tuple(start if axis == op.dim else 0 for axis in range(piece.rank))
            whole = Insert(piece, whole, starts).build()
    return whole


@register_pass("fuse")
def fuse(root: ir.Operation, *, remarks: bool = False) -> None:
    """Fuses elementwise ops and views with their neighbours, and outlines each as a kernel."""
    for host in functions.hosts(root):
        preparation.apply(host)
        copy_epilogues_into_branches(host)
        assert host.parent is not None
        known = {functions.name_of(x): x for x in functions.kernels(host.parent)}
        groups = find_groups(host, _remark) if remarks else find_groups(host)
        built: _Built = {}
        calls = []
        for group, body, place in zip(groups, _bodies(groups), _places(groups), strict=True):
            with place:
                calls.append((group.root, _outline(body, host, known, built)))
        for op, call in calls:
            op.result.value.replace_all_uses_with(call.result)
        current_context().analysis.clear()
        remove_dead_code(host)


def _remark(op: Op, user: Op, reason: str) -> None:
    first, second = (f"{x.name} ({locations.describe(x.operation.location)})" for x in (op, user))
    print(f"remark: {first} is not fused into {second}: {reason}", file=sys.stderr)


def _places(groups: list[Group]) -> list[ir.Location]:
    """A view may bear the name of a node that it moved past. That goes to where the work is."""

    def nodes(ops: Iterable[Op]) -> dict[ir.Attribute, ir.Location]:
        return locations.distinct_leaves(op.operation.location for op in ops)

    working = [nodes(filter(_works, group.ops)) for group in groups]
    taken = {node for own in working for node in own}
    return [
        locations.fuse(
            [place for node, place in nodes(group.ops).items() if node in own or node not in taken]
            or [group.root.operation.location]
        )
        for group, own in zip(groups, working, strict=True)
    ]


def _works(op: Op) -> bool:
    return not op.has(Trait.VIEW) and not isinstance(op, Insert)


def _scalar_constant(tensor: Tensor) -> Literal | None:
    return producer(tensor, Literal) if sizes.product(tensor.shape) == 1 else None


@dataclass
class _Body:
    """What a group's kernel computes."""

    ops: list[Op]
    inputs: list[Tensor]
    out: Tensor
    description: Hashable
    """All that `_Kernel` reads, but for the values of `parameters`."""
    parameters: dict[Tensor, Hashable]
    """The scalar constants that might as well be inputs, with their values."""


def _bodies(groups: list[Group]) -> list[_Body]:
    """Layers that differ only in a few scalars, as quantized ones do, take those as inputs."""
    bodies, alike = [*map(_body_of, groups)], defaultdict(list)
    for body in bodies:
        alike[body.description].append(body)
    for family in alike.values():
        differ = [len(set(x)) > 1 for x in zip(*(body.parameters.values() for body in family))]
        for body in family:
            body.inputs += compress(body.parameters, differ)
    return bodies


def _body_of(group: Group) -> _Body:
    ops = _in_order_of_use(group)
    computed, out = {op.result for op in ops}, destination(group.root)
    operands = [tensor for op in ops for tensor in _operands_read(op)]
    inputs = [x for x in dict.fromkeys(operands) if x not in computed]
    if not group.root.has(Trait.SEQUENTIAL):  # Such an op reads all its operands from memory.
        inputs = [x for x in inputs if not _scalar_constant(x)]
    parameters: dict[Tensor, Hashable] = {}
    return _Body(ops, inputs, out, _description(inputs, out, ops, parameters), parameters)


def _outline(
    body: _Body, host: ir.Operation, known: dict[str, ir.Operation], built: _Built
) -> ir.Operation:
    """Inserts a call after the last op, and the kernel unless it is `known`."""
    ops, inputs, out = body.ops, body.inputs, body.out
    if (key := body.description) not in built:
        with ir.InsertionPoint(host):
            kernel = _Kernel(inputs, out, ops)
        built[key] = (name := kernel.name()), kernel.passed_sizes
        if name in known:
            erase(kernel.function)
        else:
            kernel.function.attributes["sym_name"] = ir.StringAttr.get(name)
        _note_typical_sizes(known.setdefault(name, kernel.function), kernel.ports)
    name, passed_sizes = built[key]
    with ir.InsertionPoint.after(ops[-1].operation):
        arguments = [x.value for x in inputs] + SizeWriter().write_all(passed_sizes)
        call = functions.call(name, [*arguments, out.value], [out.value.type])
    call.attributes[KERNEL] = ir.UnitAttr.get()
    return call


def _note_typical_sizes(kernel: ir.Operation, given: dict[int, Tensor]) -> None:
    """Those of the largest call, which takes most of the time. They are no part of the name."""
    count = len(walk.body(kernel).arguments)
    ports = [functions.port_attributes(kernel, "arg", n) for n in range(count)]
    for number, tensor in given.items():
        guesses = [0 if isinstance(n, int) else typical_in_image(n) or 0 for n in tensor.shape]
        if TYPICAL in ports[number]:
            guesses = [*map(max, guesses, ir.DenseI64ArrayAttr(ports[number][TYPICAL]))]
        if any(guesses):
            ports[number][TYPICAL] = ir.DenseI64ArrayAttr.get(guesses)
    functions.set_port_attributes(kernel, "arg", ports)


def _description(
    inputs: list[Tensor], out: Tensor, ops: list[Op], parameters: dict[Tensor, Hashable]
) -> Hashable:
    """Layers repeat, and this is quicker than building each again. Fills in `parameters`."""
    ports, analysis = [*inputs, out], current_context().analysis
    numbers = {x: number for number, x in enumerate([*ports, *(op.result for op in ops)])}

    may_index = any(map(_divides_or_indexes, ops))

    def of_op(op: Op) -> Hashable:
        operation = op.operation
        given = (analysis.size(x) for x in operation.operands if isinstance(x.type, ir.IndexType))
        attributes = tuple(operation.attributes.items())
        operands = tuple(map(of_operand, op.inputs))
        return operation.name, operation.result.type, attributes, operands, tuple(given)

    def of_operand(tensor: Tensor) -> Hashable:
        if tensor in numbers:
            return numbers[tensor]
        literal = _scalar_constant(tensor)
        assert literal is not None
        # Two equal constants are built twice, and one that is used twice is built once.
        number = numbers.setdefault(tensor, len(ports) + len(numbers))
        is_wide = dtypes.kind(tensor.dtype) != "float" and tensor.dtype.itemsize > 2
        if is_wide and (tensor.dtype != INT32 or may_index):
            return number, of_op(literal)  # Dividing or indexing by a constant is far quicker.
        parameters[tensor] = of_op(literal)
        return number, tensor.value.type

    types = tuple((x.value.type, x.shape) for x in ports)
    return types, tuple(map(numbers.get, ports)), tuple(map(of_op, ops))


def _divides_or_indexes(op: Op) -> bool:
    """With int32 values, which otherwise are the sums and zero points of a quantized layer."""
    if isinstance(op, Gather):
        return op.indices.dtype == INT32
    return isinstance(op, Div | Rem | Iota) and op.result.dtype == INT32


def _in_order_of_use(group: Group) -> list[Op]:
    """An order that depends on the group alone, not on where its ops stand among others."""
    waiting = {op.result: op for op in group.ops}

    def visit(op: Op) -> list[Op]:
        before = [
            x for tensor in op.inputs if tensor in waiting for x in visit(waiting.pop(tensor))
        ]
        return [*before, op]

    return visit(group.root)


def _updated_operand(op: Op) -> int | None:
    """The number of the input that `op` changes in place, and so reads through its destination."""
    if op.has(Trait.DESTINATION):
        return len(op.inputs) - 1
    return 0 if isinstance(op, Scatter | AppendToCache) and op.out == op.inputs[0] else None


def _operands_read(op: Op) -> list[Tensor]:
    return [x for number, x in enumerate(op.inputs) if number != _updated_operand(op)]


def _axis_names(axes: list[Expr]) -> dict[Expr, str]:
    """A multiple of another is named as that, which keeps the indices of an upsampling simple."""
    factors = {size: math.gcd(*size.terms.values()) for size in axes}
    units = {size: sizes.floordiv(size, factor) for size, factor in factors.items()}
    names = {size: f"s{number}" for number, size in enumerate(axes)}
    for size in axes:
        parts = [x for x in axes if units[x] == units[size] and factors[size] % factors[x] == 0]
        if (least := min(parts, key=factors.__getitem__)) != size:
            names[size] = f"{factors[size] // factors[least]}*{names[least]}"
    return names


def _derived_sizes(
    ops: list[Op], axes: Collection[Size], inner: Callable[[Size], Size]
) -> dict[Size, Size]:
    """Passed as numbers, they would hide which axes a reshape merges, or that tiles are shared."""
    found: dict[Size, Size] = {}
    for op in ops:
        if isinstance(op, WinogradOutput):
            for tiling, outputs in zip(op.tilings, op.space):
                if (count := tiling.tiles_for(outputs)) not in op.space:
                    found[count] = tiling.tiles_for(inner(outputs))
        elif isinstance(op, Reshape):
            for old, _ in matching_axes(op.input.shape, op.shape):
                factors = [op.input.shape[axis] for axis in old]
                if len(old) > 1 and all(isinstance(x, int) or x in axes for x in factors):
                    found[sizes.product(factors)] = sizes.product(map(inner, factors))
    return found


class _Kernel:
    """A function of the inputs, then the sizes that their shapes do not tell, then the output."""

    def __init__(self, inputs: list[Tensor], out: Tensor, ops: list[Op]) -> None:
        self.ops = ops
        axes = {size: None for x in (*inputs, out) for size in x.shape if isinstance(size, Expr)}
        plain = {sizes.as_atom(size) for size in axes}
        needed = dict.fromkeys(size for op in ops for size in op.parts().sizes)
        told = {*axes, *_derived_sizes(ops, axes, lambda size: size)}
        self.passed_sizes = [s for s in needed if s not in told and not sizes.symbols(s) <= plain]
        names = _axis_names([*axes])

        def attributes(tensor: Tensor) -> dict[str, ir.Attribute]:
            labels = [names[size] if isinstance(size, Expr) else "" for size in tensor.shape]
            return {AXES: functions.strings(labels)} if any(labels) else {}

        indices = [ir.IndexType.get()] * len(self.passed_sizes)
        types = [*(x.value.type for x in inputs), *indices, out.value.type]
        self.function = functions.create("kernel", types, private=True)
        self.function.attributes[KERNEL] = ir.UnitAttr.get()
        ports = [*map(attributes, inputs), *[{}] * len(indices), attributes(out)]
        functions.set_port_attributes(self.function, "arg", ports)

        self.ports = {**dict(enumerate(inputs)), len(types) - 1: out}
        *arguments, last = walk.body(self.function).arguments
        self.tensors = {x: Tensor(argument) for x, argument in zip(inputs, arguments, strict=False)}
        analysis = current_context().analysis
        self.sizes: dict[Size, Size] = dict(
            zip(self.passed_sizes, map(analysis.size, arguments[len(inputs) :]), strict=True)
        )
        for outer, inner in (*self.tensors.items(), (out, Tensor(last))):
            self._relate(outer, inner)
        self.sizes = _derived_sizes(ops, axes, self._size) | self.sizes
        with ir.InsertionPoint(walk.body(self.function)):
            result = self._copy_ops(Tensor(last))
        functions.finish(self.function, [result.value])

    def _relate(self, outer: Tensor, inner: Tensor) -> None:
        for before, after in zip(outer.shape, inner.shape, strict=True):
            if isinstance(before, Expr):
                self.sizes.setdefault(before, after)

    def _copy_ops(self, out: Tensor) -> Tensor:
        *inner_ops, root = self.ops
        for op in inner_ops:
            with op.operation.location:
                self.tensors[op.result] = self._copy(op)
        updated, position = _updated_operand(root), iter(range(len(root.inputs)))
        with root.operation.location:
            copy = root.mapped(
                lambda x: out if next(position) == updated else self._tensor(x), self._size
            )
            return Tensor(copy.create(out if root.out is not None else None).result)

    def _copy(self, op: Op) -> Tensor:
        """In here, a size has two spellings if one is inferred. All parts must use the same."""
        copy = op.mapped(self._tensor, self._size)
        if not isinstance(copy, IntermediateBuffer):
            return into_new(copy)
        shape = tuple(map(self.sizes.get, op.result.shape, copy.input.shape))
        return Tensor(copy.create(Empty(shape, copy.input.dtype).build()).result)

    def _tensor(self, outer: Tensor) -> Tensor:
        if outer not in self.tensors:
            literal = _scalar_constant(outer)
            assert literal is not None
            self.tensors[outer] = literal.mapped(self._tensor).build()
        return self.tensors[outer]

    def _size(self, outer: Size) -> Size:
        if isinstance(outer, int) or outer in self.sizes:
            return self.sizes.get(outer, outer)
        symbols: dict[Atom, Size] = {s: self.sizes[s.expr] for s in sizes.symbols(outer)}
        return sizes.substitute(outer, symbols)

    def name(self) -> str:
        """What it does, and a key that is equal for equal kernels."""
        text = str(self.function.get_asm(use_local_scope=True, print_generic_op_form=True))
        telling = [op for op in self.ops if not op.has(Trait.VIEW)] or self.ops
        telling.sort(key=lambda op: not op.has(Trait.REDUCES))
        telling = [
            op for op in telling if not isinstance(op, IntermediateBuffer | VisibleKeys)
        ] or telling
        words = list(dict.fromkeys(op.name.partition(".")[2] for op in telling))
        return short_key("_".join(words[:_NAMED_OPS]), text)
