"""Runs a model as it is after some of the passes. These are jobs for a worker, which may crash."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.compiler.build import GENERATING, generate_code
from dlcomp.compiler.deferred import Specializer
from dlcomp.compiler.options import Options, Progress
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.stages import OPTIONAL
from dlcomp.dialects.core import functions
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.frontend.specialization import Undecided
from dlcomp.lowering.host.manifest import read_ports
from dlcomp.passes.infra.pipeline import Step
from dlcomp.passes.infra.registry import is_from_plugin
from dlcomp.runtime.bundles import put_together, take_apart, whole_specs
from dlcomp.runtime.container import read_container
from dlcomp.runtime.inputs import prepare_inputs
from dlcomp.runtime.model import Model
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.folders import scratch_folder
from dlcomp.support.sources import Source

Values = dict[str, Any]


@dataclass(frozen=True)
class Stop:
    """The model after the first `count` passes of a compile."""

    name: str
    count: int
    is_native: bool
    """If so, only the passes that native code needs finish the compile. Else it is interpreted."""

    def __str__(self) -> str:
        if self.name == IMPORTED.name:
            return "the import, before any pass"
        if self.name == _LOWERING:
            return "the lowering to native code, without its optional passes"
        return f"pass {self.count}, '{self.name}'"


IMPORTED = Stop("import", 0, is_native=False)
_LOWERING = "lowering"


def list_stops(options: Options, progress: Progress) -> list[Stop]:
    """The places in a compile at which the model can be run."""
    last = len(Pipeline.of(options, end="dltensor").steps)
    steps = list(enumerate(Pipeline.of(options).steps, 1))
    return [
        IMPORTED,
        *(Stop(step.name, count, is_native=False) for count, step in steps[:last]),
        Stop(_LOWERING, last, is_native=True),
        *(Stop(x.name, count, is_native=True) for count, x in steps[last:] if _is_optional(x)),
    ]


def list_inputs(source: Source, options: Options, progress: Progress) -> list[TensorSpec]:
    try:
        return whole_specs(_ports(_import(source, options, progress), "arg"))
    except Undecided as undecided:
        return list(undecided.inputs)


def run_until(
    stop: Stop | None,
    source: Source,
    options: Options,
    inputs: Values,
    threads: int | None,
    progress: Progress,
) -> Values:
    """The outputs at `stop`, or those of the whole compile."""
    module = Specializer(options, lambda _: inputs).compile(lambda x: _import(source, x, progress))
    pipeline = Pipeline.of(options)
    count = stop.count if stop else len(pipeline.steps)
    if stop and not stop.is_native:
        pipeline[:count].run(module, progress)
        progress("interpreting", 1)
        return _interpret(module, inputs)
    pipeline[:count].then(*_needed(pipeline.steps[count:])).run(module, progress)
    progress(GENERATING, 1)
    with scratch_folder() as folder:
        generate_code(module, options).link_to(folder / "model")
        progress("the run", 1)
        return Model(read_container(folder / "model"), threads).run(inputs)


def _is_optional(step: Step) -> bool:
    return step.name in OPTIONAL or is_from_plugin(step.name)


def _needed(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        if step.name == "lower-affine":  # A kernel without a schedule still has its subviews.
            yield Step("expand-strided-metadata")
        if not _is_optional(step):
            yield step


def _import(source: Source, options: Options, progress: Progress) -> ir.Module:
    return Pipeline.of(options, end="import").lower(source, progress)


def _interpret(module: ir.Module, inputs: Values) -> Values:
    arguments, results = _ports(module, "arg"), _ports(module, "res")
    arrays = prepare_inputs(arguments, take_apart(whole_specs(arguments), inputs))
    outputs = put_together(results, [np.asarray(x) for x in interpret(module, arrays)])
    return {spec.name: output for spec, output in zip(whole_specs(results), outputs)}


def _ports(module: ir.Module, group: str) -> list[TensorSpec]:
    with module.context:
        return [port.spec() for port in read_ports(functions.entry(module.operation), group)]
