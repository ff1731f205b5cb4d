"""How each kind of field of a declared op is kept in an MLIR operation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.dtypes import Array, DType
from dlcomp.dialects.core.tensor import Sizes, Tensor
from dlcomp.dialects.symbolic.sizes import Size

Ints = tuple[int, ...]
Tensors = tuple[Tensor, ...]
"""All the operands of a borrowed op. IRDL cannot declare operands of mixed types as a group."""
ResultDType = Annotated[DType, "read from the result's type"]
ResultShape = Annotated[Ints, "read from the result's type, with DYNAMIC for `?`"]


@dataclass
class Source:
    """An operation being read. Its operands are the tensors, then the dynamic sizes."""

    operation: ir.Operation
    tensors: Iterator[ir.Value]
    sizes: Iterator[Size]


@dataclass
class Parts:
    """An operation being put together."""

    tensors: list[ir.Value] = field(default_factory=list)
    sizes: list[Size] = field(default_factory=list)
    attributes: dict[str, ir.Attribute] = field(default_factory=dict)


@dataclass(frozen=True)
class Codec:
    label: str
    read: Callable[[Source, str], Any]
    write: Callable[[Parts, str, Any], None]
    attribute: str | None = None
    """The kind of attribute that IRDL requires, if the field has one."""


def integer(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def _attribute(
    label: str, kind: str, decode: Callable[[Any], Any], encode: Callable[[Any], ir.Attribute]
) -> Codec:
    return Codec(
        label,
        lambda source, name: decode(source.operation.attributes[name]),
        lambda parts, name, value: parts.attributes.update({name: encode(value)}),
        f"#builtin.{kind}",
    )


def _read_sizes(source: Source, name: str) -> Sizes:
    return tuple(
        entry.value if isinstance(entry, ir.IntegerAttr) else _next_size(source, entry)
        for entry in _entries(source.operation.attributes[name])
    )


def _entries(attribute: ir.Attribute) -> list[ir.Attribute]:
    """Iterating would end with a C++ exception, which takes longer than all the rest."""
    array = ir.ArrayAttr(attribute)
    return [array[number] for number in range(len(array))]


def _next_size(source: Source, marker: ir.Attribute) -> Size:
    if ir.StringAttr(marker).value != "?":
        raise ValueError(f"{marker} is not a size")
    return next(source.sizes)


def _write_sizes(parts: Parts, name: str, sizes: Sizes) -> None:
    parts.sizes += [size for size in sizes if not isinstance(size, int)]
    parts.attributes[name] = ir.ArrayAttr.get(
        [integer(size) if isinstance(size, int) else ir.StringAttr.get("?") for size in sizes]
    )


def _decode_array(attribute: ir.DenseElementsAttr) -> Array:
    tensor_type = ir.RankedTensorType(attribute.type)
    dtype = dtypes.from_mlir(tensor_type.element_type)
    if 0 in tensor_type.shape:
        return np.empty(tensor_type.shape, dtype)
    if dtype == dtypes.BOOL and attribute.is_splat:
        # It is stored as one byte, and the bindings would read a bit for each element.
        return np.full(tensor_type.shape, ir.BoolAttr(attribute.get_splat_value()).value)
    return np.array(attribute).astype(dtype).reshape(tensor_type.shape)


def _encode_array(array: Array) -> ir.Attribute:
    signless = dtypes.kind(array.dtype) != "unsigned"
    return ir.DenseElementsAttr.get(np.array(array, order="C"), signless=signless)


def _result_type(source: Source) -> ir.RankedTensorType:
    return ir.RankedTensorType(source.operation.result.type)


CODECS: dict[object, Codec] = {
    Tensor: Codec(
        "tensor",
        lambda source, _: Tensor(next(source.tensors)),
        lambda parts, _, tensor: parts.tensors.append(tensor.value),
    ),
    Tensors: Codec(
        "tensors",
        lambda source, _: tuple(map(Tensor, source.tensors)),
        lambda parts, _, tensors: parts.tensors.extend(tensor.value for tensor in tensors),
    ),
    Sizes: Codec("sizes", _read_sizes, _write_sizes, "#builtin.array"),
    Ints: _attribute(
        "ints",
        "array",
        lambda array: tuple(ir.IntegerAttr(entry).value for entry in _entries(array)),
        lambda values: ir.ArrayAttr.get([integer(value) for value in values]),
    ),
    int: _attribute("int", "integer", lambda attribute: attribute.value, integer),
    float: _attribute("float", "float", lambda attribute: attribute.value, ir.FloatAttr.get_f64),
    str: _attribute("string", "string", lambda attribute: attribute.value, ir.StringAttr.get),
    Array: _attribute("array", "dense_int_or_fp_elements", _decode_array, _encode_array),
    ResultDType: Codec(
        "result's element type",
        lambda source, _: dtypes.from_mlir(_result_type(source).element_type),
        lambda *_: None,
    ),
    ResultShape: Codec(
        "result's shape", lambda source, _: tuple(_result_type(source).shape), lambda *_: None
    ),
}
