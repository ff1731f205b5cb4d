"""Compiles a model in this process: runs its pipeline, and generates code from the result."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mlir import ir

from dlcomp.compiler.backends import backend_for
from dlcomp.compiler.cache.units import UnitCache
from dlcomp.compiler.head_start import head_start
from dlcomp.compiler.options import Options, Progress
from dlcomp.compiler.pipeline import LOWERED, Pipeline
from dlcomp.compiler.stages import FIRST_BY_KERNEL
from dlcomp.compiler.workers.forks import run_in_forks
from dlcomp.errors import DlcompError
from dlcomp.lowering.host.manifest import Manifest
from dlcomp.lowering.toolchain import object_code
from dlcomp.lowering.toolchain.linker import link
from dlcomp.lowering.toolchain.units import Unit, units_of
from dlcomp.passes.infra.registry import is_from_plugin
from dlcomp.runtime import host
from dlcomp.runtime.container import write_container
from dlcomp.runtime.program import Entry, Program
from dlcomp.support.folders import writing_to
from dlcomp.support.sources import Source
from dlcomp.target.cpu import find_target

GENERATING = "generating code"


@dataclass(frozen=True)
class Unlinked:
    objects: Sequence[bytes]
    program: Program
    """Has all but its library."""
    blas: str | None

    def link(self) -> Program:
        library = link(*self.objects, machine=self.program.machine, needed=self.blas)
        return replace(self.program, library=library)

    def link_to(self, path: Path) -> None:
        """Writes a container, in a scratch folder."""
        with writing_to(path.parent):
            write_container(path, self.link())


def build_objects(
    source: Source,
    options: Options,
    progress: Progress,
    *,
    cache: bool = False,
    meanwhile: Callable[[Program], object] = lambda _: None,
) -> Unlinked:
    """`meanwhile` may be given the result's program while forks still compile its kernels."""
    head, target = Pipeline.of(options), find_target(options.target)
    if options.blas and target.machine != host.machine():
        raise DlcompError(f"code for {target.machine} cannot use this machine's BLAS library")
    has_units = "units" in backend_for(options).features
    head, tail = head.split(FIRST_BY_KERNEL) if has_units else (head, head[:0])
    # A user's pass may expect to see the whole model, and the superoptimizer shares out its time.
    needs_whole = options.superopt or any(is_from_plugin(step.name) for step in tail.steps)
    module = head[:0].lower(source, progress)
    kept = UnitCache([target, *map(str, tail.steps)]) if cache and has_units else None

    def fill_cache() -> None:
        for unit in Unit.of_kernels(head.run(module)):
            _compile(unit, tail, kept)

    may_fork = kept and not (needs_whole or options.plugins)
    with head_start(module, fill_cache) if may_fork else nullcontext():
        head.run(module, progress)
    if not has_units or needs_whole or not (units := units_of(module)):
        tail.run(module, lambda name, _: progress(name, LOWERED))
        progress(GENERATING, LOWERED)
        return generate_code(module, options)
    progress(GENERATING, LOWERED)
    codes = []
    for code, manifest in run_in_forks([partial(_compile, unit, tail, kept) for unit in units]):
        codes.append(code)
        if manifest is not None:
            meanwhile(program := _describe(module, manifest, options))
        progress(GENERATING, LOWERED + (1 - LOWERED) * len(codes) / len(units))
    if kept:
        kept.trim()
    return Unlinked(codes, program, options.blas)


def _compile(unit: Unit, tail: Pipeline, kept: UnitCache | None) -> tuple[bytes, Manifest | None]:
    module = unit.extract()

    def code() -> bytes:
        unit.expose(tail.run(module))
        return object_code.machine_code(module, find_target(tail.options.target))

    if unit.is_entry:
        return code(), Manifest.of(module.operation)
    return kept.code_of(str(module), code) if kept else code(), None


def generate_code(module: ir.Module, options: Options) -> Unlinked:
    """`module` must be at the last stage."""
    manifest, target = Manifest.of(module.operation), find_target(options.target)
    device = backend_for(options).device_code(module, target)
    linked = None if device else options.blas
    device = device and replace(device, uses_cublas=options.blas is not None)
    program = replace(_describe(module, manifest, options), device=device)
    return Unlinked([object_code.machine_code(module, target)], program, linked)


def _describe(module: ir.Module, manifest: Manifest, options: Options) -> Program:
    target = find_target(options.target)
    with module.context as context:
        return Program(
            library=b"",
            weights=[(offset, context.weights[key]) for key, offset in manifest.weights.items()],
            inputs=[port.spec() for port in manifest.inputs],
            outputs=[port.spec() for port in manifest.outputs],
            sites=manifest.sites,
            machine=target.machine,
            features=list(target.features),
            metadata=context.metadata,
            loader=backend_for(options).loader,
            entries={
                name: Entry(*([port.spec() for port in side] for side in sides))
                for name, sides in manifest.entries.items()
            },
        )
