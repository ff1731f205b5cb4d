"""What a trace read from objects such as `self`, so that a change to it is not missed."""

import inspect
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from dlcomp.frontend.tracing import trees
from dlcomp.support.digest import digest

_ABSENT = object()


class Guards:
    def __init__(self) -> None:
        self._read: dict[tuple[int, str], Any] = {}
        """The object of each attribute, by its identity and the attribute's name."""
        self._states: list[Hashable] = []

    def hold(self) -> bool:
        return not self._read or self._states == self._current()

    def _current(self) -> list[Hashable]:
        return [_state(getattr(owner, name, _ABSENT)) for (_, name), owner in self._read.items()]

    @contextmanager
    def recording(self, objects: Iterable[Any]) -> Iterator[None]:
        """Of `objects`, and of those that they lead to. Their classes report each read."""
        watched: dict[int, Any] = {}
        classes: set[type] = set()

        def watch(found: Iterable[Any]) -> None:
            for x in (x for x in found if id(x) not in watched and not isinstance(x, type)):
                watched[id(x)] = x
                if isinstance(x, SimpleNamespace):  # Its class cannot be changed.
                    note(x, "__dict__", vars(x))
                elif inspect.ismethod(x):
                    watch([x.__self__])
                elif type(x) not in classes and type(x).__module__.partition(".")[0] != "dlcomp":
                    classes.add(type(x))
                    with suppress(TypeError):  # It is built in.
                        patches.enter_context(_reporting(type(x), note))

        def note(owner: Any, name: str, value: Any) -> None:
            if (
                id(owner) in watched
                and (id(owner), name) not in self._read
                and _is_data(owner, name)
            ):
                self._read[id(owner), name] = owner
                watch(trees.flatten(value)[0])

        with ExitStack() as patches:
            watch(objects)
            yield
        self._states = self._current()


@contextmanager
def _reporting(cls: Any, note: Any) -> Iterator[None]:
    own, read = vars(cls).get("__getattribute__"), cls.__getattribute__

    def reporting(owner: Any, name: str) -> Any:
        note(owner, name, value := read(owner, name))
        return value

    cls.__getattribute__ = reporting
    try:
        yield
    finally:
        if own is None:
            del cls.__getattribute__
        else:
            cls.__getattribute__ = own


def _is_data(owner: Any, name: str) -> bool:
    """A method or a property reports its own reads."""
    found = inspect.getattr_static(type(owner), name, None)
    is_computed = hasattr(type(found), "__get__") and not isinstance(found, MemberDescriptorType)
    return name == "__dict__" or not is_computed


def _state(value: Any) -> Hashable:
    leaves, structure = trees.flatten(value)
    return structure, *map(_leaf_state, leaves)


def _leaf_state(x: Any) -> object:
    if isinstance(x, np.ndarray) and not x.dtype.hasobject:
        return x.dtype, x.shape, digest(np.ascontiguousarray(x).reshape(-1).view(np.uint8).data)
    return (type(x), repr(x)) if np.isscalar(x) else _Identity(x)


class _Identity:
    """It keeps the object, so that no other gets its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)
