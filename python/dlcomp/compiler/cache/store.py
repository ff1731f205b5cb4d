"""Compiled models on disk, one file each. Imports neither MLIR nor onnx.

There are no locks: an entry appears by a rename, is checked when it is read, and stays usable to
whoever has loaded it. Trouble with the cache is never an error; it only costs a compile.

What else a compile depends on is known only once it has run. So it leaves their names in a list
under the model's key, and the entry goes by that key and their states.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dlcomp.compiler.cache.dependencies import Dependency, States, state_of
from dlcomp.compiler.cache.fingerprint import compiler_digest
from dlcomp.compiler.cache.outcomes import read_outcome, with_sources
from dlcomp.compiler.options import Options
from dlcomp.compiler.plugins import plugin_digest
from dlcomp.errors import DlcompError
from dlcomp.frontend.specialization import Undecided
from dlcomp.runtime import host
from dlcomp.runtime.container import Container
from dlcomp.support.atomic import PARTIAL_SUFFIX, replacing
from dlcomp.support.digest import digest, file_digest
from dlcomp.support.folders import cache_folder
from dlcomp.support.sources import Recipe, Snapshot, Source, is_mlir

MAX_BYTES = 4 << 30
MAX_FILES = 4096
ABANDONED_AFTER_SECONDS = 3600
ENTRY_SUFFIX = ".entry"
LIST_SUFFIX = ".names"
_unwritable: set[Path] = set()


class CacheEntry:
    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._options = options
        self._key = self._current_key()
        self._folder = cache_folder()
        self._list = self._folder / (self._key + LIST_SUFFIX)

    def load(self) -> Container | Undecided | None:
        path = self._path(states := self._states(self._listed_names()))
        try:
            outcome = read_outcome(path)
        except DlcompError:
            return None
        with suppress(OSError):  # The least recently used are the first to go.
            os.utime(path)
            os.utime(self._list)
        return with_sources(outcome, self._source, states)

    def store(self, file: Path, others: States) -> None:
        """Moves the outcome in `file` into the cache."""
        if self._current_key() != self._key or self._states(others) != others:
            return  # Something was edited during the compile.
        with _warning_once(self._folder):
            # Entries are code that will be run, so keep other users out.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if others:
                with replacing(self._list) as partial:
                    partial.write_text(json.dumps([*others]))
            with replacing(self._path(others)) as partial:
                for private in (file, partial):  # A folder that was there may be open to all.
                    private.chmod(0o600)
                shutil.move(file, partial)
            evict(self._folder, keep=(self._path(others), self._list))

    def _current_key(self) -> str:
        source, options = self._source, self._options
        model: tuple[str | None, ...]
        if isinstance(source, Path):
            # The name of a .mlir file decides where its weights are.
            model = file_digest(source), source.name if is_mlir(source) else source.suffix
        elif isinstance(source, Recipe):
            model = source.description, *(f"{x.name} {file_digest(x)}" for x in source.files)
        elif isinstance(source, Snapshot):
            model = digest(source.content), source.path.suffix
        else:
            model = (digest(source if isinstance(source, bytes) else source.text.encode()),)
        plugins = [plugin_digest(plugin) for plugin in options.plugins]
        return _name_of(model, options, plugins, host.identity(), compiler_digest())

    def _listed_names(self) -> list[Dependency]:
        try:
            return [(str(kind), str(name)) for kind, name in json.loads(self._list.read_bytes())]
        except (OSError, ValueError, TypeError):
            return []

    def _states(self, names: Iterable[Dependency]) -> States:
        return {name: state_of(name, self._source) for name in names}

    def _path(self, others: States) -> Path:
        return self._folder / (_name_of(self._key, sorted(others.items())) + ENTRY_SUFFIX)


@contextmanager
def _warning_once(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if folder not in _unwritable:
            _unwritable.add(folder)
            print(
                f"warning: dlcomp cannot write to its cache, {folder} ({error.strerror}), so each "
                "process compiles anew; set DLCOMP_CACHE_DIR to a folder that it can",
                file=sys.stderr,
            )


def _name_of(*parts: object) -> str:
    return digest(ascii(parts).encode())


def evict(folder: Path, keep: tuple[Path, ...]) -> None:
    files, now = [], time.time()
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # Another process is evicting too.
            status = path.stat()
            age = now - status.st_mtime
            if path.suffix in (ENTRY_SUFFIX, LIST_SUFFIX):
                files.append((path not in keep, age, status.st_size, path))
            elif path.suffix == PARTIAL_SUFFIX and age > ABANDONED_AFTER_SECONDS:
                path.unlink()
    total = 0
    for count, (may_go, _, size, path) in enumerate(sorted(files), 1):
        total += size
        if may_go and (count > MAX_FILES or total > MAX_BYTES):
            path.unlink(missing_ok=True)
