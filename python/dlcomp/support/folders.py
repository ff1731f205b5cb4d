"""Where dlcomp keeps what it need not compute again, and what it needs only for a while."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from dlcomp.errors import DlcompError
from dlcomp.support.digest import digest
from dlcomp.support.janitor import temporary
from dlcomp.support.locks import no_fork

_SCRATCH = f"dlcomp-scratch-{digest(os.fsencode(os.uname().nodename))[:8]}-"
"""Names the host, since another that shares the temporary folder may not see our locks."""


def cache_folder(part: str = "models") -> Path:
    root = os.environ.get("DLCOMP_CACHE_DIR") or platformdirs.user_cache_dir("dlcomp")
    return Path(root, part)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. It is locked while in use, so that abandoned ones can be told."""
    with ExitStack() as cleanup:
        try:
            with no_fork:
                folder = Path(tempfile.mkdtemp(prefix=_SCRATCH))
            cleanup.enter_context(temporary(folder))
            cleanup.enter_context(_locked(folder, fcntl.LOCK_SH))
        except OSError as error:
            raise DlcompError(
                f"cannot make a temporary folder: {error}", "set TMPDIR to a writable folder"
            ) from None
        _delete_abandoned(folder.parent)
        yield folder


@contextmanager
def writing_to(scratch: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DlcompError(
            f"cannot write the compiled model to {scratch}: {error.strerror}",
            "set TMPDIR to a folder with enough room",
        ) from None


def is_scratch(path: str) -> bool:
    return _SCRATCH in path


def _delete_abandoned(root: Path) -> None:
    """Those whose janitor died with their process, as at a power cut."""
    for folder in root.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            if any(folder.iterdir()):  # An empty one may be about to be locked.
                with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
