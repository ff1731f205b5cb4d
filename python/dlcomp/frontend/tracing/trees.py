"""Nested tuples, lists and dicts, as their leaves and a structure that can be hashed."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from dlcomp.errors import DlcompError

Structure: TypeAlias = "tuple[type, tuple[Any, ...] | None, tuple[Structure, ...]] | None"
"""A container's type, a dict's keys, and the items. None stands for a leaf."""

_NOTHING: Structure = (type(None), None, ())


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """None has no leaves."""
    leaves: list[Any] = []

    def visit(x: Any) -> Structure:
        if isinstance(x, dict):
            return type(x), tuple(x), tuple(map(visit, x.values()))
        if isinstance(x, tuple | list):
            return type(x), None, tuple(map(visit, x))
        if x is None:
            return _NOTHING
        leaves.append(x)
        return None

    return leaves, visit(tree)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [next(leaves) if part is None else unflatten(part, leaves) for part in parts]
    if keys is not None:
        return dict(zip(keys, items))
    if structure is _NOTHING:
        return None
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def paths(structure: Structure, name: str) -> list[str]:
    """Of the leaves, such as `params['w'][0]`."""
    if structure is None:
        return [name]
    _, keys, parts = structure
    labels = range(len(parts)) if keys is None else keys
    return [x for label, part in zip(labels, parts) for x in paths(part, f"{name}[{label!r}]")]


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """In the order of `structure`, whatever the order of a dict. A list is as good as a tuple."""
    leaves, own = flatten(tree)
    wanted, found = paths(structure, ""), dict(zip(paths(own, ""), leaves))
    if found.keys() != set(wanted):
        shown = (unflatten(x, iter(["*"] * (len(wanted) + len(found)))) for x in (structure, own))
        raise DlcompError("{} must be like {!r}, not {!r}".format(what, *shown).replace("'*'", "*"))
    return [found[path] for path in wanted]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Calls `function` on each leaf of `tree`, with those of `others` in the same place."""
    leaves, structure = flatten(tree)
    more = [leaves_like(structure, other, "each tree") for other in others]
    return unflatten(structure, map(function, leaves, *more))
