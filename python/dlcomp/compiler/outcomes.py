"""What a compile leaves in a file: a container, or the questions that must be answered first.

The questions are kept so that a model that is compiled when it is called can come wholly from the
cache too. Imports neither MLIR nor onnx.
"""

import pickle
from contextlib import suppress
from pathlib import Path

from dlcomp.digest import digest
from dlcomp.errors import DlcompError
from dlcomp.program import Program
from dlcomp.runtime.container import Container, read_container, write_container
from dlcomp.specialization import Undecided

_QUESTIONS = b"dlcomp questions\n"
"""Then come a line with a digest, and the pickle that it is of."""


def write_outcome(path: Path, outcome: Program | Undecided) -> None:
    if isinstance(outcome, Program):
        write_container(path, outcome)
    else:
        content = pickle.dumps(outcome)
        path.write_bytes(b"".join([_QUESTIONS, digest(content).encode(), b"\n", content]))


def read_outcome(path: Path) -> Container | Undecided:
    """Only for dlcomp's own files: either kind runs code."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(_QUESTIONS)) == _QUESTIONS:
            expected, content = file.readline().strip(), file.read()
            if digest(content).encode() != expected:
                raise DlcompError(f"{path} is damaged")
            undecided: Undecided = pickle.loads(content)
            return undecided
    return read_container(path)
