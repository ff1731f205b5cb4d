"""From an exported program to an ONNX model."""

import importlib.util
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.export import ExportedProgram

from dlcomp.errors import DlcompError
from dlcomp.frontend.onnx.size_ranges import KEY as SIZE_RANGES
from dlcomp.frontend.torch.fused import DECOMPOSITIONS

OPSET = 20
MAX_SIZE = 2**63 - 1


def to_onnx(program: ExportedProgram) -> bytes:
    if importlib.util.find_spec("onnxscript") is None:
        raise DlcompError(
            "reading PyTorch programs needs onnxscript", "install dlcomp with its extra `torch`"
        )
    program = without_writes(program)
    if changed := changed_tensors(program):
        raise DlcompError(
            f"the program changes {', '.join(map(repr, changed))} in place, "
            "but a compiled model only gives outputs",
            "call eval() before exporting, return the new value, or use torch.compile",
        )
    with exporting():
        # dlcomp has its own rewrites, which unlike the exporter's keep NaN and small constants.
        exported = torch.onnx.export(program, opset_version=OPSET, optimize=False, verbose=False)
        model = exported.model_proto
    placeholders = {node.name: node.meta.get("val") for node in program.graph.nodes}
    for declared in model.graph.input:
        shape = getattr(placeholders.get(declared.name), "shape", ())
        ranges = [_size_range(program, size) for size in shape]
        declared.metadata_props.add(key=SIZE_RANGES, value=json.dumps(ranges))
    return bytes(model.SerializeToString())


def _size_range(program: ExportedProgram, size: "int | torch.SymInt") -> tuple[int, int]:
    """As in PyTorch's own check, a least size of 2 is only what tracing assumed."""
    found = None if isinstance(size, int) else program.range_constraints.get(size.node.expr)
    if found is None:
        return 0, MAX_SIZE
    return (int(found.lower) if found.lower > 2 else 0), int(min(found.upper, MAX_SIZE))


def without_writes(program: ExportedProgram) -> ExportedProgram:
    """Each write in place becomes a new value, and one to an input or a buffer an output."""
    with exporting():
        return program.run_decompositions(dict(DECOMPOSITIONS))


def changed_tensors(program: ExportedProgram) -> list[str]:
    """Of a program `without_writes`: the inputs, buffers and parameters that it wrote to."""
    outputs = program.graph_signature.output_specs
    return [spec.target for spec in outputs if spec.kind.name.endswith("MUTATION")]


@contextmanager
def exporting() -> Iterator[None]:
    """Keeps PyTorch's notes about itself from the user, and gives its failures our type."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # PyTorch's errors have no common base.
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0]
        raise DlcompError(f"PyTorch cannot export the program to ONNX: {reason}") from error
    finally:
        logger.setLevel(level)
