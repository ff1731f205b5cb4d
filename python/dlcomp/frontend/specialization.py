"""Specialization: what a compile must know of the inputs. Imports neither MLIR nor onnx."""

from typing import Any, Literal, NamedTuple

from dlcomp.errors import DlcompError
from dlcomp.runtime.program import Metadata, TensorSpec

LARGEST_VALUE = 64
"""An input with more elements, or with more than one axis, is data: it never causes a compile."""
MANY = 2


class Question(NamedTuple):
    """About an input. A "rough size" is the size, or `MANY` if it is at least that."""

    input: str
    about: Literal["rank", "value", "size", "rough size"]
    axis: int = 0


Answer = int | tuple[tuple[int, ...], bytes]
"""A rank or a size, or else the shape and the bytes of a value."""

Observations = tuple[tuple[Question, Answer], ...]


class Undecided(DlcompError):
    """The model can be compiled once `questions` are answered. It declares these ports."""

    def __init__(
        self,
        message: str,
        questions: tuple[Question, ...],
        inputs: tuple[TensorSpec, ...] = (),
        outputs: tuple[TensorSpec, ...] = (),
        metadata: Metadata | None = None,
        external: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message, "pass shapes=, or use dlcomp.compile, which waits for a call")
        self.questions, self.inputs, self.outputs = questions, inputs, outputs
        self.metadata = metadata or {}
        self.external = external
        """The locations of the model's external data."""

    def as_refusal(self) -> DlcompError:
        """For what must be compiled ahead of any call."""
        needs_value = any(question.about == "value" for question in self.questions)
        return DlcompError(
            f"the model cannot be compiled ahead of a call: {self.message}",
            "make that input a constant of the model"
            if needs_value
            else "fix its shape, with shapes= or --shape",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        known = self.inputs, self.outputs, self.metadata, self.external
        return Undecided, (self.message, self.questions, *known)
