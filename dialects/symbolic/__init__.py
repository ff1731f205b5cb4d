"""Symbolic sizes, and the analyses of shapes and of value ranges."""

from dlcomp.dialects.symbolic.size_ir import (
    AxisOf,
    SizeWriter,
    emit,
    index_constant,
    opaque,
    origin_of,
    size_rule,
    sources,
)
from dlcomp.dialects.symbolic.sizes import LARGEST_SIZE, Apply, Atom, Expr, Size, Symbol
