"""Plugins: Python files or packages that add ops, importers and passes. Imports no MLIR."""

import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from dlcomp.errors import DlcompError
from dlcomp.support.digest import digest, file_digest

_PACKAGE_FILE = "__init__.py"


def find_plugin(name: str | os.PathLike[str]) -> Path:
    """The file or the package's folder. `name` is its path, or the name that imports it."""
    path = Path(os.fsdecode(name))
    with suppress(OSError, ValueError):
        if path.is_file() or (path / _PACKAGE_FILE).is_file():
            return _whole_package(path.absolute())
    with suppress(ValueError):  # A module that was not imported from a file has no spec.
        spec = isinstance(name, str) and name.isidentifier() and importlib.util.find_spec(name)
        if spec and spec.has_location and spec.origin:
            return _whole_package(Path(spec.origin))
    raise DlcompError(
        f"cannot read the plugin {str(path)!r}: it is no file, package folder or installed package"
    )


def _whole_package(path: Path) -> Path:
    return path.parent if path.name == _PACKAGE_FILE else path


def plugin_digest(path: Path) -> str | None:
    """Of a package, that of all its Python files."""
    if not path.is_dir():
        return file_digest(path)
    files = [(str(x.relative_to(path)), file_digest(x)) for x in sorted(path.rglob("*.py"))]
    return digest(ascii(files).encode())


def load_plugin(path: Path) -> ModuleType:
    """Runs the plugin, unless it has been imported already."""
    path = path.resolve()
    source = path / _PACKAGE_FILE if path.is_dir() else path
    for name in (path.stem, f"plugin:{path}"):
        if _is_imported_from(name, source):
            return sys.modules[name]
    # A package has its own name, by which its modules import each other.
    name = path.name if path.is_dir() else f"plugin:{path}"
    if name in sys.modules:
        raise DlcompError(f"cannot load the plugin {path}: another module is named '{name}'")
    spec = importlib.util.spec_from_file_location(name, source)
    if spec is None or spec.loader is None or not source.is_file():
        raise DlcompError(f"cannot load the plugin {path}: it is not a Python file or package")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    # Python would not notice an edit within the same second, and run the old bytecode.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        spec.loader.exec_module(sys.modules[name])
    except Exception as error:
        del sys.modules[name]
        cause = error.message if isinstance(error, DlcompError) else repr(error)
        raise DlcompError(f"cannot load the plugin {path}: {cause}") from error
    finally:
        sys.dont_write_bytecode = was_off
    return sys.modules[name]


def _is_imported_from(name: str, source: Path) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file is not None and Path(file).resolve() == source
