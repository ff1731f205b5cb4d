"""Compiles a model in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlir import ir

from dlcomp.compiler.forks import run_in_forks
from dlcomp.compiler.options import STAGES, Options, Progress, silent
from dlcomp.compiler.plugins import load_plugin
from dlcomp.compiler.stages import steps_between
from dlcomp.dialects.core.tensor import current_context
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.io.files import read_module, weight_keys
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.frontend import custom_operators
from dlcomp.lowering.gpu import emulation, nvvm
from dlcomp.lowering.gpu.device_module import take_out
from dlcomp.lowering.host.manifest import Manifest
from dlcomp.lowering.toolchain import object_code
from dlcomp.lowering.toolchain.tools import c_compiler
from dlcomp.lowering.toolchain.units import Unit, units_of
from dlcomp.passes.infra.numerics import Numerics
from dlcomp.passes.infra.pipeline import Step, run_pipeline
from dlcomp.passes.infra.registry import is_from_plugin, load_builtin_passes
from dlcomp.passes.infra.tuned import TUNING
from dlcomp.runtime import host
from dlcomp.runtime.program import EMULATOR, DeviceCode, Program
from dlcomp.support.sources import Source, is_mlir
from dlcomp.target.cpu import Target, find_target

_IMPORTED, _LOWERED = 0.1, 0.5
"""Rough shares of a compile's time."""
_VERIFIED = {"fuse", "convert-to-linalg", "convert-to-runtime"}
"""Upstream's passes follow these, and abort on IR that is not valid, or worse, compile it."""
FIRST_BY_KERNEL = "choose-schedules"
"""From this pass on, no function depends on the body of another."""
GENERATING = "generating code"


@dataclass(frozen=True)
class Unlinked:
    objects: Sequence[bytes]
    program: Program
    """Has all but its library."""

    def link(self, blas: str | None = None) -> Program:
        library = object_code.link(*self.objects, machine=self.program.machine, needed=blas)
        return replace(self.program, library=library)


def build_program(source: Source, options: Options, progress: Progress) -> Program:
    return build_objects(source, options, progress).link(options.blas)


def build_objects(source: Source, options: Options, progress: Progress) -> Unlinked:
    steps = planned_steps(options, STAGES[-1])
    target = find_target(options.target)
    cut = len(steps) if target.device else [x.name for x in steps].index(FIRST_BY_KERNEL)
    c_compiler(target.machine)  # Better to hear that there is none before the work than after.
    if options.blas and target.machine != host.machine():
        raise DlcompError(f"code for {target.machine} cannot use this machine's BLAS library")
    progress("import", 0)
    module = _read(source, options)
    # A user's pass may expect to see the whole model, and the superoptimizer shares out its time.
    is_divisible = not (options.superopt or target.device) and not any(
        is_from_plugin(step.name) for step in steps[cut:]
    )
    run_steps(module, steps[:cut], progress)
    if not (is_divisible and (units := units_of(module))):
        run_steps(module, steps[cut:], lambda name, _: progress(name, _LOWERED))
        progress(GENERATING, _LOWERED)
        return to_objects(module, target)
    progress(GENERATING, _LOWERED)
    compiled = []
    for result in run_in_forks([partial(_compile, unit, steps[cut:], target) for unit in units]):
        compiled.append(result)
        progress(GENERATING, _LOWERED + (1 - _LOWERED) * len(compiled) / len(units))
    codes, (manifest, *_) = zip(*compiled, strict=True)
    return unlinked(module, manifest, codes, target)


def _compile(unit: Unit, steps: list[Step], target: Target) -> tuple[bytes, Manifest | None]:
    module = unit.extract()
    run_steps(module, steps, silent)
    unit.expose(module)
    manifest = Manifest.of(module.operation) if unit.is_entry else None
    return object_code.machine_code(module, target), manifest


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
    steps = (
        []
        if stage == "import"
        else steps_between(
            None, stage, options.target, options.precision, bool(options.blas), options.superopt
        )
    )
    return [step for step in steps if options.winograd or step.name != "use-winograd"]


def _read(source: Source, options: Options) -> ir.Module:
    module = _import(source, options)
    Numerics.requested(fast_math=options.fast_math, precision=options.precision).attach(module)
    if options.tuning is not None:
        module.operation.attributes[TUNING] = ir.StringAttr.get(options.tuning, module.context)
    return module


def _import(source: Source, options: Options) -> ir.Module:
    if isinstance(source, Path) and is_mlir(source):
        if options.shapes:
            raise DlcompError("the shapes of a .mlir file are its function's types; edit those")
        return read_module(source)
    from dlcomp.frontend.onnx import import_onnx  # Importing onnx takes a while.

    with custom_operators.received(options.operators):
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


def to_program(module: ir.Module, target: Target, blas: str | None = None) -> Program:
    return to_objects(module, target).link(blas)


def to_objects(module: ir.Module, target: Target) -> Unlinked:
    """`module` must be at the last stage."""
    manifest = Manifest.of(module.operation)
    device = _device_code(module, target) if target.device else None
    made = unlinked(module, manifest, [object_code.machine_code(module, target)], target)
    return replace(made, program=replace(made.program, device=device))


def _device_code(module: ir.Module, target: Target) -> DeviceCode:
    (code, kernels), name = take_out(module), str(target.device)
    if name == EMULATOR:
        return DeviceCode(name, emulation.to_library(code, target), kernels)
    return DeviceCode(name, nvvm.to_ptx(code, name.partition(":")[2]), kernels)


def unlinked(
    module: ir.Module, manifest: Manifest, codes: Sequence[bytes], target: Target
) -> Unlinked:
    with module.context:
        context = current_context()
        program = Program(
            library=b"",
            weights=[(offset, context.weights[key]) for key, offset in manifest.weights.items()],
            inputs=[port.spec() for port in manifest.inputs],
            outputs=[port.spec() for port in manifest.outputs],
            sites=manifest.sites,
            machine=target.machine,
            features=list(target.features),
            metadata=context.metadata,
        )
    return Unlinked(codes, program)
