"""Computes each part of an address outside the loops that do not change it.

LLVM sees such a part as one opaque number. Its strength reduction would otherwise try each way to
regroup the terms, which takes over half of its time on dynamic sizes.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Apply, Atom, AxisOf, Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter, varies
from dlcomp.lowering.emit import integer_type
from dlcomp.target.cpu import Target


class _Around(NamedTuple):
    depth: int
    """The count of blocks around the op, within the kernel."""
    operation: ir.Operation
    is_loop: bool


class AddressWriter(VectorWriter):
    target: Target

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._around: list[_Around] = []
        """The serial loops and the branches around this place and within its task."""
        self._is_frozen = False

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        outer, owner = self._around, block.owner.operation
        own = _Around(len(self.written.maps) - 1, owner, owner.name == "scf.for")
        self._around = [] if owner.name == "scf.forall" else [*outer, own]
        try:
            with super().inside(block):
                yield
        finally:
            self._around = outer

    def write(self, size: Size) -> ir.Value:
        if (value := self._find(size)) is not None:
            return value
        return self._hoisted(size, partial(super().write, size))

    def flat(self, buffer: ir.Value, count: Size | None = None) -> ir.Value:
        if (value := self._find(("flat", buffer))) is not None:
            return value
        build = partial(super().flat, buffer, count)
        return build() if walk.defining(buffer) else self._hoisted(0, build)

    def _hoisted(self, size: Size, build: Callable[[], ir.Value]) -> ir.Value:
        """Calls `build` before a loop that does not change `size`, and as early as it can.

        The tiles of each size, which are in branches of their own, then share what it builds.
        """
        if not self._around:
            return build()
        needed = max(map(self._depth_of, sizes.symbols(size)), default=0)
        around = [x for x in self._around if needed <= x.depth]
        if not around or (needed and not any(x.is_loop for x in around)):
            return build()
        here = self.written, self._around
        self.written = ChainMap(*self.written.maps[-1 - around[0].depth :])
        self._around = self._around[: -len(around)]
        with ir.InsertionPoint(around[0].operation):
            value = build()
        self.written, self._around = here
        return value

    def _opaque(self, size: Size) -> ir.Value:
        """A `freeze` costs nothing, and LLVM does not look behind it."""
        if self._is_frozen or len(sizes.terms(size)) == 1 or varies(size):
            return self.write(size)
        if (value := self._find(("opaque", size))) is not None:
            return value

        def freeze() -> ir.Value:
            self._is_frozen = True
            word = emit("arith.index_cast", self.write(size), to=integer_type(64))
            self._is_frozen = False
            return emit("arith.index_cast", emit("llvm.freeze", word), to=ir.IndexType.get())

        return self._hoisted(size, partial(self.once, ("opaque", size), freeze))

    def _depth_of(self, symbol: Symbol) -> int:
        """From where on it has a value."""
        origin, scopes = symbol.origin, self.written.maps
        if isinstance(origin, AxisOf) or (origin is not None and walk.is_parameter(origin)):
            return 0
        key = symbol.expr
        for steps_out, scope in enumerate(scopes):
            if key in scope:
                return len(scopes) - 1 - steps_out
        return len(scopes) - 1

    def _write_application(self, atom: Atom) -> ir.Value:
        """LLVM does not find the shift in a signed division that rounds down."""
        match atom:
            case Apply(function="floordiv", arguments=(dividend, int(divisor))):
                if divisor.bit_count() == 1 and not sizes.at_most(0, dividend):
                    bits = divisor.bit_length() - 1
                    return self.combine("arith.shrsi", *self.write_all([dividend, bits]))
        return super()._write_application(atom)

    def _write_new(self, size: Size) -> ir.Value:
        terms = sizes.terms(size)
        if len(terms) == 1 or () in terms or not any(x.is_loop for x in self._around):
            return super()._write_new(size)
        innermost = max(sizes.symbols(size), key=lambda x: (self._depth_of(x), x.age))
        moving = {x: n for x, n in terms.items() if any(innermost in y.symbols for y in x)}
        if len(moving) < len(terms):
            still = self._opaque(size - (part := sizes.from_ordered_terms(moving)))
            return self.combine("arith.addi", still, self.write(part))
        if (stride := sizes.slope(size, innermost)) is not None:
            return self.combine("arith.muli", self.write(innermost.expr), self._opaque(stride))
        return super()._write_new(size)
