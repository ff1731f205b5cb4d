"""What an `InferenceSession` needs of the compiler, besides what `dlcomp.compile` takes."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dlcomp import api
from dlcomp.compiler.arguments import check_options, check_source, check_targets
from dlcomp.errors import DlcompError, require
from dlcomp.runtime.arguments import check_path, check_threads
from dlcomp.runtime.container import is_container
from dlcomp.runtime.model import Model
from dlcomp.runtime.ort.overrides import Overrides
from dlcomp.support.atomic import blaming, replacing, spare

_UNLIKELY = np.array([-1, 2**15 - 1, 3], np.int16)


def compile_for_session(
    source: object, overrides: Overrides, state: Mapping[str, str], threads: int | None, target: str
) -> Model:
    each = (check_options(None, name, (), True) for name in check_targets(target))
    targets = [replace(x, overrides=overrides, state=dict(sorted(state.items()))) for x in each]
    return api.compile_checked(check_source(source), targets, check_threads(threads))


def write_for_session(source: Path | bytes, overrides: Overrides, destination: object) -> None:
    """For `optimized_model_filepath`: a model that means the same, since ours is native code."""
    import onnx
    from onnx.external_data_helper import load_external_data_for_model

    from dlcomp.frontend.onnx.files import read_model
    from dlcomp.frontend.onnx.overrides import apply_overrides

    path = check_path(destination)
    is_onnx = path.suffix.lower() != ".ort" and not is_container(source)
    require(is_onnx, f"cannot write {path}: only an ONNX model can be written, as an ONNX file")
    apply_overrides(model := read_model(source), overrides)
    if isinstance(source, Path):
        spare([source], path)
        load_external_data_for_model(model, str(source.parent))
    require(model.ByteSize() < onnx.checker.MAXIMUM_PROTOBUF, f"{path} would be over 2 GB")
    with blaming(path), replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())


def check_foreign_options(source: Path | bytes, options: Any) -> None:
    """ONNX Runtime's own options do not tell which initializers they replace. A model of nothing
    but initializers of the same names shows whether they do.
    """
    if is_container(source) or (runtime := sys.modules.get("onnxruntime")) is None:
        return
    from onnx import helper, numpy_helper

    from dlcomp.frontend.onnx.files import open_model

    names = [tensor.name for tensor in open_model(source)[0].graph.initializer]
    tensors = [numpy_helper.from_array(_UNLIKELY, name) for name in names]
    outputs = [helper.make_tensor_value_info(x.name, x.data_type, None) for x in tensors]
    graph = helper.make_graph([], "initializers", [], outputs, tensors)
    probe = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    quiet = {"optimized_model_filepath": "", "enable_profiling": False, "log_severity_level": 4}
    before = {name: getattr(options, name) for name in quiet}
    try:
        for name, value in quiet.items():
            setattr(options, name, value)
        # A program may have put our session in the place of the package's own.
        session = runtime.capi.onnxruntime_inference_collection.InferenceSession
        found = session(probe.SerializeToString(), options).run(None, {}) if names else []
        is_unchanged = all(np.array_equal(x, _UNLIKELY) for x in found)
    except Exception:  # Its errors have no common base.
        is_unchanged = False
    finally:
        for name, value in before.items():
            setattr(options, name, value)
    if not is_unchanged:
        cause = (
            "these options are ONNX Runtime's own, and replace initializers that dlcomp cannot read"
        )
        raise DlcompError(cause, "use dlcomp.SessionOptions, or dlcomp.replace_onnxruntime()")
