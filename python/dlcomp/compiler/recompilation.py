"""Dynamic recompilation: a model that gets code of its own for the shapes that it often sees."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from dlcomp.compiler.workers.progress import is_hidden
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import Watch
from dlcomp.runtime.container import Container
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.model import Model
from dlcomp.support.digest import file_digest

Shapes = Mapping[str, tuple[int, ...]]

CALLS_BEFORE_RECOMPILING = 16
MOST_VARIANTS = 64
_MOST_COUNTED = 1024
"""With more distinct shapes than this, counting starts anew."""


class RecompilingModel(Model):
    """No call waits for a compile: the general code runs until a variant is loaded."""

    def __init__(
        self,
        general: Container,
        threads: int | None,
        most: int,
        compile: Callable[[Shapes], Container],
    ) -> None:
        super().__init__(general, threads)
        self._compile, self._digests = compile, self._current_digests()
        is_dynamic = any(not isinstance(n, int) for spec in self._parameters for n in spec.shape)
        self._compiles_left = most if is_dynamic and not self._has_bundles else 0
        self._variants: dict[tuple[object, ...], Model] = {}
        self._calls = Counter[tuple[object, ...]]()
        self._counting = threading.Lock()
        self._background: threading.Thread | None = None

    def _execute(self, arrays: Sequence[object], watch: Watch | None) -> tuple[Array, ...] | None:
        shapes = tuple(getattr(array, "shape", None) for array in arrays)
        if not all(isinstance(shape, tuple) for shape in shapes):
            return super()._execute(arrays, watch)
        if (variant := self._variants.get(shapes)) is not None:
            return variant._execute(arrays, watch)
        outputs = super()._execute(arrays, watch)
        # A call that finds the lock taken is not counted, so that it never waits.
        if outputs is not None and self._compiles_left and self._counting.acquire(blocking=False):
            try:
                self._count(shapes)
            finally:
                self._counting.release()
        return outputs

    def _count(self, shapes: tuple[object, ...]) -> None:
        if len(self._calls) >= _MOST_COUNTED:
            self._calls.clear()
        self._calls[shapes] += 1
        is_busy = self._background is not None and self._background.is_alive()
        if self._calls[shapes] >= CALLS_BEFORE_RECOMPILING and self._compiles_left and not is_busy:
            self._compiles_left -= 1
            self._background = threading.Thread(target=self._add, args=[shapes], daemon=True)
            self._background.start()

    def _add(self, shapes: tuple[tuple[int, ...], ...]) -> None:
        is_hidden.set(True)
        try:
            container = self._compile(dict(zip(self._parameter_names, shapes, strict=True)))
            if self._current_digests() != self._digests:
                raise DlcompError("its files have changed since it was compiled")
            self._variants[shapes] = Model(container, self._chosen_threads)
        except DlcompError as error:
            self._compiles_left = 0
            print(f"warning: the model is not recompiled: {error.message}", file=sys.stderr)

    def _current_digests(self) -> list[str | None]:
        return [file_digest(path) for path in self._container.sources]
