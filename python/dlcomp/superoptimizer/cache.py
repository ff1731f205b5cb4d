"""Proved rewrites on disk. Trouble with them is never an error; it only costs a search."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from dlcomp.superoptimizer.ir.snippets import Instruction, Snippet
from dlcomp.support.atomic import replacing
from dlcomp.support.digest import digest
from dlcomp.support.folders import cache_folder
from dlcomp.version import __version__


class Entry:
    """For one snippet on one target. A proof holds on any, but the search was after its costs."""

    def __init__(self, snippet: Snippet, *setting: object) -> None:
        self._key = repr((astuple(snippet), setting, __version__))
        self._path = cache_folder("superopt") / f"{digest(self._key.encode())}.json"

    def load(self) -> tuple[list[Snippet], float]:
        """The rewrites, and the seconds that have been spent on finding them."""
        with suppress(OSError, ValueError):
            checksum, _, text = self._path.read_text().partition("\n")
            if checksum == self._checksum(text):
                rewrites, seconds = json.loads(text)
                return [_snippet(*fields) for fields in rewrites], seconds
        return [], 0.0

    def store(self, rewrites: Sequence[Snippet], seconds: float) -> None:
        text = json.dumps([[(x.inputs, x.instructions, x.outputs) for x in rewrites], seconds])
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self._path) as partial:
                partial.write_text(f"{self._checksum(text)}\n{text}")

    def _checksum(self, text: str) -> str:
        return digest((self._key + text).encode())


def _snippet(inputs: list[int], instructions: list[list[Any]], outputs: list[int]) -> Snippet:
    made = (Instruction(a, b, tuple(c), d, tuple(e)) for a, b, c, d, e in instructions)
    return Snippet(tuple(inputs), tuple(made), tuple(outputs))
