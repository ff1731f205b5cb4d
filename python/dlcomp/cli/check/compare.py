"""Compares results with those of another runtime."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.comparison import TOLERANCE, largest_error, relative_error
from dlcomp.runtime.inputs import Array, format_shape
from dlcomp.runtime.ort.replacement import is_replaced
from dlcomp.support.sources import is_onnx_text

if TYPE_CHECKING:
    import onnx

Arrays = dict[str, Array]
Runner = Callable[[Arrays], Arrays]
Case = tuple[Arrays, Arrays]
"""Inputs, and the outputs that they should give."""
Cases = Callable[[Runner], list[Case]]
"""Raises what the runner does, if that can run nothing."""


@dataclass(frozen=True)
class Tolerances:
    wider: Mapping[str, float] = field(default_factory=dict)
    """By output, in a model that rounds."""

    def of(self, name: str) -> float:
        return self.wider.get(name, TOLERANCE)

    @property
    def largest(self) -> float:
        return max(self.wider.values(), default=TOLERANCE)

    def error(self, actual: Array, expected: Array) -> float:
        return rounded_error(actual, expected) if self.wider else relative_error(actual, expected)


def rounded_error(actual: Array, expected: Array) -> float:
    """Integers of one byte are quantized values, which may be a step apart."""
    kind = getattr(expected, "dtype", None)
    if kind in (np.int8, np.uint8) and actual.dtype == kind:
        return relative_error(actual.astype(np.float32), expected.astype(np.float32))
    return relative_error(actual, expected)


def run_oracle(path: Path, cases: Cases) -> tuple[str, list[Case]]:
    """The name of the best other runtime that can run the model, and its outputs."""
    try:
        return "onnxruntime", cases(_onnxruntime(path))
    except ImportError:
        pass
    except DlcompError:
        raise
    except Exception as error:  # onnxruntime's errors have no common base
        click.echo(f"note: onnxruntime cannot run this model: {error}", err=True)
    try:
        return "onnx's reference", cases(partial(run_onnx_reference, load_model(path)))
    except DlcompError:
        raise
    except Exception as error:
        raise DlcompError(f"cannot check {path}: onnx's reference fails on it: {error}") from None


def is_disputed(path: Path, case: Case, cases: Sequence[Case]) -> bool:
    """Whether the two other runtimes agree at other sizes, but not at these.

    Then the model has no meaning at them: ONNX Runtime pools an image that is smaller than the
    window, for one.
    """

    def agree(inputs: Arrays, expected: Arrays) -> bool:
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            outputs = run_onnx_reference(load_model(path), inputs)
            return math.isfinite(largest_error(outputs, expected))
        return False

    others = [other for other in cases if other is not case]
    if not others or agree(*case) or not any(agree(*other) for other in others):
        return False
    shapes = format_shapes(case[0])
    click.echo(f"note: passing over {shapes}, where the other runtimes disagree", err=True)
    return True


def largest_errors(
    path: Path, run: Runner, cases: Sequence[Case], allowed: Tolerances
) -> dict[str, float]:
    """Of each output, over the cases."""
    errors: dict[str, float] = {}
    for case in cases:
        inputs, expected = case
        try:
            found = {name: allowed.error(x, expected[name]) for name, x in run(inputs).items()}
        except DlcompError:
            if is_disputed(path, case, cases):
                continue
            raise
        if all(x <= allowed.of(name) for name, x in found.items()) or not is_disputed(
            path, case, cases
        ):
            errors = {name: max(error, errors.get(name, 0)) for name, error in found.items()}
    return errors


def format_shapes(inputs: Arrays) -> str:
    return ", ".join(f"{name}={format_shape(x.shape)}" for name, x in inputs.items())


def load_model(path: Path, *, weights: bool = True) -> onnx.ModelProto:
    import onnx

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The onnxtxt format is experimental")
        return onnx.load(path, "onnxtxt" if is_onnx_text(path) else "protobuf", weights)


def run_onnx_reference(model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return dict(zip(evaluator.output_names, map(np.asarray, evaluator.run(None, inputs))))


def _onnxruntime(path: Path) -> Runner:
    if is_replaced():
        raise ImportError("dlcomp stands in for it")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors arrive as exceptions too
    # By default it rounds the activations beside 4-bit QDQ weights to int8, unasked.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    # Without VNNI, its default products of bytes saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    model = load_model(path).SerializeToString() if is_onnx_text(path) else path
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs)))
