"""Keeps the views of operations, since each is read by many patterns of many passes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from mlir import ir

View = TypeVar("View")


class ViewCache(Generic[View]):
    """By an operation's result. A view is found as long as the operation is as it was.

    The bindings hash an operation by its name, operands, attributes, types and place, so that
    notices every change but one: MLIR may give an erased operand's address to its successor.
    """

    def __init__(self) -> None:
        self._views: dict[ir.Value, tuple[int, View]] = {}
        self._readers: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._is_open = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Only for code that has each value forgotten before it erases that, and changes no view."""
        self._is_open = True
        try:
            yield
        finally:
            self._is_open = False

    def find(self, operation: ir.Operation, result: ir.Value) -> View | None:
        entry = self._views.get(result) if self._is_open else None
        return entry[1] if entry and entry[0] == hash(operation) else None

    def keep(self, operation: ir.Operation, operands: list[ir.Value], view: View) -> None:
        if not self._is_open:
            return
        self._views[result := operation.result] = hash(operation), view
        for operand in operands:
            self._readers[operand].append(result)

    def forget(self, value: ir.Value) -> None:
        self._views.pop(value, None)
        for reader in self._readers.pop(value, ()):
            self._views.pop(reader, None)

    def clear(self) -> None:
        self._views.clear()
        self._readers.clear()
