"""The functions that `dlcomp` exports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from dlcomp.compiler import driver, jobs
from dlcomp.compiler.arguments import (
    check_options,
    check_recompile,
    check_source,
    check_state,
    check_targets,
)
from dlcomp.compiler.deferred import DeferredModel
from dlcomp.compiler.options import STAGES, Options
from dlcomp.compiler.plugins import load_plugin, plugin_digest
from dlcomp.compiler.recompilation import RecompilingModel, Shapes
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Observations, Undecided
from dlcomp.runtime.arguments import check_choice, check_threads
from dlcomp.runtime.container import Container
from dlcomp.runtime.model import Model
from dlcomp.support.folders import scratch_folder
from dlcomp.support.sources import PrintedModule, Snapshot, Source

if TYPE_CHECKING:
    import onnx
    from mlir import ir
    from torch.export import ExportedProgram

ModelSource: TypeAlias = (
    "str | PathLike[str] | bytes | onnx.ModelProto | ExportedProgram | ir.Module"
)
Logs: TypeAlias = "str | PathLike[str] | Sequence[str | PathLike[str]]"


def compile(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    threads: int | None = None,
    precision: str = "f32",
    target: str | Sequence[str] = "host",
    winograd: bool = True,
    fast_math: bool = False,
    blas: str | PathLike[str] | bool | None = None,
    tuning: Logs | None = None,
    superopt: float = 0,
    recompile: int = 0,
    state: Mapping[str, str] | None = None,
    cache: bool = True,
    plugins: Iterable[str | PathLike[str]] = (),
) -> Model:
    """Compiles a model to native code and loads it.

    If an input decides a rank or names axes, the model is compiled when it is called instead,
    once for each distinct case.

    Args:
        model: The path of an ONNX or `.mlir` file, a serialized ONNX model, a `ModelProto`, or
            a `torch.export.ExportedProgram`.
        shapes: Fixes the shapes of the named inputs; the others stay as the model declares them.
        threads: The most threads for one call; by default, the CPUs that the process may use.
        precision: "f32" computes in the model's own types. With "bf16", float32 matmuls round
            their operands to bfloat16, if the CPU has a dot instruction for it.
        target: The CPU to generate code for, or several, of which loading picks the best; or a GPU.
        winograd: Whether convolutions may use Winograd's algorithm, behind its run-time guard.
        fast_math: Whether floats may be regrouped as real numbers can, with no guard. That may
            overflow, cancel digits or spread a NaN where the written order does not.
        blas: The name or path of a CBLAS library to compute matmuls, or True to find one.
        tuning: A log that `tune` wrote, or several.
        superopt: The seconds in which to search for faster integer code that is proved equal.
        recompile: For at most so many sets of input shapes that are seen often, the model is
            compiled again in the background, with those shapes fixed.
        state: Inputs that a run updates in place, each with the output that replaces it. Those
            outputs are then not returned.
        cache: Whether to look for the result on disk, and to keep it there.
        plugins: Python files or packages that add ops, importers and passes.

    Raises:
        DlcompError: The model or an argument was refused.
        CompilerFault: The compiler or a plugin broke down.
    """
    source = check_source(model)
    threads = check_threads(threads)
    given = plugins, winograd, precision, blas, tuning, threads, superopt
    targets = [check_options(shapes, x, *given, fast_math=fast_math) for x in check_targets(target)]
    targets = [replace(options, state=check_state(state)) for options in targets]
    check_choice("cache", cache, [True, False])
    return compile_checked(source, targets, threads, cache, check_recompile(recompile, targets))


def compile_checked(
    source: Source,
    targets: list[Options],
    threads: int | None,
    cache: bool = True,
    recompile: int = 0,
) -> Model:
    try:
        container = driver.compile_for_targets(source, targets, cache=cache)
    except Undecided as undecided:
        if targets[0].state:
            raise DlcompError(
                undecided.message, "a model with state is compiled before its calls"
            ) from None
        if isinstance(source, Path):
            source = Snapshot.of(source, undecided.external)
        plugins_now = {plugin: plugin_digest(plugin) for plugin in targets[0].plugins}
        compile_late = partial(_compile_late, source, targets, cache, threads, plugins_now)
        # The traceback would keep this frame alive, and with it a second copy of the model.
        return DeferredModel(undecided.with_traceback(None), compile_late, threads)
    if not recompile:
        return Model(container, threads)
    if isinstance(source, PrintedModule):  # Its weights are the module's, which may change.
        source = replace(source, weights=[weight.copy() for weight in source.weights])
    source = source.absolute() if isinstance(source, Path) else source
    with_shapes = partial(_compile_with_shapes, source, targets, cache)
    return RecompilingModel(container, threads, recompile, with_shapes)


def _compile_with_shapes(
    source: Source, targets: list[Options], cache: bool, shapes: Shapes
) -> Container:
    fixed = [replace(options, shapes=dict(sorted(shapes.items()))) for options in targets]
    return driver.compile_for_targets(source, fixed, cache=cache)


def _compile_late(
    source: Source,
    targets: list[Options],
    cache: bool,
    threads: int | None,
    plugins: Mapping[Path, str | None],
    observations: Observations,
) -> Model:
    for plugin, known in plugins.items():
        if plugin_digest(plugin) != known:  # Its variants would not be of one model.
            raise DlcompError(
                f"this call needs a compile, but the plugin {plugin} has changed or is gone",
                "call dlcomp.compile again",
            )
    specialized = [replace(options, observations=observations) for options in targets]
    return Model(driver.compile_for_targets(source, specialized, cache=cache), threads)


def lower(
    model: ModelSource,
    to: str = "dlgraph",
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    precision: str = "f32",
    target: str = "host",
    winograd: bool = True,
    fast_math: bool = False,
    blas: str | PathLike[str] | bool | None = None,
    plugins: Iterable[str | PathLike[str]] = (),
    tuning: Logs | None = None,
) -> ir.Module:
    """Runs the passes of `compile` as far as a stage and returns the IR.

    `to` is "dlgraph", "dltensor", "linalg", "memref" or "llvm". The rest is as for `compile`.
    """
    source = check_source(model)
    options = check_options(
        shapes, target, plugins, winograd, precision, blas, tuning, fast_math=fast_math
    )
    check_choice("to", to, STAGES)
    with scratch_folder() as folder:
        path = folder / "model.mlir"
        driver.run_job(jobs.lower, source, options, to, path)
        from dlcomp.dialects.core.lifetime import keep_while_in_use
        from dlcomp.dialects.io.files import read_module

        try:
            return keep_while_in_use(read_module(path))
        except DlcompError:  # It may have their ops. Otherwise plugins stay out of this process.
            for plugin in options.plugins:
                load_plugin(plugin)
            return keep_while_in_use(read_module(path))
