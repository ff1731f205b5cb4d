"""Compiles a model in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlir import ir

from dlcomp.compiler.options import STAGES, Options, Progress, Source
from dlcomp.compiler.stages import steps_between
from dlcomp.dialects.files import read_module, weight_keys
from dlcomp.dialects.tensor import current_context
from dlcomp.dialects.verify import verify
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.lowering.cpu import codegen
from dlcomp.lowering.cpu.manifest import Manifest
from dlcomp.passes.pipeline import Step, run_pipeline
from dlcomp.passes.registry import is_from_plugin, load_builtin_passes
from dlcomp.passes.target import Target, find_target
from dlcomp.plugins import load_plugin
from dlcomp.program import Program

_IMPORTED, _LOWERED = 0.1, 0.7
"""Rough shares of a compile's time."""
_VERIFIED = {"fuse", "convert-to-linalg", "convert-to-runtime"}
"""Upstream's passes follow these, and abort on IR that is not valid, or worse, compile it."""


def build_program(source: Source, options: Options, progress: Progress) -> Program:
    codegen.find_linker()  # Better to hear of it before the work than after.
    module = lower_source(source, options, STAGES[-1], progress)
    progress("generating code", _LOWERED)
    return to_program(module, find_target(options.target))


def lower_source(source: Source, options: Options, stage: str, progress: Progress) -> ir.Module:
    """`stage` is one of `STAGES`, or "import" for what the frontend gives."""
    steps = planned_steps(options, stage)
    progress("import", 0)
    module = _read(source, options)
    run_steps(module, steps, progress)
    return module


def planned_steps(options: Options, stage: str) -> list[Step]:
    """Loads the plugins, which may add some."""
    find_target(options.target)
    load_builtin_passes()
    for plugin in options.plugins:
        load_plugin(plugin)
    steps = [] if stage == "import" else steps_between(None, stage, options.target)
    return [step for step in steps if options.winograd or step.name != "use-winograd"]


def _read(source: Source, options: Options) -> ir.Module:
    if isinstance(source, Path) and source.suffix == ".mlir":
        if options.shapes:
            raise DlcompError("the shapes of a .mlir file are its function's types; edit those")
        return read_module(source)
    from dlcomp.frontend.onnx import import_onnx  # Importing onnx takes a while.

    return import_onnx(source, options.shapes, options.observations)


def run_steps(module: ir.Module, steps: list[Step], progress: Progress) -> None:
    done = iter(range(len(steps)))

    @contextmanager
    def observe(step: Step, root: ir.Operation) -> Iterator[None]:
        progress(step.name, _IMPORTED + (_LOWERED - _IMPORTED) * next(done) / len(steps))
        yield
        if step.name == "fold-constants":
            current_context().weights.keep_only(weight_keys(module))
        if step.name in _VERIFIED or is_from_plugin(step.name):
            _verify_after(step, root)

    run_pipeline(module.operation, steps, observe)


def _verify_after(step: Step, root: ir.Operation) -> None:
    try:
        verify(root)
    except DlcompError as error:
        raise CompilerFault(f"pass '{step.name}' left invalid IR: {error}") from None


def to_program(module: ir.Module, target: Target) -> Program:
    """`module` must be at the last stage."""
    with module.context:
        manifest, store = Manifest.of(module.operation), current_context().weights
        return Program(
            library=codegen.link(codegen.machine_code(module, target)),
            weights=[(offset, store[key]) for key, offset in manifest.weights.items()],
            inputs=[port.spec() for port in manifest.inputs],
            outputs=[port.spec() for port in manifest.outputs],
            sites=manifest.sites,
            machine=target.machine,
            features=list(target.features),
        )
