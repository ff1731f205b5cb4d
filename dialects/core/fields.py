"""How each kind of field of a declared op is kept in an MLIR operation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.dtypes import Array, DType
from dlcomp.dialects.core.tensor import Sizes, Tensor, cached_in_context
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
    stated = _decode_sizes(source.operation.attributes[name])
    return tuple([next(source.sizes) if size is None else size for size in stated])


@cached_in_context
def _decode_sizes(attribute: ir.Attribute) -> tuple[int | None, ...]:
    return tuple(map(_static_size, _entries(attribute)))


@cached_in_context
def _decode_ints(attribute: ir.Attribute) -> Ints:
    return tuple(ir.IntegerAttr(entry).value for entry in _entries(attribute))


def _entries(attribute: ir.Attribute) -> list[ir.Attribute]:
    """Iterating would end with a C++ exception, which takes longer than all the rest."""
    array = ir.ArrayAttr(attribute)
    return [array[number] for number in range(len(array))]


def _static_size(entry: ir.Attribute) -> int | None:
    if isinstance(entry, ir.IntegerAttr):
        return int(entry.value)
    if ir.StringAttr(entry).value != "?":
        raise ValueError(f"{entry} is not a size")
    return None


def _write_sizes(parts: Parts, name: str, sizes: Sizes) -> None:
    parts.sizes += [size for size in sizes if not isinstance(size, int)]
    parts.attributes[name] = _encode_sizes(
        tuple([n if isinstance(n, int) else None for n in sizes])
    )


@cached_in_context
def _encode_sizes(stated: tuple[int | None, ...]) -> ir.Attribute:
    return ir.ArrayAttr.get([ir.StringAttr.get("?") if n is None else integer(n) for n in stated])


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
    Ints: _attribute("ints", "array", _decode_ints, lambda values: _encode_sizes(tuple(values))),
    int: _attribute("int", "integer", lambda attribute: attribute.value, integer),
    bool: _attribute("bool", "integer", lambda attribute: bool(attribute.value), ir.BoolAttr.get),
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
