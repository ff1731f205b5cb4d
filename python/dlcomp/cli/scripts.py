"""Kernel scripts on the command line, as FILE.py:NAME."""

import runpy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlcomp.cli.arrays import read_arrays
from dlcomp.errors import DlcompError
from dlcomp.script import Script, placeholder


@dataclass(frozen=True)
class FoundScript:
    path: Path
    names: Mapping[str, Any]
    script: Script

    def function(self, name: str) -> Any:
        if not callable(self.names.get(name)):
            raise DlcompError(f"{self.path} has no function {name!r}")
        return self.names[name]

    def examples(self, shapes: Mapping[str, tuple[int, ...]], files: Sequence[str]) -> list[Any]:
        parameters = self.script.signature.parameters
        given = {x: placeholder(y) for x, y in shapes.items()} | read_arrays(files, [*parameters])
        defaults = {x.name: x.default for x in parameters.values() if x.default is not x.empty}
        if unknown := given.keys() - parameters.keys():
            raise DlcompError(f"{self.script.name} has no parameter {min(unknown)!r}")
        if missing := [x for x in parameters if x not in given | defaults]:
            hint = f"add --shape {missing[0]}=64x64, or --input"
            raise DlcompError(f"{self.script.name} needs an example of {missing[0]!r}", hint)
        return [(defaults | given)[name] for name in parameters]


def script_in_file(argument: Path) -> FoundScript | None:
    """None if `argument` names no Python file. The name may be left out if it has one script."""
    file, colon, name = str(argument).rpartition(":")
    path, name = (Path(file), name) if colon and file.lower().endswith(".py") else (argument, "")
    if path.suffix.lower() != ".py":
        return None
    try:
        names = runpy.run_path(str(path))
    except DlcompError:
        raise
    except Exception as error:
        raise DlcompError(f"cannot run {path}: {type(error).__name__}: {error}") from None
    scripts = [x for x, value in names.items() if isinstance(value, Script)]
    if name not in scripts and (name or len(scripts) != 1):
        problem = f"has no script {name!r}" if name else f"has {len(scripts)} scripts"
        hint = f"name one of {', '.join(scripts)}, as in {path}:{scripts[0]}" if scripts else None
        raise DlcompError(f"{path} {problem}", hint)
    return FoundScript(path, names, names[name or scripts[0]])
