"""Compares dlcomp with ONNX Runtime, and with onnx's reference where that cannot or disagrees.

Each of the two has faults, so a result is accepted if either gives it.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, printer
from onnx.reference import ReferenceEvaluator

import dlcomp
from interpreted import run_interpreted
from merged import merge
from variations import movement, pointwise, products  # noqa: F401 (they register the recipes)
from variations.draw import Draw

_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 2e-5}
"""ONNX Runtime computes some doubles with single-precision constants."""

onnxruntime.set_default_logger_severity(4)


def _onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def _reference(model, inputs):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(model).run(None, inputs)


def _difference(actual, expected):
    for number, (x, y) in enumerate(zip(actual, map(np.asarray, expected))):
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            return f"output {number} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        is_close = x == y
        if tolerance := _TOLERANCES.get(y.dtype.name):
            typical = np.abs(y[np.abs(y) < 1e3]).mean(dtype="f8") if np.any(np.abs(y) < 1e3) else 0
            is_close = np.isclose(x, y, tolerance, tolerance * (typical + 0.1), equal_nan=True)
        if not is_close.all():
            return f"output {number} has {x[~is_close][:4]} for {y[~is_close][:4]}"
    return None


@dataclass
class Variation:
    name: str
    node: NodeProto
    opset: int
    arrays: dict[str, np.ndarray]
    forms: list[str]
    model: ModelProto
    static_model: ModelProto

    @classmethod
    def draw(cls, operator, seed):
        d = Draw(operator, seed)
        node, arrays = d.node()
        forms = [d.choice(["constant", "static", "dynamic", "dynamic"]) for _ in arrays]
        models = d.model(node, arrays, forms), d.model(node, arrays, ["static"] * len(arrays))
        return cls(f"{operator}_{seed}", node, d.opset, arrays, forms, *models)

    @property
    def inputs(self):
        return {value.name: self.arrays[value.name] for value in self.model.graph.input}

    def opinions(self):
        for name, oracle in (("ONNX Runtime", _onnxruntime), ("the reference", _reference)):
            try:
                yield name, oracle(self.static_model, self.arrays)
            except Exception:  # They raise anything for what they lack.
                continue

    def objection(self, outputs):
        """None, or how `outputs` differ. They may be the error that was raised instead."""
        found = []
        for name, expected in self.opinions():
            difference = (
                outputs if isinstance(outputs, Exception) else _difference(outputs, expected)
            )
            if difference is None:
                return None
            found.append(f"against {name}: {difference}")
        return "\n  ".join([str(self), *found]) if found else None

    def __str__(self):
        inputs = (
            f"{form} {x.dtype}{list(x.shape)}" + (f" {x.tolist()}" if 0 < x.size <= 8 else "")
            for form, x in zip(self.forms, self.arrays.values())
        )
        node = " ".join(printer.to_text(self.node).split())
        return f"{self.name}, opset {self.opset}: {node} on {', '.join(inputs)}"


def _attempt(run, *arguments, **options):
    try:
        return run(*arguments, **options)
    except dlcomp.DlcompError as error:
        return error


def interpreted_objections(variations):
    results = (_attempt(run_interpreted, each.model, each.inputs) for each in variations)
    return [*filter(None, map(Variation.objection, variations, results))]


def compiled_objections(variations):
    """Compiles them as one model, and in halves if that is refused."""
    # A node that neither runs may be invalid, and its refusal would take the others with it.
    if not (variations := [each for each in variations if next(each.opinions(), None)]):
        return []
    if len(variations) == 1:
        model, inputs = variations[0].model, variations[0].inputs
    else:
        models = {each.name: each.model for each in variations}
        joined = _attempt(merge, models, {each.name: each.inputs for each in variations})
        if isinstance(joined, Exception):
            return _in_halves(variations)
        model, inputs = joined
    outputs = _attempt(dlcomp.backend.run_model, model, inputs, cache=False)
    if isinstance(outputs, Exception):
        if len(variations) > 1:
            return _in_halves(variations) or [f"only together: {outputs}"]
        results = [outputs]
    else:
        remaining = iter(outputs)
        results = [[next(remaining) for _ in each.node.output] for each in variations]
    return [*filter(None, map(Variation.objection, variations, results))]


def _in_halves(variations):
    middle = len(variations) // 2
    return compiled_objections(variations[:middle]) + compiled_objections(variations[middle:])
