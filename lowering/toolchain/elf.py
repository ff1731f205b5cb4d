"""Reads the relocatable objects that LLVM writes: 64-bit, little-endian ELF."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")
"""With an addend: the place, the kind, the symbol's number, the addend."""
PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOBITS, DYNSYM = 1, 2, 3, 4, 5, 6, 8, 11
WRITE, ALLOC, EXECUTE = 1, 2, 4


class SectionHeader(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


@dataclass(eq=False)
class Section:
    name: str
    flags: int
    alignment: int
    data: bytes
    relocations: list["Relocation"] = field(default_factory=list)


@dataclass(eq=False)
class Symbol:
    name: str
    info: int
    visibility: int
    section: Section | None
    """None if it is not defined here."""
    value: int
    size: int

    @property
    def is_global(self) -> bool:
        return self.info >> 4 != 0


class Relocation(NamedTuple):
    offset: int
    kind: int
    symbol: Symbol
    addend: int


def read_object(code: bytes) -> tuple[list[Section], list[Symbol]]:
    """The sections that are loaded, and all the symbols."""
    *_, start, _, _, _, _, _, count, names = HEADER.unpack_from(code)
    table = code[start : start + count * SECTION.size]
    headers = [SectionHeader(*fields) for fields in SECTION.iter_unpack(table)]

    def contents(header: SectionHeader) -> bytes:
        is_empty = header.kind == NOBITS
        return bytes(header.size) if is_empty else code[header.offset : header.offset + header.size]

    def text(table: int, at: int) -> str:
        start = headers[table].offset + at
        return code[start : code.index(0, start)].decode()

    sections = {
        number: Section(text(names, x.name), x.flags, max(x.alignment, 1), contents(x))
        for number, x in enumerate(headers)
        if x.flags & ALLOC
    }
    symbols = [
        Symbol(text(header.link, name), info, visibility, sections.get(section), value, size)
        for header in headers
        if header.kind == SYMTAB
        for name, info, visibility, section, value, size in SYMBOL.iter_unpack(contents(header))
    ]
    for header in (x for x in headers if x.kind == RELA and x.info in sections):
        sections[header.info].relocations += (
            Relocation(offset, kind, symbols[symbol], addend)
            for offset, kind, symbol, addend in RELOCATION.iter_unpack(contents(header))
        )
    return [*sections.values()], symbols
