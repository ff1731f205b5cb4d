"""Stacks items that each take some room for some time, so that the stack stays low."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Item:
    size: int
    first: int
    last: int
    """It is there at both times, and all between."""


_ORDERS: list[Callable[[Item], int]] = [
    lambda item: -item.size,
    lambda item: -item.size * (item.last - item.first + 1),
    lambda item: item.first - item.last,
]


def most_at_once(items: Sequence[Item]) -> int:
    """No packing can be lower than this."""
    changes = sorted(x for i in items for x in ((i.first, i.size), (i.last + 1, -i.size)))
    return max(itertools.accumulate(change for _, change in changes), default=0)


def pack(items: Sequence[Item]) -> dict[Item, list[Item]]:
    """For each item, from the bottom up, the items that it lies directly above.

    If each item begins where the highest of those ends, none overlap, whatever their sizes are.
    """
    attempts, floor = [], most_at_once(items)
    for order in _ORDERS:
        offsets = _first_fit(sorted(items, key=lambda item: (order(item), item.first)))
        height = max((offset + item.size for item, offset in offsets.items()), default=0)
        attempts.append((height, offsets))
        if height == floor:
            break
    _, best = min(attempts, key=lambda attempt: attempt[0])
    return _supports(sorted(best, key=best.__getitem__))


def _first_fit(items: Sequence[Item]) -> dict[Item, int]:
    """Each goes as low as it can, which also sends it to the memory that is used most often.

    Time is a segment tree, so an item meets a few sets of stretches instead of every other item.
    """
    leaves = 2 ** max((item.last for item in items), default=0).bit_length()
    throughout: defaultdict[int, _Stretches] = defaultdict(_Stretches)
    at_times: defaultdict[int, _Stretches] = defaultdict(_Stretches)
    offsets = {}
    for item in items:
        nodes = set(_covering(leaves + item.first, leaves + item.last + 1))
        above = _ancestors(nodes)
        taken = [at_times[n] for n in nodes if n in at_times]
        taken += [throughout[n] for n in above if n in throughout]
        offset, tried = 0, None
        while tried != offset:
            tried = offset
            for stretches in taken:
                offset = stretches.next_gap(offset, item.size)
        offsets[item] = offset
        for stretches in (*(throughout[n] for n in nodes), *(at_times[n] for n in nodes | above)):
            stretches.add(offset, offset + item.size)
    return offsets


def _covering(begin: int, end: int) -> Iterator[int]:
    """The fewest nodes that cover the leaves from `begin` up to `end`."""
    while begin < end:
        if begin % 2:
            yield begin
        if end % 2:
            yield end - 1
        begin, end = (begin + 1) // 2, end // 2


def _ancestors(nodes: set[int]) -> set[int]:
    return {node >> levels for node in nodes for levels in range(1, node.bit_length())}


class _Stretches:
    """A union of ranges."""

    def __init__(self) -> None:
        self._edges: list[int] = []
        """Where each begins and ends, in order."""

    def add(self, begin: int, end: int) -> None:
        low, high = bisect.bisect_left(self._edges, begin), bisect.bisect_right(self._edges, end)
        self._edges[low:high] = [begin] * (low % 2 == 0) + [end] * (high % 2 == 0)

    def next_gap(self, offset: int, size: int) -> int:
        """The first place from `offset` on where `size` fits."""
        edges, at = self._edges, bisect.bisect_right(self._edges, offset)
        while at < len(edges) and (at % 2 or edges[at] < offset + size):
            at |= 1
            offset, at = edges[at], at + 1
        return offset


def _supports(items: Sequence[Item]) -> dict[Item, list[Item]]:
    """Drops the items one after another onto a skyline, and sees what each lands on."""
    times: list[int] = [0]
    tops: list[Item | None] = [None]
    """The highest item from each of `times` until the next."""
    below = {}
    for item in items:
        low = bisect.bisect_right(times, item.first) - 1
        high = bisect.bisect_right(times, item.last)
        below[item] = [top for top in dict.fromkeys(tops[low:high]) if top is not None]
        skyline = [(times[low], tops[low])] * (times[low] < item.first) + [(item.first, item)]
        is_cut = high == len(times) or times[high] > item.last + 1
        skyline += [(item.last + 1, tops[high - 1])] * is_cut
        times[low:high], tops[low:high] = zip(*skyline)
    return below
