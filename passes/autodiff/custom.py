"""A mark on some tensors that gives them a VJP other than that of the ops which computed them.

A declared op has one result, so the mark is upstream's op from any values to any others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.attributes import CUSTOM_GRADIENT
from dlcomp.dialects.core import Tensor, current_context
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.marks import StopGradient
from dlcomp.errors import require

NAME = "builtin.unrealized_conversion_cast"
Rule = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]


@dataclass(frozen=True)
class Mark:
    outputs: Sequence[Tensor]
    inputs: Sequence[Tensor]
    saved: Sequence[Tensor]
    rule: Rule
    """From `saved` and the outputs' cotangents, those of the inputs."""

    def build(self) -> list[Tensor]:
        """Gives the outputs."""
        rules = current_context().gradient_rules
        outputs = [StopGradient(x).build() for x in self.outputs]
        operation = ir.Operation.create(
            NAME,
            [x.value.type for x in outputs],
            [x.value for x in (*outputs, *self.inputs, *self.saved)],
            {CUSTOM_GRADIENT: ir.DenseI64ArrayAttr.get([len(rules), len(self.inputs)])},
        )
        rules.append(self.rule)
        return [build.reshape(Tensor(x), y.shape) for x, y in zip(operation.results, outputs)]


def is_mark(operation: ir.Operation) -> bool:
    return operation.name == NAME and CUSTOM_GRADIENT in operation.attributes


def read(operation: ir.Operation) -> Mark:
    number, count = ir.DenseI64ArrayAttr(operation.attributes[CUSTOM_GRADIENT])
    rules = current_context().gradient_rules
    require(number < len(rules), "a custom VJP is Python, which printed IR does not have")
    operands, first = [*map(Tensor, operation.operands)], len(operation.results)
    inputs, saved = operands[first : first + count], operands[first + count :]
    return Mark(operands[:first], inputs, saved, rules[number])
