"""A folder of the models that sessions compiled once, for a machine with only the runtime.

`DLCOMP_PREPARED` names it. While `DLCOMP_PREPARE_FOR` names targets, sessions fill it.
"""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from dlcomp.runtime.model import Model, load
from dlcomp.support.atomic import blaming, write_text

FOLDER, TARGETS = "DLCOMP_PREPARED", "DLCOMP_PREPARE_FOR"


def prepared_or(
    compile: Callable[[str], Model], source: Path | bytes, variant: str, threads: int | None
) -> Model:
    """`compile` takes the targets. `variant` says all else that the model depends on."""
    if not (folder := os.environ.get(FOLDER)):
        return compile("host")
    own = _digest(source) if isinstance(source, Path) else hashlib.sha256(source).hexdigest()
    path = Path(folder, hashlib.sha256(f"{own} {variant}".encode()).hexdigest() + ".dlc")
    beside, listing = (
        source.absolute().parent if isinstance(source, Path) else Path(),
        path.with_suffix(".json"),
    )
    if targets := os.environ.get(TARGETS):
        model = compile(targets)
        with blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
        external = {os.path.relpath(x, beside): _digest(x) for x in model._container.sources[1:]}
        write_text(listing, json.dumps(external))
        return model
    if listing.exists() and all(
        _digest(beside / x) == y for x, y in json.loads(listing.read_bytes()).items()
    ):
        return load(path, threads)
    return compile("host")


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
