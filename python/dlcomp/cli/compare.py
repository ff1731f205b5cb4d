"""Compares results with those of another runtime."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.inputs import Array

if TYPE_CHECKING:
    import onnx

Arrays = dict[str, Array]


def run_oracle(path: Path, inputs: Arrays) -> tuple[str, Arrays]:
    """The name of the best other runtime that can run the model, and its outputs."""
    try:
        return "onnxruntime", _run_onnxruntime(path, inputs)
    except ImportError:
        pass
    except Exception as error:  # onnxruntime's errors have no common base
        click.echo(f"note: onnxruntime cannot run this model: {error}", err=True)
    try:
        return "onnx's reference", run_onnx_reference(load_model(path), inputs)
    except Exception as error:
        raise DlcompError(f"cannot check {path}: onnx's reference fails on it: {error}") from None


def load_model(path: Path) -> onnx.ModelProto:
    import onnx

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The onnxtxt format is experimental")
        return onnx.load(path)


def run_onnx_reference(model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, map(np.asarray, evaluator.run(None, inputs))))


def _run_onnxruntime(path: Path, inputs: Arrays) -> Arrays:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors arrive as exceptions too
    model = load_model(path).SerializeToString() if path.suffix.startswith(".onnxt") else path
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs)))
