"""Compiled models on disk, one container file each. Imports neither MLIR nor onnx.

There are no locks: an entry appears by a rename, is checked when it is read, and stays usable to
whoever has loaded it. Trouble with the cache is never an error; it only costs a compile.
"""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from dlcomp.atomic import PARTIAL_SUFFIX, replacing
from dlcomp.compiler.fingerprint import compiler_digest, file_digest
from dlcomp.compiler.options import Options, Source
from dlcomp.errors import DlcompError
from dlcomp.runtime import host
from dlcomp.runtime.container import Container, read_container

MAX_BYTES = 4 << 30
MAX_ENTRIES = 4096
ABANDONED_AFTER_SECONDS = 3600
ENTRY_SUFFIX = ".entry"


def cache_folder() -> Path:
    root = os.environ.get("DLCOMP_CACHE_DIR") or platformdirs.user_cache_dir("dlcomp")
    return Path(root, "models")


def source_folder(source: Source) -> Path:
    """What the names of a model's other files are relative to."""
    return source.parent if isinstance(source, Path) else Path()


class CacheEntry:
    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._options = options
        self._path = cache_folder() / (self._key() + ENTRY_SUFFIX)

    def load(self) -> Container | None:
        try:
            container = read_container(self._path)
        except DlcompError:
            return None
        if not self._is_current(container):
            return None
        with suppress(OSError):
            os.utime(self._path)  # the least recently used entries are the first to go
        return container

    def store(self, file: Path, container: Container) -> None:
        """Moves `file`, which holds `container`, into the cache."""
        if self._key() != self._path.stem or not self._is_current(container):
            return  # something was edited during the compile
        with suppress(OSError):
            # Entries are code that will be run, so keep other users out.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._path) as partial:
                shutil.move(file, partial)
            _evict(self._path.parent)

    def _key(self) -> str:
        source, options = self._source, self._options
        if isinstance(source, Path):
            # The name of a .mlir file decides where its weights are.
            model = file_digest(source), source.name if source.suffix == ".mlir" else source.suffix
        else:
            model = hashlib.sha256(source).hexdigest(), ".onnx"
        plugins = [file_digest(plugin) for plugin in options.plugins]
        parts = model, options, plugins, host.identity(), compiler_digest()
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _is_current(self, container: Container) -> bool:
        folder = source_folder(self._source)
        return all(file_digest(folder / name) == was for name, was in container.sources.items())


def _evict(folder: Path) -> None:
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another process is evicting too
            status = path.stat()
            age = time.time() - status.st_mtime
            if path.suffix == ENTRY_SUFFIX:
                entries.append((-status.st_mtime_ns, status.st_size, path))
            elif path.suffix == PARTIAL_SUFFIX and age > ABANDONED_AFTER_SECONDS:
                path.unlink()
    total = 0
    for newer, (_, size, path) in enumerate(sorted(entries)):
        total += size
        if newer >= MAX_ENTRIES or (newer and total > MAX_BYTES):
            path.unlink(missing_ok=True)
