"""What a compile leaves in a file: a container, or the questions that must be answered first.

The questions are kept so that a model that is compiled when it is called can come wholly from the
cache too. Imports neither MLIR nor onnx.
"""

import pickle
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dlcomp.compiler.cache.dependencies import DATA, FILE, Dependency
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime.container import Container, read_container
from dlcomp.support.digest import digest
from dlcomp.support.sources import Recipe, Source

_QUESTIONS = b"dlcomp questions\n"
"""Then come a line with a digest, and the pickle that it is of."""


def write_questions(path: Path, undecided: Undecided) -> None:
    content = pickle.dumps(undecided)
    path.write_bytes(b"".join([_QUESTIONS, digest(content).encode(), b"\n", content]))


def read_outcome(path: Path, *, is_new: bool = False) -> Container | Undecided:
    """Only for dlcomp's own files: either kind runs code."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(_QUESTIONS)) == _QUESTIONS:
            expected, content = file.readline().strip(), file.read()
            if digest(content).encode() != expected:
                raise DlcompError(f"{path} is damaged")
            undecided: Undecided = pickle.loads(content)
            return undecided
    return read_container(path, mapped=True, is_new=is_new)


def with_sources(
    outcome: Container | Undecided, source: Source, others: Collection[Dependency]
) -> Container | Undecided:
    """Tells a container which files it must not be saved over."""
    if isinstance(outcome, Undecided):
        return outcome
    files = [Path(name) for kind, name in others if kind == FILE]
    if isinstance(source, Recipe):
        files += source.files
    if isinstance(source, Path):
        model = source.absolute()
        files += [model, *(model.parent / name for kind, name in others if kind == DATA)]
    return replace(outcome, sources=tuple(files))
