"""A value of a linalg op's body, at all points of its loops at once: a tensor and its indices."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.mlir.elementwise import Unraisable, floor_divided
from dlcomp.frontend.nn import arrays

Index = tuple[tuple[int, int], ...]
"""A sum of loops times steps: one loop with a step of 1, or the two loops of a sliding window."""
OUT_OF_BOUNDS = "index {} is out of range for an axis of size {}"


def plain(loops: Iterable[int]) -> tuple[Index, ...]:
    return tuple(((loop, 1),) for loop in loops)


@dataclass(frozen=True)
class Indexed:
    tensor: Tensor
    axes: tuple[Index, ...] = ()
    is_counter: bool = False
    """Whether it is the number of its one loop's iteration."""

    @property
    def loops(self) -> list[int]:
        return [loop for index in self.axes for loop, _ in index]

    @property
    def windows(self) -> list[Index]:
        return [index for index in self.axes if len(index) > 1]

    def merged(self, *groups: Sequence[Index]) -> Tensor:
        """With one axis for each group."""
        places = [[self.axes.index(index) for index in group] for group in groups]
        shape = [sizes.product(self.tensor.shape[axis] for axis in group) for group in places]
        return build.reshape(build.transpose(self.tensor, [x for y in places for x in y]), shape)


def linear(expression: ir.AffineExpr) -> dict[int | None, int] | None:
    """The factor of each loop, with the constant under None."""
    if isinstance(expression, ir.AffineDimExpr):
        return {expression.position: 1}
    if isinstance(expression, ir.AffineConstantExpr):
        return {None: expression.value}
    if not isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
        return None
    if (left := linear(expression.lhs)) is None or (right := linear(expression.rhs)) is None:
        return None
    if isinstance(expression, ir.AffineAddExpr):
        return {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}
    return {x: y * right[None] for x, y in left.items()} if set(right) == {None} else None


def loop_of(expression: ir.AffineExpr) -> int | None:
    return expression.position if isinstance(expression, ir.AffineDimExpr) else None


class Loops:
    def __init__(self, extents: Sequence[Size], first: Sequence[int]) -> None:
        """New tensors have their axes in the order of the loops `first`, and then the others."""
        self.extents, self.order = extents, [*dict.fromkeys([*first, *range(len(extents))])]

    def counter(self, loop: int) -> Indexed:
        return Indexed(build.iota([self.extents[loop]]), plain([loop]), is_counter=True)

    def read(self, x: Tensor, expressions: Sequence[ir.AffineExpr]) -> Indexed:
        forms = [*map(linear, expressions)]
        loops = [loop for form in forms for loop in form or () if loop is not None]
        if len({*loops}) < len(loops) or not all(map(_is_strided, forms)):
            return self.extract(x, [*map(self._evaluate, expressions)])
        axes: list[Index] = []
        for expression, form in zip(expressions, forms):
            assert form is not None
            axis, start = len(axes), form.get(None, 0)
            index = tuple((loop, step) for loop, step in form.items() if loop is not None)
            if (loop := loop_of(expression)) is not None:
                build.check_equal(x.shape[axis], self.extents[loop], "the sizes along one loop")
                x = build.reshape(x, arrays.with_size(x.shape, axis, self.extents[loop]))
            else:
                x = self._strided(x, axis, start, index)
            axes += [index] if len(index) > 1 else plain(loop for loop, _ in index)
        return Indexed(x, tuple(axes))

    def _strided(self, x: Tensor, axis: int, start: int, index: Index) -> Tensor:
        size, last = x.shape[axis], start + sum(y * (self.extents[x] - 1) for x, y in index)
        build.check(sizes.less_equal(last + 1, size), OUT_OF_BOUNDS, last, size)
        match index:
            case ():
                return arrays.entry(x, axis, start)
            case ((loop, step),):
                return build.narrow(x, axis, start, self.extents[loop], step)
        return build.narrow(x, axis, start, size - start)

    def _evaluate(self, expression: ir.AffineExpr) -> Indexed:
        if (loop := loop_of(expression)) is not None:
            return self.counter(loop)
        if isinstance(expression, ir.AffineConstantExpr):
            return Indexed(build.constant(expression.value, INT64))
        for kind, rule in _AFFINE:
            if isinstance(expression, kind):
                return self.apply(
                    rule, [self._evaluate(expression.lhs), self._evaluate(expression.rhs)]
                )
        raise Unraisable

    def extract(self, x: Tensor, indices: Sequence[Indexed]) -> Indexed:
        """`x[indices]`. An axis that a loop of its own walks along is left whole."""
        loops = [loop for index in indices for loop in index.loops]
        whole = {
            axis: index.loops[0]
            for axis, index in enumerate(indices)
            if index.is_counter and loops.count(index.loops[0]) == 1
        }
        for axis, loop in whole.items():
            x = self._strided(x, axis, 0, ((loop, 1),))
        picked = [axis for axis in range(x.rank) if axis not in whole]
        if not picked:
            return Indexed(x, plain(whole.values()))
        counts = [x.shape[axis] for axis in picked]
        for axis, count in zip(picked, counts):
            build.check_range(
                self.expanded(indices[axis]).tensor, 0, count - 1, OUT_OF_BOUNDS, count
            )
        places = self.apply(lambda *each: arrays.ravel(each, counts), [indices[n] for n in picked])
        x, places = build.transpose(x, [*picked, *whole]), self.expanded(places)
        rows = build.reshape(x, [sizes.product(counts), *x.shape[len(picked) :]])
        return Indexed(arrays.take(rows, places.tensor), places.axes + plain(whole.values()))

    def expanded(self, value: Indexed) -> Indexed:
        """With an axis for each loop of a window."""
        x = value.tensor
        for axis, index in reversed([*enumerate(value.axes)]):
            if len(index) > 1:
                shape = [self.extents[loop] for loop, _ in index]
                places = (build.iota(shape, n) * step for n, (_, step) in enumerate(index))
                x = arrays.take(x, build.add(*places), axis)
        return Indexed(x, plain(value.loops))

    def aligned(self, value: Indexed, loops: Sequence[int]) -> Tensor:
        """With an axis for each of `loops`, of size 1 if it does not depend on that."""
        return self.expanded(value).merged(*(plain({x} & {*value.loops}) for x in loops))

    def filled(self, value: Indexed, loops: Sequence[int]) -> Tensor:
        return build.broadcast(self.aligned(value, loops), [self.extents[x] for x in loops])

    def apply(self, rule: Callable[..., Tensor], values: Sequence[Indexed]) -> Indexed:
        forms = {(x.axes, x.tensor.shape) for x in values if x.axes}
        if len(forms) <= 1:
            return Indexed(rule(*(x.tensor for x in values)), next(iter(forms), [()])[0])
        loops = [loop for loop in self.order if any(loop in x.loops for x in values)]
        operands = (self.aligned(x, loops) if x.axes else x.tensor for x in values)
        return Indexed(rule(*operands), plain(loops))


def _is_strided(form: dict[int | None, int] | None) -> bool:
    if form is None or len(form.keys() - {None}) > 2:
        return False
    return all(factor >= (loop is not None) for loop, factor in form.items())


_AFFINE: list[tuple[type[ir.AffineExpr], Callable[..., Tensor]]] = [
    (ir.AffineAddExpr, build.add),
    (ir.AffineMulExpr, build.mul),
    (ir.AffineFloorDivExpr, floor_divided),
    (ir.AffineCeilDivExpr, lambda a, b: -floor_divided(-a, b)),
    (ir.AffineModExpr, lambda a, b: a - floor_divided(a, b) * b),
]
