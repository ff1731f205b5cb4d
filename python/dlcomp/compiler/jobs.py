"""What a worker can be asked to do. The caller imports this too, so heavy imports wait."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dlcomp.compiler.cache import source_folder
from dlcomp.compiler.fingerprint import file_digest
from dlcomp.compiler.options import Options, Progress, Source
from dlcomp.errors import DlcompError
from dlcomp.runtime.container import write_container


def compile_to_file(
    source: Source, options: Options, path: Path, track_sources: bool, progress: Progress
) -> None:
    from dlcomp.compiler.build import build_program

    names = other_files(source) if track_sources else []
    sources = {name: file_digest(source_folder(source) / name) for name in names}
    program = build_program(source, options, progress)
    try:
        write_container(path, program, sources)
    except OSError as error:
        raise DlcompError(
            f"cannot write the compiled model to {path.parent}: {error.strerror}",
            "set TMPDIR to a folder with enough room",
        ) from None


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


def other_files(source: Source) -> list[str]:
    """The names of the files beside a model that hold its weights."""
    if isinstance(source, Path) and source.suffix == ".mlir":
        from dlcomp.dialects.files import weights_path

        return [weights_path(source).name]

    from dlcomp.frontend.onnx.files import parse_model

    try:
        model = parse_model(source)
    except DlcompError:  # the compile will report it
        return []
    entries = (entry for tensor in _tensors(model) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _tensors(message: Any) -> Iterator[Any]:
    """Wherever they are: in initializers, attributes, subgraphs or functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)
