"""The values of upstream's constants, which may lie among the resources at the end of a file."""

import math
import re
from functools import cached_property

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.mlir.elementwise import dtype_of

_ALIGNMENT_BYTES = 4
"""A resource begins with its alignment."""


class Constants:
    def __init__(self, module: ir.Operation) -> None:
        self.module = module

    def read(self, attribute: ir.Attribute) -> Tensor:
        dtype, shape = dtype_of(attribute.type), getattr(attribute.type, "shape", [])
        if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
            return build.broadcast(self.read(attribute.get_splat_value()), shape)
        return build.constant(self._elements(attribute, dtype, math.prod(shape)).reshape(shape))

    def of_global(self, use: ir.Operation) -> Tensor:
        """What a `memref.get_global` reads."""
        name = ir.FlatSymbolRefAttr(use.attributes["name"]).value
        attributes = ir.SymbolTable(self.module)[name].attributes
        is_fixed = "constant" in attributes and "initial_value" in attributes
        require(is_fixed, f"the global @{name} must be a constant; pass a buffer as an argument")
        return self.read(attributes["initial_value"])

    def _elements(self, attribute: ir.Attribute, dtype: DType, count: int) -> Array:
        if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr):
            return np.array(attribute.value).astype(dtype)
        if not isinstance(attribute, ir.DenseElementsAttr):
            return self._resource(attribute, dtype, count)
        if dtype.isbuiltin == 1 and dtype != dtypes.BOOL:
            return np.array(attribute).view(dtype)
        return _printed_elements(str(attribute), dtype, count)

    @cached_property
    def _resources(self) -> dict[str, str]:
        """The bindings give them only as text."""
        text = self.module.get_asm().rpartition("{-#")[2]
        return dict(re.findall(r'(?m)^\s*("[^"]*"|\S+): "0x(\w*)"', text))

    def _resource(self, attribute: ir.Attribute, dtype: DType, count: int) -> Array:
        kind, _, name = str(attribute).rpartition("> : ")[0].partition("<")
        require(kind == "dense_resource", f"a constant must be dense, and not {kind}")
        if name not in self._resources:
            hint = "print the module with its weights, which may have been elided"
            raise DlcompError(f"the file does not hold the resource {name}", hint)
        data, size = bytes.fromhex(self._resources[name])[_ALIGNMENT_BYTES:], count * dtype.itemsize
        require(len(data) == size, f"the resource {name} has {len(data)} bytes, and not {size}")
        return np.frombuffer(data, dtype)


def _printed_elements(text: str, dtype: DType, count: int) -> Array:
    """Of a type that the bindings have no buffer for."""
    body = text.partition("<")[2].partition(">")[0]
    if body.startswith('"'):
        data = np.frombuffer(bytes.fromhex(body[3:-1]), np.uint8)
        if dtype == dtypes.BOOL and len(data) < count:
            data = np.unpackbits(data, count=count, bitorder="little")
        return data.view(dtype)
    words = re.findall(r"[^\s,\[\]]+", body)
    if dtype == dtypes.BOOL:
        return np.array([word == "true" for word in words], dtype)
    bits = f"u{dtype.itemsize}"
    numbers = (np.array(int(x, 16), bits).view(dtype) if "x" in x else float(x) for x in words)
    return np.array([*map(float, numbers)]).astype(dtype)
