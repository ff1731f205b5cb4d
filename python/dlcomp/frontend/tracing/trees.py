"""Nested tuples, lists, dicts and dataclasses, as their leaves and a hashable structure."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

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
        if type(x) is not np.ndarray and (fields := _fields(x)):
            return type(x), tuple(fields), tuple(map(visit, fields.values()))
        leaves.append(x)
        return None

    return leaves, visit(tree)


def _fields(x: Any) -> dict[str, Any] | None:
    """Of a dataclass that holds arrays. Another, such as one of settings, is a leaf."""
    if not getattr(getattr(type(x), "__dataclass_params__", None), "eq", False):
        return None
    fields = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return fields if any(hasattr(leaf, "shape") for leaf in flatten(fields)[0]) else None


def children(x: Any) -> dict[Any, Any] | None:
    """Those of a container, by their keys or positions."""
    if isinstance(x, tuple | list):
        return dict(enumerate(x))
    return x if isinstance(x, dict) else _fields(x)


def with_gaps_filled(tree: Any, model: Any, fill: Callable[[Any], Any]) -> Any:
    """Where `tree` has None, it gets what `fill` makes of the leaves of `model` there."""
    if tree is None:
        return tree_map(fill, model)
    own, wanted = children(tree), children(model)
    if own is None or wanted is None or own.keys() != wanted.keys():
        return tree
    filled = {key: with_gaps_filled(x, wanted[key], fill) for key, x in own.items()}
    return tuple(filled.values()) if isinstance(tree, tuple | list) else filled


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [next(leaves) if part is None else unflatten(part, leaves) for part in parts]
    if keys is not None and dataclasses.is_dataclass(kind):
        made = object.__new__(kind)  # Its `__post_init__` is for real arrays, and has run.
        for key, item in zip(keys, items):
            object.__setattr__(made, key, item)
        return made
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
