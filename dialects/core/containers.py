"""A set and a dict of operations, by identity and in order of insertion.

MLIR's bindings compare operations by address but hash them by content. In a built-in set an op is
lost once an operand changes, and a later lookup may follow a handle to freed memory.
"""

from collections.abc import Iterable, Iterator, MutableMapping, MutableSet
from typing import TypeVar

from mlir import ir

from dlcomp.dialects.core.bindings import address

V = TypeVar("V")


class OpSet(MutableSet[ir.Operation]):
    def __init__(self, operations: Iterable[ir.Operation] = ()) -> None:
        self._members = {address(x): x for x in operations}

    def __contains__(self, operation: object) -> bool:
        return address(operation) in self._members

    def __iter__(self) -> Iterator[ir.Operation]:
        return iter(self._members.values())

    def __len__(self) -> int:
        return len(self._members)

    def add(self, operation: ir.Operation) -> None:
        self._members[address(operation)] = operation

    def discard(self, operation: ir.Operation) -> None:
        self._members.pop(address(operation), None)


class OpDict(MutableMapping[ir.Operation, V]):
    def __init__(self, items: Iterable[tuple[ir.Operation, V]] = ()) -> None:
        self._items = {address(item[0]): item for item in items}

    def __contains__(self, operation: object) -> bool:
        return address(operation) in self._items

    def __getitem__(self, operation: ir.Operation) -> V:
        return self._items[address(operation)][1]

    def __setitem__(self, operation: ir.Operation, value: V) -> None:
        self._items[address(operation)] = operation, value

    def __delitem__(self, operation: ir.Operation) -> None:
        del self._items[address(operation)]

    def __iter__(self) -> Iterator[ir.Operation]:
        return (operation for operation, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)


def positions(operations: Iterable[ir.Operation]) -> OpDict[int]:
    return OpDict((operation, number) for number, operation in enumerate(operations))
