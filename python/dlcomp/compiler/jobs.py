"""What a worker can be asked to do. The caller imports this too, so heavy imports wait."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dlcomp.compiler.cache import OtherFiles
from dlcomp.compiler.options import Options, Progress, Source
from dlcomp.compiler.outcomes import write_outcome
from dlcomp.digest import file_digest
from dlcomp.errors import DlcompError
from dlcomp.program import Program
from dlcomp.specialization import Undecided


def compile_to_file(source: Source, options: Options, path: Path, progress: Progress) -> OtherFiles:
    from dlcomp.compiler.build import build_program

    outcome: Program | Undecided
    with _noting_other_files(source) as others:
        try:
            outcome = build_program(source, options, progress)
        except Undecided as undecided:
            outcome = undecided
    with writing_to(path.parent):
        write_outcome(path, outcome)
    return others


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
def _noting_other_files(source: Source) -> Iterator[OtherFiles]:
    if isinstance(source, Path) and source.suffix == ".mlir":
        from dlcomp.dialects.files import weights_path

        yield {weights_path(source).name: file_digest(weights_path(source))}
    else:
        from dlcomp.frontend.onnx.tensors import noting_external_data

        with noting_external_data() as digests:
            yield digests


def lower_to_file(
    source: Source, options: Options, stage: str, path: Path, progress: Progress
) -> None:
    from dlcomp.compiler.build import lower_source
    from dlcomp.dialects.files import write_module

    write_module(lower_source(source, options, stage, progress), path)


def lower_to_text(source: Source, options: Options, stage: str, progress: Progress) -> str:
    from dlcomp.compiler.build import lower_source
    from dlcomp.dialects.files import module_text

    return module_text(lower_source(source, options, stage, progress))
