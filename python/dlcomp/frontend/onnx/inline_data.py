"""Makes a model's large tensors refer to their bytes in its own file, as if those were external.

Protobuf's parser would copy each twice, which is most of the time and memory of a large import.
The wire format is at https://protobuf.dev/programming-guides/encoding/.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

OWN_FILE = "\0"
"""The location of such data. No file has this name."""
_FEWEST_BYTES = 1 << 16
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_VARINT = 10
_WAYS_TO_TENSORS: dict[type, dict[int, type]] = {
    ModelProto: {ModelProto.GRAPH_FIELD_NUMBER: GraphProto},
    GraphProto: {
        GraphProto.INITIALIZER_FIELD_NUMBER: TensorProto,
        GraphProto.NODE_FIELD_NUMBER: NodeProto,
    },
    NodeProto: {NodeProto.ATTRIBUTE_FIELD_NUMBER: AttributeProto},
    AttributeProto: {AttributeProto.T_FIELD_NUMBER: TensorProto},
}


class _Field(NamedTuple):
    number: int
    start: int
    payload: int | None
    """Where the contents begin, if the field states their length."""
    end: int


def without_large_data(model: memoryview) -> bytes:
    """The serialized model, with references in place of large data. `ValueError` if it is none."""
    return _rewritten(model, 0, len(model), ModelProto)


def _rewritten(data: memoryview, start: int, end: int, kind: type) -> bytes:
    fields = [*_fields(data, start, end)]
    if kind is TensorProto:
        return _tensor(data, fields)
    parts: list[bytes | memoryview] = []
    for field in fields:
        inner = _WAYS_TO_TENSORS[kind].get(field.number)
        if inner and field.payload is not None and field.end - field.payload >= _FEWEST_BYTES:
            message = _rewritten(data, field.payload, field.end, inner)
            parts += _varint(field.number << 3 | _SIZED), _varint(len(message)), message
        else:
            parts.append(data[field.start : field.end])
    return b"".join(parts)


def _tensor(data: memoryview, fields: Sequence[_Field]) -> bytes:
    raw = [x for x in fields if x.number == TensorProto.RAW_DATA_FIELD_NUMBER]
    tensor = TensorProto.FromString(b"".join(data[x.start : x.end] for x in fields if x not in raw))
    if not raw or (start := raw[-1].payload) is None or tensor.data_location:
        return bytes(data[fields[0].start : fields[-1].end])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ("location", OWN_FILE), ("offset", start), ("length", raw[-1].end - start):
        tensor.external_data.add(key=key, value=str(value))
    return bytes(tensor.SerializeToString())


def _fields(data: memoryview, at: int, end: int) -> Iterator[_Field]:
    while (start := at) < end:
        tag, at = _read_varint(data, at)
        encoding, payload = tag & 7, None
        if encoding == _SIZED:
            length, payload = _read_varint(data, at)
            at = payload + length
        elif encoding == _VARINT:
            _, at = _read_varint(data, at)
        elif encoding in _FIXED_BYTES:
            at += _FIXED_BYTES[encoding]
        else:
            raise ValueError("a field has an unknown encoding")
        if at > end:
            raise ValueError("a field is longer than its message")
        yield _Field(tag >> 3, start, payload, at)


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(data[at : at + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
