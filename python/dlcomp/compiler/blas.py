"""Finds the CBLAS library that a user asked for. Imports neither MLIR nor onnx."""

import ctypes
import os
from pathlib import Path

from dlcomp.errors import DlcompError

USUAL_NAMES = ("openblas", "mkl_rt", "blis", "armpl_lp64", "flexiblas", "cblas", "blas")
"""The tuned ones first."""
_VERSIONS = ("", ".4", ".3", ".2", ".1", ".0")
"""Without its development package, a library is there only under its version."""
_ROUTINES = ("cblas_sgemm", "cblas_dgemm")
_HINT = "install one (on Debian: apt install libopenblas0), or give the path of its .so file"


def find_blas(blas: object, is_for_gpu: bool = False) -> str | None:
    """The name by which the system's loader knows the library, which stays loaded from now on."""
    if blas is None or blas is False:
        return None
    if is_for_gpu:  # The machine that compiles need not have it.
        if blas is not True and blas != "cublas":
            raise DlcompError(f'for a GPU, blas must be True or "cublas", not {blas!r}')
        return "cublas"
    if blas is True:
        for file in (file for name in USUAL_NAMES for file in _files_of(name)):
            if _problem_with(file) is None:
                return file
        raise DlcompError(f"no CBLAS library was found among {', '.join(USUAL_NAMES)}", _HINT)
    if not isinstance(blas, str | os.PathLike) or not (name := os.fsdecode(blas)):
        raise DlcompError(f"blas must be True, or a library's name or path, not {blas!r}")
    is_path = not isinstance(blas, str) or os.sep in name
    problems = []
    for file in [str(Path(name).absolute())] if is_path else _files_of(name):
        if (problem := _problem_with(file)) is None:
            return file
        problems.append(problem)
    # What is wrong with a file that is there says more than that the others are not.
    problem = min(problems, key=lambda text: "No such file" in text)
    raise DlcompError(f"cannot use the BLAS library {name!r}: {problem}", _HINT)


def _files_of(name: str) -> list[str]:
    stem = f"lib{name.removeprefix('lib')}.so"
    return [name] if ".so" in name else [stem + version for version in _VERSIONS]


def _problem_with(file: str) -> str | None:
    try:
        library = ctypes.CDLL(file)
    except (OSError, ValueError) as error:
        return str(error)
    return next((f"{file} has no {x}" for x in _ROUTINES if not hasattr(library, x)), None)
