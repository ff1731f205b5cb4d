"""What a compile reads besides the model's own file. Imports neither MLIR nor onnx."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dlcomp.compiler.cache.fingerprint import PACKAGE
from dlcomp.support.digest import digest, file_digest
from dlcomp.support.folders import cache_folder, is_scratch
from dlcomp.support.sources import Snapshot, Source

DATA, FILE, MODULE = "data", "file", "module"
Dependency = tuple[str, str]
"""A kind and a name: data by its place beside the model, a file by its path, or a module."""
States = Mapping[Dependency, str | None]
"""A file's digest, or the file that importing a module finds. None if there is none."""

_FINGERPRINTED = ("mlir", "onnx", "numpy", "ml_dtypes", "islpy")
_STANDARD_LIBRARY = f"{Path(os.__file__).parent}{os.sep}"


def state_of(dependency: Dependency, source: Source) -> str | None:
    kind, name = dependency
    if kind == MODULE:
        return _origin(name, sys.path)
    if kind == FILE:
        return file_digest(Path(name))
    if isinstance(source, Snapshot):
        return digest(source.external[name]) if name in source.external else None
    return file_digest(source.parent / name) if isinstance(source, Path) else None


def _origin(module: str, path: list[str]) -> str | None:
    if spec := importlib.machinery.PathFinder.find_spec(module, path):
        return os.path.realpath(spec.origin or next(iter(spec.submodule_search_locations or ".")))
    return None


@contextmanager
def recording_plugin_reads(source: Source) -> Iterator[States]:
    """Collects the modules that this process imports, or tries to, and the files that it reads.

    Python cannot remove the hook that sees them, so this is for a worker that is not kept.
    """
    recorder = _Recorder(source)
    sys.addaudithook(recorder.audit)
    sys.meta_path.insert(0, recorder)
    # Python would not notice an edit within the same second, and run the old bytecode.
    sys.dont_write_bytecode = True
    yield recorder.states
    for name, module in list(sys.modules.items()):  # native ones, and those of an earlier job
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and recorder.record_file(file):
            recorder.find_spec(name)
    recorder.is_listening = False


class _Recorder:
    def __init__(self, source: Source) -> None:
        self.states: dict[Dependency, str | None] = {}
        self.is_listening = True
        self._import_path = list(sys.path)  # A plugin may add to it, but the caller's will not.
        self._ignored = {str(source.absolute())} if isinstance(source, Path) else set()
        specs = filter(None, map(importlib.util.find_spec, _FINGERPRINTED))
        packages = [x for spec in specs for x in spec.submodule_search_locations or ()]
        folders = [PACKAGE, *packages, cache_folder("native").absolute(), "/proc", "/sys"]
        self._ignored_folders = tuple(f"{folder}{os.sep}" for folder in folders)

    def find_spec(self, name: str, *_: object) -> None:
        package = name.partition(".")[0]
        if (MODULE, package) not in self.states:
            self.states[MODULE, package] = _origin(package, self._import_path)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.is_listening and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
            if arguments[2] & os.O_ACCMODE == os.O_RDONLY:
                self.record_file(path)
            else:  # It is a result.
                self._ignored.add(path)
                self.states.pop((FILE, path), None)

    def record_file(self, path: str) -> bool:
        """Whether it counts."""
        with suppress(ValueError):
            path = importlib.util.source_from_cache(path)
        is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
        if is_standard or is_scratch(path) or path.startswith(self._ignored_folders):
            return False
        if path not in self._ignored and (FILE, path) not in self.states:
            self.states[FILE, path] = None  # Reading it comes back here.
            self.states[FILE, path] = file_digest(Path(path))
        return True
