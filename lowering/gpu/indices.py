"""Computes sizes in 32 bits where their bounds allow: a GPU has no wider integer instructions."""

from mlir import ir

from dlcomp.dialects.symbolic import Apply, Size, SizeWriter, Symbol, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter, varies
from dlcomp.lowering.emit import constant, convert, integer_type


class DeviceWriter(VectorWriter):
    def _write_new(self, size: Size) -> ir.Value:
        # A constant is added last and wide, where it becomes the offset of a load or a store.
        has_constant, is_symbol = () in sizes.terms(size), isinstance(sizes.as_atom(size), Symbol)
        if has_constant or is_symbol or varies(size) or not _fits(size):
            return super()._write_new(size)
        widening = "arith.index_castui" if sizes.bounds(size)[0] >= 0 else "arith.index_cast"
        return convert(widening, _NarrowWriter(self).write(size), ir.IndexType.get())


def _fits(size: Size) -> bool:
    """Sums and products may wrap on the way, but no argument of a function may."""
    functions = (x for x in sizes.atoms(size) if isinstance(x, Apply))
    arguments = (argument for function in functions for argument in function.arguments)
    return max(map(abs, sizes.bounds(size))) < 2**31 and all(map(_fits, arguments))


class _NarrowWriter(SizeWriter):
    def __init__(self, wide: SizeWriter) -> None:
        self._wide = wide

    def write(self, size: Size) -> ir.Value:
        return self._wide.once(("narrow", size), lambda: self._write_new(size))

    def _write_new(self, size: Size) -> ir.Value:
        if isinstance(size, int):
            return constant(size, integer_type(32))
        return super()._write_new(size)

    def symbol(self, symbol: Symbol) -> ir.Value:
        return convert("arith.index_cast", self._wide.write(symbol.expr), integer_type(32))
