"""Links LLVM's objects into a shared object, so that compiling a model needs no C compiler.

LLVM's JIT linker would serve this process, but a saved model must load where there is no LLVM.
Imports are bound when the library is loaded, by name and with no version, so any glibc will do.
"""

import struct
from collections.abc import Iterable, Sequence

from dlcomp.errors import CompilerFault
from dlcomp.lowering.toolchain import elf
from dlcomp.lowering.toolchain.elf import ALLOC, EXECUTE, WRITE, Section, SectionHeader, Symbol
from dlcomp.lowering.toolchain.relocations import MACHINES, STUB_BYTES

_SEGMENT = struct.Struct("<IIQQQQQQ")
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_SEGMENTS = 4
_LARGEST_PAGE = 1 << 16
_SLOT = 8
_FUNCTION, _GLOBAL_FUNCTION = 2, 0x12
_NEEDED, _DYNAMIC_TAGS = 1, (4, 5, 6, 10, 11, 7, 8, 9, 0)
"""The tables of hashes, names and symbols, with two sizes; relocations, with two; the end."""
_OUTPUTS = {
    ".dynsym": (elf.DYNSYM, ALLOC, ".dynstr", elf.SYMBOL.size),
    ".dynstr": (elf.STRTAB, ALLOC, None, 0),
    ".hash": (elf.HASH, ALLOC, ".dynsym", 4),
    ".rela.dyn": (elf.RELA, ALLOC, ".dynsym", elf.RELOCATION.size),
    ".rodata": (elf.PROGBITS, ALLOC, None, 0),
    ".eh_frame": (elf.PROGBITS, ALLOC, None, 0),
    ".text": (elf.PROGBITS, ALLOC | EXECUTE, None, 0),
    ".dynamic": (elf.DYNAMIC, ALLOC | WRITE, ".dynstr", 2 * _SLOT),
    ".data": (elf.PROGBITS, ALLOC | WRITE, None, 0),
    ".symtab": (elf.SYMTAB, 0, ".strtab", elf.SYMBOL.size),
    ".strtab": (elf.STRTAB, 0, None, 0),
}
"""In their order: the kind, the flags, the section that each refers to, and an entry's size."""
_NUMBERS = {name: number for number, name in enumerate(_OUTPUTS, 1)}


def link(*codes: bytes, machine: str, needed: str | None = None) -> bytes:
    """`needed` is the name or the path of a library to be loaded with this one."""
    return _Linker(codes, machine, needed).library()


def _output_of(section: Section) -> str:
    if section.flags & (EXECUTE | WRITE):
        return ".text" if section.flags & EXECUTE else ".data"
    return ".eh_frame" if section.name == ".eh_frame" else ".rodata"


def _strings(texts: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    table, places = bytearray(1), {}
    for text in dict.fromkeys(texts):
        places[text] = len(table)
        table += text.encode(errors="surrogateescape") + b"\0"
    return bytes(table), places


class _Linker:
    def __init__(self, codes: Sequence[bytes], machine: str, needed: str | None) -> None:
        self.machine, objects = MACHINES[machine], [*map(elf.read_object, codes)]
        self.inputs = [section for sections, _ in objects for section in sections]
        symbols = [symbol for _, own in objects for symbol in own]
        self.globals = {x.name: x for x in symbols if x.is_global and x.section}
        relocations = [x for section in self.inputs for x in section.relocations]
        self.imports = [
            x for x in dict.fromkeys(self._bound(x.symbol) for x in relocations) if not x.section
        ]
        in_table = (
            self._bound(x.symbol) for x in relocations if x.kind in self.machine.through_table
        )
        self.slots = {
            x: number for number, x in enumerate(dict.fromkeys([*self.imports, *in_table]))
        }
        self.dynamic = [
            *self.imports,
            *(x for x in self.globals.values() if x.section and not x.visibility),
        ]
        self.functions = [x for x in symbols if x.section and x.info & 15 == _FUNCTION]
        # Their names say that LLVM took them for the C compiler's own.
        builtins = ["libgcc_s.so.1"] * any(x.name.startswith("__") for x in self.imports)
        self.needed = [*filter(None, [needed]), "libm.so.6", "libc.so.6", *builtins]
        self.dynamic_text, self.dynamic_names = _strings(
            [*self.needed, *(x.name for x in self.dynamic)]
        )
        self.text, self.names = _strings([*_OUTPUTS, *(x.name for x in self.functions)])
        self.fixed = len(self.slots) + sum(x.kind == self.machine.absolute for x in relocations)
        self._lay_out()

    def _bound(self, symbol: Symbol) -> Symbol:
        """The definition, or one symbol for all the uses of an import."""
        return self.globals.setdefault(symbol.name, symbol) if symbol.is_global else symbol

    def _lay_out(self) -> None:
        """An output begins with what the linker makes itself, and the inputs follow."""
        own_sizes = {
            ".dynsym": (1 + len(self.dynamic)) * elf.SYMBOL.size,
            ".dynstr": len(self.dynamic_text),
            ".hash": 4 * (4 + len(self.dynamic)),
            ".rela.dyn": self.fixed * elf.RELOCATION.size,
            ".text": len(self.imports) * STUB_BYTES,
            ".dynamic": (len(self.needed) + len(_DYNAMIC_TAGS)) * 2 * _SLOT,
            ".data": len(self.slots) * _SLOT,
            ".symtab": (1 + len(self.functions)) * elf.SYMBOL.size,
            ".strtab": len(self.text),
        }
        self.headers: dict[str, SectionHeader] = {}
        self.offsets: dict[Section, int] = {}
        end = elf.HEADER.size + _SEGMENTS * _SEGMENT.size
        for name, (kind, flags, linked, entry_size) in _OUTPUTS.items():
            start = -(-end // STUB_BYTES) * STUB_BYTES
            end = start + own_sizes.get(name, 0)
            for section in (x for x in self.inputs if _output_of(x) == name):
                self.offsets[section] = -(-end // section.alignment) * section.alignment
                end = self.offsets[section] + len(section.data)
            # What is written lies a page further on in memory than in the file.
            address = (start + _LARGEST_PAGE * (flags & WRITE)) * bool(flags)
            locals_ = {".dynsym": 1, ".symtab": 1 + len(self.functions)}.get(name, 0)
            references = _NUMBERS.get(linked or "", 0), locals_
            place = address, start, end - start
            self.headers[name] = SectionHeader(
                self.names[name], kind, flags, *place, *references, _SLOT, entry_size
            )
        self.image = bytearray(-(-end // _SLOT) * _SLOT)

    def _start(self, section: Section) -> int:
        return self.offsets[section] + _LARGEST_PAGE * (section.flags & WRITE)

    def _address(self, symbol: Symbol) -> int:
        return self._start(symbol.section) + symbol.value if symbol.section else 0

    def _slot(self, symbol: Symbol) -> int:
        return self.headers[".data"].address + self.slots[symbol] * _SLOT

    def _stub(self, symbol: Symbol) -> int:
        return self.headers[".text"].address + self.slots[symbol] * STUB_BYTES

    def _put(self, offset: int, data: bytes) -> None:
        self.image[offset : offset + len(data)] = data

    def _relocate(self, section: Section) -> list[bytes]:
        """Copies it in, and gives the relocations that are left to the loader."""
        machine, offset, left = self.machine, self.offsets[section], []
        self._put(offset, section.data)
        for at, kind, written, addend in section.relocations:
            symbol, place = self._bound(written), self._start(section) + at
            if kind == machine.absolute and section.flags & WRITE:
                left.append(self._for_loader(place, symbol, addend))
                continue
            if kind in machine.through_table:
                target = self._slot(symbol)
            elif kind in machine.patches and (symbol.section or kind in machine.calls):
                target = self._address(symbol) or self._stub(symbol)
            else:
                raise CompilerFault(f"cannot link a relocation of kind {kind} to '{symbol.name}'")
            (word,) = struct.unpack_from("<I", self.image, offset + at)
            struct.pack_into(
                "<I", self.image, offset + at, machine.patches[kind](word, place, target + addend)
            )
        return left

    def _for_loader(self, place: int, symbol: Symbol, addend: int = 0) -> bytes:
        if symbol.section:
            return elf.RELOCATION.pack(
                place, self.machine.relative, 0, self._address(symbol) + addend
            )
        kind = self.machine.absolute if addend else self.machine.imported
        return elf.RELOCATION.pack(place, kind, 1 + self.slots[symbol], addend)

    def _symbols(self, symbols: list[Symbol], names: dict[str, int], info: int) -> bytes:
        def entry(x: Symbol) -> bytes:
            section = _NUMBERS[_output_of(x.section)] if x.section else 0
            return elf.SYMBOL.pack(names[x.name], info, 0, section, self._address(x), x.size)

        return b"".join([bytes(elf.SYMBOL.size), *map(entry, symbols)])

    def _dynamic_section(self) -> bytes:
        hashes, text, symbols, relocations = (
            self.headers[x] for x in (".hash", ".dynstr", ".dynsym", ".rela.dyn")
        )
        values = hashes.address, text.address, symbols.address, text.size, elf.SYMBOL.size
        more = relocations.address, relocations.size, elf.RELOCATION.size, 0
        entries = [
            *((_NEEDED, self.dynamic_names[x]) for x in self.needed),
            *zip(_DYNAMIC_TAGS, values + more),
        ]
        return b"".join(struct.pack("<qQ", *entry) for entry in entries)

    def library(self) -> bytes:
        left = [self._for_loader(self._slot(x), x) for x in self.slots]
        left += (x for section in self.inputs for x in self._relocate(section))
        count = len(self.dynamic)
        own = {
            ".dynsym": self._symbols(self.dynamic, self.dynamic_names, _GLOBAL_FUNCTION),
            ".dynstr": self.dynamic_text,
            # One bucket, whose chain runs down through all the symbols.
            ".hash": struct.pack(f"<{4 + count}I", 1, 1 + count, count, 0, *range(count)),
            ".rela.dyn": b"".join(left),
            ".text": b"".join(
                self.machine.stub(self._stub(x), self._slot(x)) for x in self.imports
            ),
            ".dynamic": self._dynamic_section(),
            ".symtab": self._symbols(self.functions, self.names, _FUNCTION),  # for profilers
            ".strtab": self.text,
        }
        for name, data in own.items():
            self._put(self.headers[name].offset, data)
        self._put(0, self._file_header() + self._segments())
        sections = (elf.SECTION.pack(*header) for header in self.headers.values())
        return b"".join([self.image, bytes(elf.SECTION.size), *sections])

    def _file_header(self) -> bytes:
        shared_object = b"\x7fELF\x02\x01\x01", 3, self.machine.number, 1
        tables = 0, elf.HEADER.size, len(self.image), 0, elf.HEADER.size
        counts = _SEGMENT.size, _SEGMENTS, elf.SECTION.size, 1 + len(_OUTPUTS), _NUMBERS[".strtab"]
        return elf.HEADER.pack(*shared_object, *tables, *counts)

    def _segments(self) -> bytes:
        text, dynamic, data = (self.headers[x] for x in (".text", ".dynamic", ".data"))
        written = data.offset + data.size - dynamic.offset
        segments = [
            (_LOAD, _READ_EXECUTE, 0, 0, text.offset + text.size, _LARGEST_PAGE),
            (_LOAD, _READ_WRITE, dynamic.offset, dynamic.address, written, _LARGEST_PAGE),
            (_DYNAMIC, _READ_WRITE, dynamic.offset, dynamic.address, dynamic.size, _SLOT),
            (_STACK, _READ_WRITE, 0, 0, 0, 0),
        ]
        return b"".join(
            _SEGMENT.pack(kind, flags, offset, address, address, size, size, alignment)
            for kind, flags, offset, address, size, alignment in segments
        )
