"""Writes files so that nobody ever sees half of one, and none is lost or laid open."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dlcomp.errors import DlcompError
from dlcomp.support.janitor import temporary

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` if the block ends without an error.

    A file that is replaced passes on its owner and permissions.
    """
    if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
        yield path
        return
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    with temporary(partial):
        partial.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield partial
        with suppress(FileNotFoundError):
            _copy_access(path, partial)
        partial.replace(path)


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # Only root may give a file away.
            os.chown(new, *owner)
    with suppress(PermissionError):  # Some file systems have no permissions.
        shutil.copystat(old, new)  # This has the access control list too.
        os.utime(new)
        if new.stat().st_gid != status.st_gid:
            new.chmod(status.st_mode & ~stat.S_IRWXG)


def is_same_file(one: Path, other: Path) -> bool:
    """By any spelling or link. Neither need exist."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def spare(inputs: Iterable[Path], output: Path) -> None:
    """Refuses an output that is one of the inputs. Those are looked at only if it exists."""
    for path in inputs if os.path.isfile(output) else ():  # noqa: PTH113  (It never raises.)
        if is_same_file(path, output):
            raise DlcompError(
                f"writing {output} would replace the model or another input, {path}",
                "choose another name for the output",
            )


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
