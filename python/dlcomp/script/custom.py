"""A script as the meaning of an ONNX operator."""

from dataclasses import dataclass
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.errors import DlcompError
from dlcomp.script.definition import Definition
from dlcomp.script.invocation import call_in_model
from dlcomp.script.plan import Plan
from dlcomp.script.source import ScriptError


@dataclass(frozen=True)
class CustomOperator:
    """The node's inputs are the first arguments, and its attributes are passed by name."""

    script: Definition
    plan: Plan

    def __call__(self, node: object, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        if not all(x is None or isinstance(x, Tensor) for x in inputs):
            raise DlcompError(f"the script {self.script.name} takes tensors only")
        arguments = self.script.bind(inputs, attributes)
        try:
            results = call_in_model(self.script, arguments, self.plan.attach)
        except ScriptError as error:  # As a plain one, it gets the node's name too.
            raise DlcompError(error.message, error.hint) from None
        results = results if isinstance(results, tuple) else (results,)
        if not all(x is None or isinstance(x, Tensor) for x in results):
            raise DlcompError(f"the script {self.script.name} must return an array for each output")
        return list(results)
