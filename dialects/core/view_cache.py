"""Keeps the views of operations, since each is read by many patterns of many passes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from mlir import ir

from dlcomp.dialects.core.bindings import content_hash

View = TypeVar("View")


class ViewCache(Generic[View]):
    """By an operation's result. A view is found as long as the operation is as it was.

    Its hash shows every change but one: MLIR may give an erased operand's address to a new one.
    """

    def __init__(self) -> None:
        self._views: dict[ir.Value, tuple[int, View]] = {}
        self._readers: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._with_sizes: list[ir.Value] = []
        self._is_open = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Only for code that has values forgotten before it erases them, and changes no view."""
        self._is_open = True
        try:
            yield
        finally:
            self._is_open = False

    def find(self, operation: ir.Operation) -> View | None:
        entry = self._views.get(operation.result) if self._is_open else None
        return entry[1] if entry and entry[0] == content_hash(operation) else None

    def keep(
        self, operation: ir.Operation, operands: list[ir.Value], view: View, *, has_sizes: bool
    ) -> None:
        if not self._is_open:
            return
        self._views[result := operation.result] = content_hash(operation), view
        for operand in operands:
            self._readers[operand].append(result)
        if has_sizes:
            self._with_sizes.append(result)

    def forget(self, value: ir.Value) -> None:
        self._views.pop(value, None)
        for reader in self._readers.pop(value, ()):
            self._views.pop(reader, None)

    def forget_sizes(self) -> None:
        """Call when a symbol goes, since any view that holds sizes may hold that."""
        while self._with_sizes:
            self._views.pop(self._with_sizes.pop(), None)

    def clear(self) -> None:
        self._with_sizes.clear()
        self._views.clear()
        self._readers.clear()
