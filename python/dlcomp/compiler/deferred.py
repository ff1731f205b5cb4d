"""A model that is compiled when it is called, since its inputs decide a rank or name axes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from typing import Any, NoReturn, TypeVar

from dlcomp.compiler.options import Options
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import (
    LARGEST_VALUE,
    MANY,
    Answer,
    Observations,
    Question,
    Undecided,
)
from dlcomp.runtime.arguments import Watch
from dlcomp.runtime.inputs import Array, check_names, prepare_inputs, to_array
from dlcomp.runtime.model import Model
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.locks import ProcessLock

T = TypeVar("T")
Feed = Callable[[Sequence[TensorSpec]], Mapping[str, Array]]
"""Gives inputs for a model that takes these."""

MOST_VARIANTS = 64
"""Beyond it the one used longest ago is unloaded. The cache on disk may still have it."""


class DeferredModel(Model):
    """Compiles once for each distinct set of answers to what the frontend asks."""

    def __init__(
        self, undecided: Undecided, compile: Callable[[Observations], Model], threads: int | None
    ) -> None:
        self._declare(undecided.inputs, undecided.outputs, threads)
        self._undecided, self._metadata = undecided, undecided.metadata
        self._compile = compile
        self._variant = lru_cache(MOST_VARIANTS)(self._compile_or_ask)
        self._compiling = ProcessLock()

    def save(self, path: str | PathLike[str]) -> None:
        raise self._undecided.as_refusal()

    def to_device(self, array: Array) -> NoReturn:
        raise self._undecided.as_refusal()

    def __reduce__(self) -> tuple[Any, ...]:
        return DeferredModel, (self._undecided, self._compile, self._chosen_threads)

    def _compile_or_ask(self, observations: Observations) -> Model | tuple[Question, ...]:
        try:
            return self._compile(observations)
        except Undecided as undecided:
            if set(undecided.questions) <= {question for question, _ in observations}:
                raise DlcompError(undecided.message) from None
            return undecided.questions

    def _try_as_is(self, arrays: Sequence[object], watch: Watch | None) -> None:
        return None

    def _run_by_name(self, inputs: Mapping[str, Any], watch: Watch | None) -> tuple[Any, ...]:
        return self._variant_for(inputs)._run_by_name(inputs, watch)

    def _run_into(
        self, inputs: Mapping[str, Any], watch: Watch | None, out: Mapping[str, Array]
    ) -> dict[str, Any]:
        return self._variant_for(inputs)._run_into(inputs, watch, out)

    def _variant_for(self, inputs: Mapping[str, Any]) -> Model:
        observations: Observations = ()
        found: Model | tuple[Question, ...] = self._undecided.questions
        while not isinstance(found, Model):
            observations += observe(found, self._parameters, inputs)
            with self._compiling():
                found = self._variant(observations)
        return found


class Specializer:
    """For tools that compile a model for one set of inputs, which answer what the frontend asks."""

    def __init__(self, options: Options, feed: Feed) -> None:
        self.options, self._feed = options, feed
        self._inputs: Mapping[str, Array] = {}

    def inputs(self, specs: Sequence[TensorSpec]) -> Mapping[str, Array]:
        self._inputs = self._inputs or self._feed(specs)
        return self._inputs

    def compile(self, attempt: Callable[[Options], T]) -> T:
        """Tries again with more answers in `options`, for as long as the questions are new."""
        while True:
            try:
                return attempt(self.options)
            except Undecided as undecided:
                specs, known = undecided.inputs, self.options.observations
                answers = observe(undecided.questions, specs, self.inputs(specs))
                if set(answers) <= set(known):
                    raise
                self.options = replace(self.options, observations=known + answers)


def observe(
    questions: Sequence[Question], specs: Sequence[TensorSpec], inputs: Mapping[str, Any]
) -> Observations:
    check_names(specs, inputs)
    by_name = {spec.name: spec for spec in specs}
    return tuple(
        (question, _answer(question, spec, inputs.get(spec.name, spec.default)))
        for question in questions
        for spec in [by_name[question.input]]
    )


def _answer(question: Question, spec: TensorSpec, value: Any) -> Answer:
    if spec.is_sequence:
        value = value[0] if isinstance(value, list | tuple) and value else None
    if value is None and (spec.is_sequence or spec.is_optional):
        return 1  # Only its rank can be asked for, and any will do.
    array = to_array(spec, value)
    if question.about == "rank":
        return array.ndim
    shape = spec.shape if spec.has_rank else array.shape
    (array,) = prepare_inputs([TensorSpec(spec.name, spec.dtype, shape)], {spec.name: array})
    if question.about != "value":
        size = int(array.shape[question.axis])
        return size if question.about == "size" else min(size, MANY)
    if array.size > LARGEST_VALUE:
        raise DlcompError(
            f"input {spec.name!r} decides a rank or names axes, so it can have "
            f"at most {LARGEST_VALUE} elements, but has {array.size}"
        )
    return array.shape, array.tobytes()
