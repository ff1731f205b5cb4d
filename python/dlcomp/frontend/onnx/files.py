"""Reads a model file, or says what the file is instead."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto, TensorProto, parser

from dlcomp.errors import DlcompError, NotAModel
from dlcomp.frontend.onnx import limits
from dlcomp.frontend.onnx.inline_data import OWN_FILE, without_large_data
from dlcomp.frontend.onnx.schemas import read_opsets
from dlcomp.frontend.onnx.tensors import LFS_HINT, LFS_POINTER, TensorReader, content_of
from dlcomp.runtime.container import MAGIC
from dlcomp.runtime.program import Metadata
from dlcomp.support.sources import OnnxSource, Snapshot, is_onnx_text

_EXPORT_HINT = "export the model with torch.onnx.export"
_KERAS_HINT = 'export the model with model.export(path, format="onnx")'
_OTHER_FORMATS = (
    (0, MAGIC, "compiled already", "open it with dlcomp.load, or dlcomp run"),
    (0, LFS_POINTER, "a Git LFS pointer", LFS_HINT),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", _EXPORT_HINT),
    (0, b"\x80\x02\x8a", "a PyTorch checkpoint", _EXPORT_HINT),
    *(
        (0, bytes([0x80, n]), "a pickle, such as a PyTorch checkpoint", _EXPORT_HINT)
        for n in (2, 3, 4, 5)
    ),
    (8, b'{"', "a safetensors file, which holds weights but no graph", _EXPORT_HINT),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model", _KERAS_HINT),
    (4, b"TFL3", "a TensorFlow Lite model", "convert it with tf2onnx"),
    (4, b"ORTM", "in ONNX Runtime's own format", "use the .onnx file that it was made from"),
    (0, b"GGUF", "a GGUF file", None),
    (0, b"\x1f\x8b", "a gzip archive", "unpack it first"),
    (0, b"<!", "a web page", "download the raw file, not the page that shows it"),
    (0, b"<html", "a web page", "download the raw file, not the page that shows it"),
)
_LARGEST_PROTOBUF = 2**31 - 1
_IN_MEMORY = "the model", False
_UNREAD_FIELDS = ("doc_string", "metadata_props", "value_info", "training_info")


def read_model(source: OnnxSource) -> ModelProto:
    """External data is left where it is."""
    return _checked(_parse(source, content_of(source), bytes))


def open_model(source: OnnxSource) -> tuple[ModelProto, TensorReader]:
    """Large tensors are left in the model's file too, and only the reader can find them."""
    content = content_of(source)
    return _checked(_parse(source, content, without_large_data)), TensorReader(source, content)


def _checked(model: ModelProto) -> ModelProto:
    _repair_names(model)
    if not model.opset_import:
        model.opset_import.add(version=1)
    if (opset := read_opsets(model.opset_import).get("", 1)) > limits.NEWEST_OPSET:
        raise DlcompError(
            f"the model is of opset {opset}, and the newest known is {limits.NEWEST_OPSET}",
            hint="export it for an older opset, or upgrade dlcomp",
        )
    return model


def external_locations(source: OnnxSource) -> tuple[str, ...]:
    """The files that the model names for its tensors, whether or not it uses those."""
    return tuple(sorted(set(_locations(open_model(source)[0])) - {OWN_FILE}))


def _locations(message: Any) -> Iterator[str]:
    if isinstance(message, TensorProto):
        if message.data_location == TensorProto.EXTERNAL:
            yield {x.key: x.value for x in message.external_data}.get("location", "")
        return
    for field, value in message.ListFields():
        if field.message_type and field.name not in _UNREAD_FIELDS:
            for child in [value] if hasattr(value, "DESCRIPTOR") else value:
                yield from _locations(child)


def read_metadata(model: ModelProto) -> Metadata:
    """Under the names that ONNX Runtime has for them."""
    return {
        "producer_name": model.producer_name,
        "graph_name": model.graph.name,
        "domain": model.domain,
        "description": _as_text(model.doc_string),
        "graph_description": _as_text(model.graph.doc_string),
        "version": model.model_version,
        "custom_metadata_map": {_as_text(x.key): _as_text(x.value) for x in model.metadata_props},
    }


def _parse(
    source: OnnxSource, content: memoryview, to_parse: Callable[[memoryview], bytes]
) -> ModelProto:
    path = source.path if isinstance(source, Snapshot) else source
    name, is_text = (str(path), is_onnx_text(path)) if isinstance(path, Path) else _IN_MEMORY
    if not content:
        raise NotAModel(f"{name} is empty")
    if len(content) > _LARGEST_PROTOBUF:
        _refuse_other_format(name, content)
        raise DlcompError(
            f"{name} is over 2 GB, which an ONNX file cannot be",
            hint="save the model with its weights as external data",
        )
    try:
        if is_text:
            model = parser.parse_model(str(content, "utf-8"))
        else:
            model = ModelProto.FromString(to_parse(content))
    except (DecodeError, parser.ParseError, ValueError) as error:
        _refuse_other_format(name, content)
        if is_text:
            raise NotAModel(f"{name} is not in ONNX's text syntax: {_text_of(error)}") from None
        raise NotAModel(f"{name} is truncated or damaged, or is no ONNX model") from None
    if not model.HasField("graph"):
        _refuse_other_format(name, content)
        raise NotAModel(f"{name} has no graph: it is truncated, or is no ONNX model")
    if model.ir_version >= onnx.IR_VERSION_2017_11_3 and not model.opset_import:
        raise NotAModel(f"{name} names no opset: it is truncated, or was written without one")
    return model


def _refuse_other_format(name: str, content: memoryview) -> None:
    for offset, signature, what, hint in _OTHER_FORMATS:
        if content[offset : offset + len(signature)] == signature:
            raise NotAModel(f"{name} is no ONNX model: it is {what}", hint) from None


def _text_of(error: Exception) -> str:
    detail = error.args[0]
    return " ".join((detail.decode() if isinstance(detail, bytes) else str(error)).split())


def _as_text(text: str | bytes) -> str:
    """Protobuf gives text that is not UTF-8 as bytes. Escaping them keeps equal names equal."""
    return text.decode(errors="backslashreplace") if isinstance(text, bytes) else text


def _repair_names(message: Any) -> None:
    for field in _fields_with_names(message.DESCRIPTOR):
        value = getattr(message, field.name)
        if isinstance(value, bytes):
            setattr(message, field.name, _as_text(value))
        elif field.message_type and hasattr(value, "DESCRIPTOR"):
            if message.HasField(field.name):
                _repair_names(value)
        elif field.message_type:
            for child in value:
                _repair_names(child)
        elif not isinstance(value, str) and bytes in map(type, value):
            value[:] = map(_as_text, list(value))


@cache
def _fields_with_names(descriptor: Any) -> list[Any]:
    fields = (field for field in descriptor.fields if field.name not in _UNREAD_FIELDS)
    return [field for field in fields if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)]
