"""How each machine's position-independent code refers to addresses, by its ELF supplement."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dlcomp.errors import CompilerFault

Patch = Callable[[int, int, int], int]
"""From the word at a place, its address and the address that it means, to the new word."""


@dataclass(frozen=True)
class Machine:
    number: int
    absolute: int
    """The kind of relocation that is a whole address. The loader adds the base, as `relative`."""
    relative: int
    imported: int
    patches: Mapping[int, Patch]
    calls: tuple[int, ...]
    """These reach a function of another library through a stub."""
    through_table: tuple[int, ...]
    """These mean the symbol's slot in the global offset table."""
    stub: Callable[[int, int], bytes]
    """From its address and that of a slot, `STUB_BYTES` of code that jumps where the slot says."""


STUB_BYTES = 16


def _fitted(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise CompilerFault("the model's code is too large to link")
    return value % (1 << bits)


def _distance(word: int, place: int, target: int) -> int:
    return _fitted(target - place, 32)


def _branch(word: int, place: int, target: int) -> int:
    return word | _fitted(target - place >> 2, 26)


def _page(word: int, place: int, target: int) -> int:
    pages = _fitted((target >> 12) - (place >> 12), 21)
    return word | (pages & 3) << 29 | pages >> 2 << 5


def _in_page(shift: int) -> Patch:
    return lambda word, _, target: word | (target & 0xFFF) >> shift << 10


def _x86_stub(place: int, slot: int) -> bytes:
    return struct.pack("<2sI", b"\xff\x25", _distance(0, place + 6, slot)).ljust(
        STUB_BYTES, b"\xcc"
    )


def _arm_stub(place: int, slot: int) -> bytes:
    """adrp x16, ldr x17, br x17, nop."""
    load = _page(0x90000010, place, slot), _in_page(3)(0xF9400211, place, slot)
    return struct.pack("<4I", *load, 0xD61F0220, 0xD503201F)


_PC32, _PLT32, _GOTPCREL = 2, 4, (9, 41, 42)
_PREL32, _ADR_PAGE, _JUMPS, _GOT_PAGE, _GOT_LO12 = 261, 275, (282, 283), 311, 312
_LO12_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4, _GOT_LO12: 3}

MACHINES = {
    "x86_64": Machine(
        number=62,
        absolute=1,
        relative=8,
        imported=6,
        patches=dict.fromkeys((_PC32, _PLT32, *_GOTPCREL), _distance),
        calls=(_PLT32,),
        through_table=_GOTPCREL,
        stub=_x86_stub,
    ),
    "aarch64": Machine(
        number=183,
        absolute=257,
        relative=1027,
        imported=1025,
        patches={_PREL32: _distance, _ADR_PAGE: _page, _GOT_PAGE: _page}
        | dict.fromkeys(_JUMPS, _branch)
        | {kind: _in_page(shift) for kind, shift in _LO12_SHIFTS.items()},
        calls=_JUMPS,
        through_table=(_GOT_PAGE, _GOT_LO12),
        stub=_arm_stub,
    ),
}
