"""Writes files so that nobody ever sees half of one."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlcomp.errors import DlcompError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends without an error."""
    if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
        yield path
        return
    path = path.resolve()
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turns a failure to write into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise DlcompError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    with blaming(path), replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
