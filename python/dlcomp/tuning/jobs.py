"""What a compiler's worker does for the tuner: it builds the harness, and one kernel at a time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from mlir import ir

from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options, Progress
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.stages import FIRST_BY_KERNEL
from dlcomp.compiler.tuning_log import Steps, identity_of
from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import DYNAMIC, dtypes, functions, locations, walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.io.files import module_text
from dlcomp.errors import CompilerFault, DlcompError
from dlcomp.lowering.cpu.heuristics import plan_schedule
from dlcomp.lowering.host import abi
from dlcomp.lowering.host.instrumentation import subjects
from dlcomp.lowering.memory.roles import Role, roles
from dlcomp.lowering.memory.views import is_buffer
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.steps import apply_schedule, fields_of, step_from, to_attribute
from dlcomp.lowering.script.steps import AutoWith
from dlcomp.lowering.toolchain import object_code
from dlcomp.lowering.toolchain.linker import link
from dlcomp.lowering.toolchain.units import Unit
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import Step
from dlcomp.passes.infra.registry import is_from_plugin
from dlcomp.runtime.measuring.trials import Slot, Written
from dlcomp.script.plan import Plan
from dlcomp.support.choices import Choices, Chooser, Decision, Site, departures
from dlcomp.support.sources import Source
from dlcomp.target.cpu import Target, find_target


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str
    """A module of it alone, before it is scheduled."""
    is_script: bool
    needs_plugins: bool
    extents: Sequence[int]
    """Typical ones, of its loops over the result, and then of all the summed ones together."""


@dataclass(frozen=True)
class HarnessInfo:
    slots: Sequence[Slot]
    kernels: Sequence[Kernel]
    sites: Sequence[Site]


@dataclass(frozen=True)
class BuildInput:
    """Asks for a kernel's code: by `steps` if they are given, or by `choices`, or else as it is."""

    kernel: Kernel
    choices: Choices | None = None
    steps: Steps | None = None
    intrinsics: Mapping[str, str] = field(default_factory=dict)
    known: Collection[str] = ()
    """The identities of schedules that are not wanted again."""


@dataclass(frozen=True)
class BuildResult:
    steps: Steps
    decisions: Sequence[Decision]
    library: bytes | None
    """None if the schedule is illegal or known."""


def build_harness(source: Source, options: Options, path: Path, progress: Progress) -> HarnessInfo:
    """Writes the model to `path`, without its kernels."""
    head, tail = Pipeline.of(options).split(FIRST_BY_KERNEL)
    module = head.lower(source, progress)
    with module.context, ir.Location.unknown():
        kernels = {functions.name_of(x): x for x in functions.kernels(module.operation)}
        calls, _ = subjects(functions.entry(module.operation))
        needs_plugins = any(is_from_plugin(step.name) for step in tail.steps)
        info = HarnessInfo(
            [_slot(call, kernels[functions.callee_of(call)]) for call in calls],
            [_describe(unit, needs_plugins) for unit in Unit.of_kernels(module)],
            module.context.sites,
        )
    Pipeline(options, [Step("note-kernels")]).run(module)
    entry = Unit.of_entry(module).extract()
    early, late = tail.split("convert-to-runtime", after=True)
    early.then(Step("call-through-table"), *late.steps).run(entry)
    generate_code(entry, replace(options, blas=None)).link_to(path)  # Only kernels call BLAS.
    return info


def _slot(call: ir.Operation, kernel: ir.Operation) -> Slot:
    word, written = 0, []
    for argument, role in zip(walk.body(kernel).arguments, roles(kernel), strict=True):
        if role is not Role.IN and is_buffer(argument):
            shape = tuple(None if size == DYNAMIC else size for size in argument.type.shape)
            written.append(Written(word, dtypes.from_mlir(argument.type.element_type).name, shape))
        word += len(abi.passed_types(argument.type))
    nodes = locations.node_names(call.location)
    return Slot(functions.name_of(kernel), word + 1, tuple(written), nodes)  # and the context


def _describe(unit: Unit, needs_plugins: bool) -> Kernel:
    (kernel,), extents, summed = unit.kernels, [], 1
    for part in read_parts(kernel)[:1]:
        for name, axis in part.axes.items():
            if part.is_shared(name):
                extents.append(part.typical(axis.extent))
            elif name in part.stages[0].loops:
                summed *= part.typical(axis.extent)
    text, name = module_text(unit.extract()), functions.name_of(kernel)
    return Kernel(name, text, functions.is_script(kernel), needs_plugins, [*extents, summed])


@cache
def _context() -> Context:
    """Making one takes longer than a small kernel's passes."""
    return Context()


def build_kernel(request: BuildInput, options: Options, progress: Progress) -> BuildResult:
    (_, tail), target = Pipeline.of(options).split(FIRST_BY_KERNEL), find_target(options.target)
    with _context() as context, ir.Location.unknown():
        module = ir.Module.parse(request.kernel.text)
        (kernel,) = functions.kernels(module.operation)
        try:
            if not request.kernel.is_script:
                steps, decisions = _schedule_kernel(kernel, request, target)
            elif request.steps is None and request.choices is None:
                steps, decisions = [], []
            else:
                early, tail = tail.split("apply-schedules")
                steps, decisions = _schedule_script(module, request, early)
        except CompilerFault:
            raise
        except DlcompError:
            if not (request.choices or request.steps):
                raise
            return BuildResult([], [], None)
        finally:
            context.analysis.clear()
    if identity_of(steps) in request.known:
        return BuildResult(steps, decisions, None)
    exported = ir.SymbolTable(tail.run(module).operation)[request.kernel.name]
    exported.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>", context)
    code = object_code.machine_code(module, target)
    return BuildResult(steps, decisions, link(code, machine=target.machine, needed=options.blas))


def _schedule_kernel(
    kernel: ir.Operation, request: BuildInput, target: Target
) -> tuple[Steps, list[Decision]]:
    choose = Chooser(request.choices or {})
    if SCHEDULE in kernel.attributes or not (parts := read_parts(kernel)):
        return [], []
    if request.steps is None:
        schedule = plan_schedule(parts, target, choose)
    else:
        schedule = [[*map(step_from, steps)] for steps in request.steps]
    apply_schedule(parts, schedule)
    kernel.attributes[SCHEDULE] = to_attribute(schedule)
    return [[*map(fields_of, steps)] for steps in schedule], choose.decisions


def _schedule_script(
    module: ir.Module, request: BuildInput, early: Pipeline
) -> tuple[Steps, list[Decision]]:
    """Runs the `early` passes too, since only applying the steps shows the decisions."""
    from dlcomp.lowering.script.codegen.apply import apply_to_script  # It needs islpy.

    (script,) = functions.kernels(module.operation)
    (steps,) = request.steps or [[fields_of(AutoWith.of(request.choices or {}))]]
    for intrinsic in walk.nested(script, "builtin.module"):
        erase(intrinsic)
    Plan(tuple(map(step_from, steps)), request.intrinsics).attach(script)
    early.run(module)
    decisions = apply_to_script(script, find_target(early.options.target))
    return request.steps or [[fields_of(AutoWith.of(departures(decisions)))]], decisions
