"""The passes that a compile's options ask for, and the one driver that runs them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mlir import ir

from dlcomp.compiler import stages
from dlcomp.compiler.backends import CPU, Backend, backend_for, backend_of
from dlcomp.compiler.modules import mark_named_state, read_printed
from dlcomp.compiler.options import STAGES, Options, Progress, silent
from dlcomp.compiler.plugins import load_plugin
from dlcomp.dialects.attributes import TUNING
from dlcomp.dialects.core import current_context
from dlcomp.dialects.core.verify import verify, verify_structure
from dlcomp.dialects.io.files import read_module, weight_keys
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.frontend import custom_operators
from dlcomp.passes.infra.numerics import Numerics
from dlcomp.passes.infra.pipeline import Step, parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import PASSES, is_from_plugin, load_builtin_passes
from dlcomp.support.sources import PrintedModule, Recipe, Source, is_mlir
from dlcomp.target.cpu import find_target

IMPORTED, LOWERED = 0.1, 0.5
"""Rough shares of a compile's time."""


@dataclass(frozen=True)
class Pipeline:
    options: Options
    steps: Sequence[Step]

    @classmethod
    def of(cls, options: Options, start: str = "import", end: str = STAGES[-1]) -> Self:
        """From one stage to another, where "import" is what a frontend gives. Loads the plugins."""
        load_builtin_passes(for_cpu_only=backend_of(options.target) is CPU and not options.plugins)
        for plugin in options.plugins:
            load_plugin(plugin)
        backend = backend_for(options)
        order, by_stage = ("import", *STAGES), _with_plugin_passes()
        wanted = order[order.index(start) + 1 : order.index(end) + 1]
        steps = (step for stage in wanted for step in by_stage[stage])
        return cls(options, [x for step in steps for x in _fit(step, options, backend)])

    def __getitem__(self, part: slice) -> Self:
        return replace(self, steps=self.steps[part])

    def split(self, name: str, *, after: bool = False) -> tuple[Self, Self]:
        """Cuts it before the first run of that pass, or after it."""
        cut = [step.name for step in self.steps].index(name) + after
        return self[:cut], self[cut:]

    def then(self, *steps: Step) -> Self:
        return replace(self, steps=[*self.steps, *steps])

    def lower(self, source: Source, progress: Progress = silent) -> ir.Module:
        """Imports a model and runs the passes on it."""
        options = self.options
        is_gpu = find_target(options.target).device is not None  # Refuses an unknown one.
        progress("import", 0)
        if isinstance(source, PrintedModule):
            module = read_printed(source, options.shapes)
        elif isinstance(source, Recipe):
            module = source.build()
        elif isinstance(source, Path) and is_mlir(source):
            if options.shapes:
                raise DlcompError("the shapes of a .mlir file are its function's types; edit those")
            module = read_module(source)
        else:
            from dlcomp.frontend.onnx import import_onnx  # Importing onnx takes a while.

            with custom_operators.received(options.operators):
                module = import_onnx(
                    source,
                    options.shapes,
                    options.observations,
                    is_portable=is_gpu,
                    state=options.state,
                    overrides=options.overrides,
                )
        mark_named_state(module, options.state)
        Numerics.requested(fast_math=options.fast_math, precision=options.precision).attach(module)
        if options.tuning is not None:
            module.operation.attributes[TUNING] = ir.StringAttr.get(options.tuning, module.context)
        return self.run(module, progress)

    def run(self, module: ir.Module, progress: Progress = silent) -> ir.Module:
        """Changes `module` in place, and gives it."""
        done = iter(range(len(self.steps)))

        @contextmanager
        def observe(step: Step, root: ir.Operation) -> Iterator[None]:
            progress(step.name, IMPORTED + (LOWERED - IMPORTED) * next(done) / len(self.steps))
            yield
            if step.name == "fold-constants":
                current_context().weights.keep_only(weight_keys(module))
            if step.name in stages.VERIFIED or is_from_plugin(step.name):
                try:
                    (verify if is_from_plugin(step.name) else verify_structure)(root)
                except DlcompError as error:
                    raise CompilerFault(f"pass '{step.name}' left invalid IR: {error}") from None

        run_pipeline(module.operation, self.steps, observe)
        return module


def _fit(step: Step, options: Options, backend: Backend) -> Iterator[Step]:
    """What a step of `stages.PIPELINES` becomes with these options and their back end."""
    if step.name in stages.ENABLED_BY and not stages.ENABLED_BY[step.name](options):
        return
    for name in backend.passes.get(step.name, [step.name]):
        if name in PASSES and "target" in PASSES[name].options:
            yield Step(name, stages.PASS_OPTIONS.get(name, "target={0.target}").format(options))
        else:
            yield step if name == step.name else Step(name)


def _with_plugin_passes() -> dict[str, list[Step]]:
    """Puts each pass that asks for a place next to the first run of the pass that it names."""
    by_stage = {stage: parse_pipeline(",".join(x)) for stage, x in stages.PIPELINES.items()}
    for added in PASSES.values():
        if (neighbour := added.before or added.after) is None:
            continue
        for steps in by_stage.values():
            if neighbour in (names := [step.name for step in steps]):
                steps.insert(names.index(neighbour) + (added.before is None), Step(added.name))
                break
        else:
            raise DlcompError(
                f"pass '{added.name}' is placed next to '{neighbour}', which never runs"
            )
    return by_stage
