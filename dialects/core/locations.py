"""Locations, which carry the names of a model's nodes into errors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mlir import ir

from dlcomp.errors import DlcompError

_MOST_PLACES_NAMED = 6


class Diagnostic(NamedTuple):
    severity: str
    """One of "error", "warning", "remark" or "note"."""
    location: ir.Location
    message: str


class LocatedError(DlcompError):
    """An error whose message starts with its place."""

    def __init__(self, location: ir.Location, cause: str, hint: str | None = None) -> None:
        place = describe(location)
        super().__init__(f"{place}: {cause}" if place else cause, hint)
        self.location, self.cause = location, cause

    def __reduce__(self) -> tuple[type[DlcompError], tuple[str, str | None]]:
        return DlcompError, (self.message, self.hint)  # A location cannot leave its process.


@contextmanager
def plain_errors() -> Iterator[None]:
    """An error may outlive the IR that it would point into."""
    try:
        yield
    except LocatedError as error:
        raise DlcompError(error.message, error.hint).with_traceback(error.__traceback__) from None


def node_location(name: str, operator: str) -> ir.Location:
    return ir.Location.name(name, ir.Location.name(operator))


def fuse(locations: Iterable[ir.Location]) -> ir.Location:
    return ir.Location.fused(list(locations))


def leaves(location: ir.Location) -> list[ir.Location]:
    if location.is_a_fused():
        return [leaf for part in location.locations for leaf in leaves(part)]
    if location.is_a_callsite():
        return leaves(location.callee)
    return [location] if location.is_a_name() or location.is_a_file() else []


def distinct_leaves(places: Iterable[ir.Location]) -> dict[ir.Attribute, ir.Location]:
    """By attribute, since equal locations do not hash alike."""
    return {leaf.attr: leaf for place in places for leaf in leaves(place)}


def describe(location: ir.Location) -> str:
    """Such as `node 'pool1' (MaxPool)` or `model.mlir:3:8`; empty if the place is unknown."""
    places = [_describe_leaf(leaf) for leaf in leaves(location)]
    more = len(places) - _MOST_PLACES_NAMED
    return ", ".join(places[:_MOST_PLACES_NAMED]) + (f" and {more} more" if more > 0 else "")


def node_names(location: ir.Location) -> frozenset[str]:
    return frozenset(map(_describe_leaf, leaves(location)))


def _describe_leaf(location: ir.Location) -> str:
    if location.is_a_file():
        column = f":{location.start_col}" * bool(location.start_col)
        return f"{location.filename}:{location.start_line}{column}"
    if location.child_loc.is_a_name():
        return f"node '{location.name_str}' ({location.child_loc.name_str})"
    return str(location.name_str)


class located:  # It is entered for each op, and a generator would be slow.
    """Gives `location` to the ops built inside, and to the errors raised there without one."""

    def __init__(self, location: ir.Location) -> None:
        self.location = location

    def __enter__(self) -> None:
        self.location.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.location.__exit__(None, None, None)
        if type(error) is DlcompError:
            raise LocatedError(self.location, error.message, error.hint) from None
