"""Builds the function of a kernel, whose sizes are in terms of its own arguments."""

import math
from collections.abc import Callable, Collection

from mlir import ir

from dlcomp.dialects.attributes import AXES, KERNEL
from dlcomp.dialects.core import Tensor, current_context, functions, walk
from dlcomp.dialects.core.declare import Op, Trait
from dlcomp.dialects.dlgraph.movement import Reshape, matching_axes
from dlcomp.dialects.dltensor.ops import Empty, IntermediateBuffer, VisibleKeys, into_new
from dlcomp.dialects.dltensor.winograd import WinogradOutput
from dlcomp.dialects.symbolic import Atom, Expr, Size, sizes
from dlcomp.passes.tensor.kernel_bodies import (
    scalar_constant,
    updated_operand,
)
from dlcomp.support.digest import short_key

_NAMED_OPS = 4


class KernelFunction:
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
        updated, position = updated_operand(root), iter(range(len(root.inputs)))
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
            literal = scalar_constant(outer)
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
