"""What is known of values before they are computed: their sizes, and small tensors' contents.

All of it is derived from the IR on demand, and may be forgotten at any time.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import KERNEL
from dlcomp.dialects.core import dtypes, functions, walk
from dlcomp.dialects.core.declare import DECLARED, Op, Trait, view
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.tensor import DYNAMIC, Sizes, Tensor, TensorType
from dlcomp.dialects.core.view_cache import ViewCache
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.size_ir import AxisOf, SizeWriter, atoms_read, size_rule, sources
from dlcomp.dialects.symbolic.sizes import Expr, Size, Symbol

LARGEST_TRACKED = 256
"""Contents are followed only through tensors of at most this many elements."""
DEEPEST_SIZE, MOST_ATOMS, MOST_FACTORS = 24, 8, 48
"""A size past any of these becomes a symbol. Each op writes out its sizes in full, so a chain of
ops that each add to one would take quadratic time."""
_MOST_PADDING = 1 << 16
DEEPEST_SHAPE = 2 * DEEPEST_SIZE
"""For the sizes of tensors, which lose more by it: equalities, and a place in the workspace."""


class ShapeAnalysis:
    def __init__(self) -> None:
        self._shapes: dict[ir.Value, Sizes] = {}
        self._sizes: dict[ir.Value, Size] = {}
        self._contents: dict[ir.Value, Array | None] = {}
        self._mentions: defaultdict[object, set[ir.Value]] = defaultdict(set)
        """For the origin of a symbol, the values whose results have that symbol in them."""
        self._origins: defaultdict[ir.Value, set[object]] = defaultdict(set)
        """The same the other way round."""
        self._values: dict[Size, ir.Value] = {}
        """What `values_of` has built for all later uses."""
        self._shared_sizes: dict[ir.Value, Size] = {}
        """The same the other way round."""
        self.conversions: dict[Hashable, Any] = {}
        """Those that are `cached_in_context`. Until they are cleared, they keep it alive."""
        self.views: ViewCache[Op] = ViewCache()

    def shape(self, tensor: ir.Value) -> Sizes:
        if (shape := self._shapes.get(tensor)) is not None:
            return shape
        if DYNAMIC not in (stated := _static_shape(tensor)):
            return tuple(stated)
        if (out := _new_destination(tensor)) is not None:
            self._store_shape(tensor, self.shape(out))
        else:
            self._derive_upward(tensor, self._shapes, self._derive_shape, _is_dynamic_tensor)
        return self._shapes[tensor]

    def size(self, index: ir.Value) -> Size:
        """The value of an `index`, or of an `i1` as 0 or 1."""
        if (size := self._sizes.get(index)) is not None:
            return size
        self._derive_upward(index, self._sizes, self._derive_size, _is_scalar)
        return self._sizes[index]

    def contents(self, tensor: ir.Value) -> Array | None:
        """The elements of a small tensor; an object array of sizes if some are symbolic."""
        if tensor not in self._contents:
            if not _is_small_tensor(tensor):
                return None
            self._derive_upward(tensor, self._contents, self._derive_contents, _is_small_tensor)
        return self._contents[tensor]

    def values_of(self, wanted: Iterable[Size]) -> list[ir.Value]:
        """Builds the sizes: where it can, just once, at the first place where they are known."""
        writer = SizeWriter()
        return [
            self._shared(x) if x in self._values or _can_be_shared(x) else writer.write(x)
            for x in wanted
        ]

    def _shared(self, size: Size) -> ir.Value:
        if (value := self._values.get(size)) is not None:
            return value
        writer = SizeWriter()
        writer.written.update({x.expr: self._shared(x.expr) for x in atoms_read(size)})
        with _after([*writer.written.values()] or [*sources(size)]):
            value = self._values[size] = writer.write(size)
        self._shared_sizes[value] = size
        if not is_too_long(size):
            self._sizes[value] = size
        self._record_mentions(value, [size])
        return value

    def assume(self, index: ir.Value, size: Size) -> None:
        """Gives a meaning to an `index` that has none of its own, such as a loop's counter."""
        self._sizes[index] = size
        self.views.forget_sizes()

    def record_shape(self, tensor: ir.Value, shape: Sizes) -> None:
        """Saves inferring the shape of a tensor that has just been built."""
        if any(isinstance(size, Expr) for size in shape) and not any(map(is_too_long, shape)):
            self._store_shape(tensor, shape)

    def forget(self, values: Iterable[ir.Value]) -> None:
        """Call before `values` are erased: MLIR reuses their addresses."""
        pending = list(values)
        while pending:
            value = pending.pop()
            self.views.forget(value)
            if mentions := self._mentions.pop(value, None):
                pending += mentions
                self.views.forget_sizes()
            for origin in self._origins.pop(value, ()):
                self._mentions.get(origin, set()).discard(value)
            self._values.pop(self._shared_sizes.pop(value, 0), None)
            for table in (self._shapes, self._sizes, self._contents):
                table.pop(value, None)

    def forget_unknowns(self) -> None:
        """Keeps what follows from a function's arguments. A rewrite may have settled the rest."""
        self._values.clear()
        self._shared_sizes.clear()
        self.forget(x for x in self._mentions if x is None or not walk.is_parameter(x))
        self._contents = {x: known for x, known in self._contents.items() if known is not None}

    def clear(self) -> None:
        self.views.clear()
        for table in (self._shapes, self._sizes, self._contents, self._mentions, self._origins):
            table.clear()
        self._values.clear()
        self._shared_sizes.clear()
        self.conversions.clear()

    def _store_shape(self, tensor: ir.Value, inferred: Iterable[Size | None]) -> None:
        """The type's static sizes win. What neither it nor `inferred` knows becomes a symbol."""
        shape: list[Size] = []
        for axis, (static, size) in enumerate(zip(_static_shape(tensor), inferred, strict=True)):
            if static != DYNAMIC:
                shape.append(static)
            else:
                shape.append(Symbol("?", AxisOf(tensor, axis)).expr if size is None else size)
        self._shapes[tensor] = tuple(shape)
        self._record_mentions(tensor, shape)

    def _record_mentions(self, value: ir.Value, found: Iterable[object]) -> None:
        for origin in {x for size in found if isinstance(size, Expr) for x in sources(size)}:
            self._mentions[origin].add(value)
            self._origins[value].add(origin)

    def _derive_shape(self, tensor: ir.Value) -> None:
        self._store_shape(tensor, self._infer_shape(tensor))

    def _derive_size(self, index: ir.Value) -> None:
        size = self._infer_size(index)
        if is_too_long(size) and _may_abbreviate(size, index):
            size = abbreviated(size, index)
        self._sizes[index] = size
        self._record_mentions(index, [size])

    def _derive_contents(self, tensor: ir.Value) -> None:
        self._contents[tensor] = contents = self._infer_contents(tensor)
        if contents is not None and contents.dtype == object:
            self._record_mentions(tensor, contents.flat)

    @staticmethod
    def _derive_upward(
        value: ir.Value,
        known: dict[ir.Value, Any],
        derive: Callable[[ir.Value], object],
        is_wanted: Callable[[ir.Value], bool],
    ) -> None:
        """Derives `value` after its ancestors, in a loop: graphs are deeper than Python's stack."""

        def missing(of: ir.Value) -> list[ir.Value]:
            operation = walk.defining(of)
            operands = [] if operation is None else _operands_read(operation)
            return [x for x in operands if x not in known and is_wanted(x)]

        stack, visited = [value], set()
        while stack:
            if (top := stack[-1]) in known:
                stack.pop()
            elif top not in visited and (pending := missing(top)):
                visited.add(top)
                stack += pending
            else:
                derive(stack.pop())

    def _infer_shape(self, tensor: ir.Value) -> Iterable[Size | None]:
        unknown = [None] * len(_static_shape(tensor))
        if isinstance(tensor.owner, ir.Block):
            if walk.is_parameter(tensor) and _is_dynamic_tensor(tensor):
                self._name_argument_sizes(tensor.owner)
            return self._shapes.get(tensor, unknown)
        operation = tensor.owner.operation
        if operation.name == "scf.if":
            number = ir.OpResult(tensor).result_number
            then, otherwise = (
                Tensor(walk.terminator(block).operands[number]).shape
                for block in walk.blocks(operation)
            )
            return [a if a == b else None for a, b in zip(then, otherwise, strict=True)]
        if scripts.is_call(operation):
            written = scripts.written_by(operation)[ir.OpResult(tensor).result_number]
            return Tensor(operation.operands[written]).shape
        if operation.name == "func.call" and len(operation.operands) > 0:
            destination = operation.operands[len(operation.operands) - 1]
            if functions.is_kernel_call(operation):
                return Tensor(destination).shape
        if (cls := DECLARED.get(operation.name)) and cls.has(Trait.ELEMENTWISE):
            return self._common_shape(_operands_read(operation))
        op = view(operation)
        inferred = op.infer() if op is not None else None
        if isinstance(inferred, tuple):
            inferred = inferred[ir.OpResult(tensor).result_number]
        return inferred.shape if isinstance(inferred, TensorType) else unknown

    def _common_shape(self, operands: list[ir.Value]) -> Iterable[Size]:
        """What an elementwise op would infer, without reading the op."""
        tensors = (x for x in operands if isinstance(x.type, ir.RankedTensorType))
        first, *others = (self._shapes.get(x) or Tensor(x).shape for x in tensors)
        if all(other == first for other in others):
            return first
        axes = zip(first, *others, strict=True)
        return [next((size for size in axis if isinstance(size, int)), axis[0]) for axis in axes]

    def _name_argument_sizes(self, entry: ir.Block) -> None:
        """Axes of arguments that share a name share a symbol. In a kernel, "2*n" is twice "n"."""
        function = entry.owner.operation
        names = {
            argument: functions.axis_names(function, argument.arg_number, argument.type.rank)
            for argument in filter(_is_dynamic_tensor, entry.arguments)
        }
        named: dict[str, Size] = {}
        for argument, own in names.items():
            for axis, name in enumerate(own):
                if name and name not in named:
                    named[name] = Symbol(name, AxisOf(argument, axis)).expr
        for name in named if KERNEL in function.attributes else ():
            if (multiple := re.fullmatch(r"(\d+)\*(\w+)", name)) and multiple[2] in named:
                named[name] = int(multiple[1]) * named[multiple[2]]
        for argument, own in names.items():
            self._store_shape(argument, map(named.get, own))

    def _infer_size(self, index: ir.Value) -> Size:
        operation = walk.defining(index)
        if operation is not None:
            operands = list(operation.operands)
            if rule := size_rule(operation):
                return rule(*map(self.size, operands))
            if operation.name in {"tensor.dim", "memref.dim"}:
                axis, shaped = self.size(operands[1]), ir.ShapedType(operands[0].type)
                if isinstance(axis, int) and shaped.has_rank and 0 <= axis < shaped.rank:
                    return self.shape(operands[0])[axis]
            elif operation.name == "dlgraph.item":
                contents = self.contents(operands[0])
                if contents is not None:
                    item = contents.item()
                    return int(item) if isinstance(item, int) else item
        return Symbol("?", index, low=-(2**63), high=2**63 - 1).expr

    def _infer_contents(self, tensor: ir.Value) -> Array | None:
        operation = walk.defining(tensor)
        op = None if operation is None else view(operation)
        if op is None or not op.has(Trait.PURE):
            return None
        operands = [self.contents(operand.value) for operand in op.inputs]
        known = [operand for operand in operands if operand is not None]
        if len(known) < len(operands):
            return None
        dynamic = op.parts().sizes
        if not dynamic and all(operand.dtype != object for operand in known):
            with np.errstate(all="ignore"):
                return np.asarray(op.evaluate(*known))
        if dtypes.kind(op.result.dtype) == "float" or (dynamic and known):
            return None
        symbolic = op.evaluate_sizes(*known)
        if symbolic is None:
            return None
        symbolic = np.asarray(symbolic, dtype=object)
        if all(isinstance(item, int) for item in symbolic.flat):
            wrapped = [item % 2**64 for item in symbolic.flat]
            return np.array(wrapped, np.uint64).astype(op.result.dtype).reshape(symbolic.shape)
        wraps = any(isinstance(x, int) and not -(2**63) <= x < 2**63 for x in symbolic.flat)
        if op.result.dtype == dtypes.INT32:
            # TensorFlow's exports pass sizes through int32, and mean the sizes.
            wraps = not all(map(_may_be_an_axis, symbolic.flat))
        return None if wraps or any(map(is_too_long, symbolic.flat)) else symbolic


def _may_be_an_axis(size: Size) -> bool:
    """Rather than a product that is meant to wrap around."""
    limit = 2**31 - 1 if isinstance(size, int) else sizes.LARGEST_SIZE + _MOST_PADDING
    return max(map(abs, sizes.bounds(size))) <= limit


def _can_be_shared(size: Size) -> bool:
    """Whether all the values that give `size` are in a function's own block."""
    origins = sources(size)
    if not origins or None in origins:
        return False
    block, *others = (_block_of(x) for x in origins if x is not None)
    return block.owner.operation.name == "func.func" and all(x == block for x in others)


def _block_of(value: ir.Value) -> ir.Block:
    return value.owner if isinstance(value.owner, ir.Block) else value.owner.operation.block


def _after(values: list[Any]) -> ir.InsertionPoint:
    """Just after the last of some values of one block."""
    last = None
    for operation in filter(None, map(walk.defining, values)):
        last = operation if last is None or last.is_before_in_block(operation) else last
    if last is None:
        return ir.InsertionPoint.at_block_begin(values[0].owner)
    return ir.InsertionPoint.after(last)


def _operands_read(operation: ir.Operation) -> list[ir.Value]:
    """Without the destination, which tells nothing that the op does not."""
    operands, name = list(operation.operands), operation.name
    if (cls := DECLARED.get(name)) and name == cls.destination_name():
        del operands[cls.input_count()]
    return operands


def _new_destination(tensor: ir.Value) -> ir.Value | None:
    """The `empty` that it is written into, which states the shape without a look at the inputs."""
    operation = walk.defining(tensor)
    if (
        operation
        and (cls := DECLARED.get(name := operation.name))
        and name == cls.destination_name()
    ):
        out = operation.operands[cls.input_count()]
        if (source := walk.defining(out)) and source.name == "dltensor.empty":
            return out
    return None


def is_too_long(size: Size, deepest: int = DEEPEST_SIZE) -> bool:
    return isinstance(size, Expr) and (
        size.depth > deepest
        or len(size.symbols) > MOST_ATOMS
        or size.factors > MOST_FACTORS
        or (size.factors > MOST_ATOMS and len([*sizes.atoms(size)]) > MOST_ATOMS)
    )


def _may_abbreviate(size: Size, index: ir.Value) -> bool:
    """What depends on a kernel's counters must go on saying so. Kernels are small, and their
    schedules write sizes anew, so there only depth counts."""
    if not all(x.origin and x.limit is None for x in sizes.symbols(size)):
        return False
    around = walk.ancestors(index.owner.operation)
    is_in_kernel = any(
        x.name == "func.func" and (KERNEL in x.attributes or functions.is_script(x)) for x in around
    )
    return not is_in_kernel or sizes.depth(size) > DEEPEST_SIZE


def abbreviated(size: Size, index: ir.Value) -> Size:
    """A symbol that stands for `index`, whose value is `size`."""
    low, high = sizes.bounds(size)
    return Symbol("?", index, low=max(low, -(2**64)), high=min(high, 2**64)).expr


def _static_shape(value: ir.Value) -> list[int]:
    shape: list[int] = value.type.shape
    return shape


def _is_dynamic_tensor(value: ir.Value) -> bool:
    return isinstance(to := value.type, ir.RankedTensorType | ir.MemRefType) and DYNAMIC in to.shape


def _is_scalar(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType | ir.IntegerType)


def _is_small_tensor(value: ir.Value) -> bool:
    if not isinstance(value.type, ir.RankedTensorType) or _is_dynamic_tensor(value):
        return False
    operation = walk.defining(value)
    declared = operation is not None and operation.name in DECLARED
    return declared and math.prod(_static_shape(value)) <= LARGEST_TRACKED
