"""What a worker can be asked to do. The caller imports this too, so heavy imports wait."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dlcomp.compiler.cache.dependencies import DATA, States, noting_plugins
from dlcomp.compiler.cache.outcomes import write_outcome
from dlcomp.compiler.options import Options, Progress
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.program import Program
from dlcomp.support.digest import file_digest
from dlcomp.support.sources import Source, is_mlir, weights_path


def compile_to_file(source: Source, options: Options, path: Path, progress: Progress) -> States:
    from dlcomp.compiler.build import build_program

    outcome: Program | Undecided
    used: States = {}
    with _noting_data(source) as data, ExitStack() as stack:
        if options.plugins:
            used = stack.enter_context(noting_plugins(source))
        try:
            outcome = build_program(source, options, progress)
        except Undecided as undecided:
            from dlcomp.frontend.onnx.files import external_locations

            undecided.external, outcome = external_locations(source), undecided
    with writing_to(path.parent):
        write_outcome(path, outcome)
    return {**used, **{(DATA, name): state for name, state in data.items()}}


def compile_to_objects(
    source: Source, options: Options, path: Path, progress: Progress
) -> Sequence[bytes]:
    """Writes all but the code to `path`."""
    from dlcomp.compiler.build import build_objects

    unlinked = build_objects(source, options, progress)
    with writing_to(path.parent):
        write_outcome(path, unlinked.program)
    return unlinked.objects


@contextmanager
def writing_to(scratch: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DlcompError(
            f"cannot write the compiled model to {scratch}: {error.strerror}",
            "set TMPDIR to a folder with enough room",
        ) from None


@contextmanager
def _noting_data(source: Source) -> Iterator[Mapping[str, str | None]]:
    if isinstance(source, Path) and is_mlir(source):
        yield {weights_path(source).name: file_digest(weights_path(source))}
    else:
        from dlcomp.frontend.onnx.tensors import noting_external_data

        with noting_external_data() as digests:
            yield digests


def lower_to_file(
    source: Source, options: Options, stage: str, path: Path, progress: Progress
) -> None:
    from dlcomp.compiler.build import lower_source
    from dlcomp.dialects.io.files import write_module

    module = lower_source(source, options, stage, progress)
    write_module(module, path, source if isinstance(source, Path) and is_mlir(source) else None)


def lower_to_text(source: Source, options: Options, stage: str, progress: Progress) -> str:
    from dlcomp.compiler.build import lower_source
    from dlcomp.dialects.io.files import module_text

    return module_text(lower_source(source, options, stage, progress))
