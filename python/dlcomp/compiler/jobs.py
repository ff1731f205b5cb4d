"""What a worker can be asked to do. The caller imports this too, so heavy imports wait."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dlcomp.compiler.cache.dependencies import DATA, States, recording_plugin_reads
from dlcomp.compiler.cache.outcomes import write_questions
from dlcomp.compiler.options import Options, Progress
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.container import ContainerWriter, write_container
from dlcomp.runtime.program import Program
from dlcomp.support.digest import file_digest
from dlcomp.support.folders import writing_to
from dlcomp.support.sources import PrintedModule, Recipe, Source, is_mlir, weights_path


def compile_to_file(
    source: Source, options: Options, path: Path, cache: bool, progress: Progress
) -> States:
    from dlcomp.compiler.build import build_objects

    with writing_to(path.parent):
        writer = ContainerWriter(path)

    def add_weights(program: Program) -> None:
        with writing_to(path.parent):
            writer.add_weights(program)

    outcome: Program | Undecided
    used: States = {}
    with _recording_data(source) as data, ExitStack() as stack:
        if options.plugins:
            used = stack.enter_context(recording_plugin_reads(source))
        try:
            unlinked = build_objects(source, options, progress, cache=cache, meanwhile=add_weights)
            outcome = unlinked.link()
        except Undecided as undecided:
            from dlcomp.frontend.onnx.files import external_locations

            if isinstance(source, PrintedModule | Recipe):
                raise DlcompError(undecided.message) from None
            undecided.external, outcome = external_locations(source), undecided
    with writing_to(path.parent):
        if isinstance(outcome, Program):
            writer.finish(outcome)
        else:
            write_questions(path, outcome)
    return {**used, **{(DATA, name): state for name, state in data.items()}}


def compile_to_objects(
    source: Source, options: Options, path: Path, progress: Progress
) -> Sequence[bytes]:
    """Writes all but the code to `path`."""
    from dlcomp.compiler.build import build_objects

    unlinked = build_objects(source, options, progress)
    with writing_to(path.parent):
        write_container(path, unlinked.program)
    return unlinked.objects


@contextmanager
def _recording_data(source: Source) -> Iterator[Mapping[str, str | None]]:
    if isinstance(source, Path) and is_mlir(source):
        yield {weights_path(source).name: file_digest(weights_path(source))}
    elif isinstance(source, PrintedModule | Recipe):
        yield {}
    else:
        from dlcomp.frontend.onnx.tensors import noting_external_data

        with noting_external_data() as digests:
            yield digests


def lower(
    source: Source, options: Options, stage: str, path: Path | None, progress: Progress
) -> str:
    """Writes the IR at `stage` to `path`, or else gives its text."""
    from dlcomp.compiler.pipeline import Pipeline
    from dlcomp.dialects.io.files import module_text, write_module

    module = Pipeline.of(options, end=stage).lower(source, progress)
    if path is None:
        return module_text(module)
    write_module(module, path, source if isinstance(source, Path) and is_mlir(source) else None)
    return ""
