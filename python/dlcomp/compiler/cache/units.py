"""The object code of single kernels, which models share whatever their weights."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from dlcomp.compiler.cache.fingerprint import compiler_digest
from dlcomp.compiler.cache.store import ENTRY_SUFFIX, evict
from dlcomp.support.atomic import replacing
from dlcomp.support.digest import digest
from dlcomp.support.folders import cache_folder


class UnitCache:
    """As with whole models, trouble with it only costs a compile."""

    def __init__(self, settings: object) -> None:
        """`settings` is all that the code depends on, besides the compiler and a unit's text."""
        self._folder = cache_folder("kernels")
        self._settings = settings

    @cached_property
    def _prefix(self) -> str:
        """It reads all the compiler's sources, which a model with no units need not wait for."""
        return ascii([compiler_digest(), self._settings])

    def code_of(self, text: str, compile: Callable[[], bytes]) -> bytes:
        path = self._folder / (digest((self._prefix + text).encode()) + ENTRY_SUFFIX)
        with suppress(OSError):
            checksum, _, code = path.read_bytes().partition(b"\n")
            if checksum == digest(code).encode():
                os.utime(path)
                return code
        code = compile()
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path) as partial:
                partial.chmod(0o600)
                partial.write_bytes(digest(code).encode() + b"\n" + code)
        return code

    def trim(self) -> None:
        with suppress(OSError):
            evict(self._folder, keep=())
