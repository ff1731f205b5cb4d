"""The files that go into a compile, which no output may replace."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from dlcomp.errors import DlcompError
from dlcomp.runtime.container import is_container
from dlcomp.support.atomic import is_same_file, spare
from dlcomp.support.sources import is_mlir, weights_path


def check_outputs(outputs: Iterable[Path | None], model: object, others: Iterable[Path]) -> None:
    """Refuses outputs that are each other, a file of the model, or among `others` or in them."""
    paths = [path for path in outputs if path is not None]
    for one, other in combinations(paths, 2):
        if is_same_file(one, other) and not is_same_file(one, Path(os.devnull)):
            raise DlcompError(f"two outputs would both be written to {other}")
    read = [*others]
    for path in paths:
        spare(_files(model, read), path)


def _files(model: object, others: Iterable[Path]) -> Iterator[Path]:
    for path in others:
        yield path
        with suppress(OSError):  # A folder is a plugin's package, or has inputs.
            yield from (*path.rglob("*.py"), *path.glob("input_*"))
    if not isinstance(model, Path):
        return
    yield model
    if is_mlir(model):
        yield weights_path(model)
    elif os.path.isfile(model) and not is_container(model):  # noqa: PTH113  (It never raises.)
        from dlcomp.frontend.onnx.files import external_locations  # Importing onnx takes a while.

        yield from (model.parent / location for location in external_locations(model))
