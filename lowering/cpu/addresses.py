"""Computes each part of an address outside the loops that do not change it.

LLVM sees such a part as one opaque number. Its strength reduction would otherwise try each way to
regroup the terms, which takes over half of its time on dynamic sizes.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mlir import ir

from dlcomp.dialects.symbolic import AxisOf, Size, Symbol, emit, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter, varies
from dlcomp.lowering.emit import integer_type


class AddressWriter(VectorWriter):
    """A depth counts the blocks around a place, within the kernel."""

    def __init__(self) -> None:
        super().__init__()
        self._loops: list[tuple[int, ir.Operation]] = []
        """The serial ones around this place and within its task, and the depth that each is at."""

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        around, owner = self._loops, block.owner.operation
        if owner.name == "scf.forall":
            self._loops = []
        elif owner.name == "scf.for":
            self._loops = [*around, (len(self.written.maps) - 1, owner)]
        try:
            with super().inside(block):
                yield
        finally:
            self._loops = around

    def write(self, size: Size) -> ir.Value:
        if (value := self._find(size)) is not None:
            return value
        return self._hoisted(size, partial(super().write, size))

    def _hoisted(self, size: Size, build: Callable[[], ir.Value]) -> ir.Value:
        """Calls `build` before the outermost loop that does not change `size`."""
        needed = max(map(self._depth_of, sizes.symbols(size)), default=0)
        for number, (depth, loop) in enumerate(self._loops):
            if needed <= depth:
                here = self.written, self._loops
                self.written = ChainMap(*self.written.maps[-1 - depth :])
                self._loops = self._loops[:number]
                with ir.InsertionPoint(loop):
                    value = build()
                self.written, self._loops = here
                return value
        return build()

    def _opaque(self, size: Size) -> ir.Value:
        """A `freeze` costs nothing, and LLVM does not look behind it."""
        if len(sizes.terms(size)) == 1 or varies(size):
            return self.write(size)

        def freeze() -> ir.Value:
            word = emit("arith.index_cast", self.write(size), to=integer_type(64))
            return emit("arith.index_cast", emit("llvm.freeze", word), to=ir.IndexType.get())

        return self._hoisted(size, partial(self.once, ("opaque", size), freeze))

    def _depth_of(self, symbol: Symbol) -> int:
        """From where on it has a value."""
        origin, scopes = symbol.origin, self.written.maps
        if isinstance(origin, AxisOf):
            return 0
        key = symbol.expr
        return len(scopes) - 1 - next((n for n, x in enumerate(scopes) if key in x), 0)

    def _write_new(self, size: Size) -> ir.Value:
        terms = sizes.terms(size)
        if not self._loops or len(terms) == 1 or () in terms:
            return super()._write_new(size)
        innermost = max(sizes.symbols(size), key=lambda x: (self._depth_of(x), x.age))
        moving = sizes.from_terms(
            term for term in terms.items() if any(innermost in x.symbols for x in term[0])
        )
        if moving != size:
            return self.combine("arith.addi", self._opaque(size - moving), self.write(moving))
        if (stride := sizes.slope(size, innermost)) is not None:
            return self.combine("arith.muli", self.write(innermost.expr), self._opaque(stride))
        return super()._write_new(size)
