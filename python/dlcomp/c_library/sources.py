"""The C text of a library: its header, and the tables that describe its model to the runtime."""

import re
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from dlcomp.runtime import _native
from dlcomp.runtime.inputs import format_shape
from dlcomp.runtime.program import Entry, Program, TensorSpec, entry_symbol
from dlcomp.version import __version__

RUNTIME_SOURCES = Path(_native.__file__).with_name("c")


def weights_symbol(programs: Sequence[Program], number: int) -> str:
    """Targets that pack them alike hold them once."""
    ((_, own),) = programs[number].weights
    first = next(n for n, x in enumerate(programs) if np.array_equal(x.weights[0][1], own))
    return f"dlcomp_weights_{first}"


def default_symbol(entry: int, port: int) -> str:
    return f"dlcomp_default_{entry}_{port}"


def variant_symbol(entry: int, variant: int) -> str:
    return f"{entry_symbol(entry)}_for_{variant}"


def prefixes(name: str, program: Program) -> list[str]:
    """What the functions of each entry begin with."""
    words = _words(program.entries, {})
    return [name, *(f"{name}_{word.lower()}" for word in words)]


def header(name: str, program: Program, targets: Sequence[str]) -> str:
    main, *others = map(_interface, prefixes(name, program), program.all_entries)
    entries = (
        _fill("entry.h.in", name=name, entry=_quoted(entry), **fields)
        for entry, fields in zip(program.entries, others)
    )
    return _fill(
        "model.h.in",
        name=name,
        version=__version__,
        targets=_escaped(", ".join(targets)),
        types=(RUNTIME_SOURCES / "types.h").read_text(),
        entries="".join(entries),
        **main,
    )


def _interface(prefix: str, entry: Entry) -> dict[str, str]:
    ports = [
        f" *   {'state' if x.is_state else side:6} {_quoted(x.name)}: {x.dtype.name} "
        + _escaped(format_shape(x.shape))
        for side, specs in (("input", entry.inputs), ("output", entry.outputs))
        for x in specs
    ]
    return {
        "prefix": prefix,
        "ports": "\n".join(ports),
        "input_places": _places(f"{prefix.upper()}_INPUT_", entry.inputs),
        "output_places": _places(f"{prefix.upper()}_OUTPUT_", entry.outputs),
    }


def description(name: str, programs: Sequence[Program]) -> str:
    """`programs` has the best first."""
    variants, entries = range(len(programs)), []
    weights = [weights_symbol(programs, number) for number in variants]
    declarations = [f"extern const char {symbol}[];" for symbol in weights]
    declarations += (
        f"static const dlcomp_site sites{n}[] = {_sites(programs[n])};" for n in variants
    )
    for number, (prefix, entry) in enumerate(
        zip(prefixes(name, programs[0]), programs[0].all_entries)
    ):
        defaults = [default_symbol(number, port) for port in range(len(entry.inputs))]
        declarations += (f"extern const char {symbol}[];" for symbol in defaults)
        declarations += (f"dlcomp_entry {variant_symbol(number, n)};" for n in variants)
        rows = (
            f"\n{{{_strings(programs[n].features)}, "
            f"{variant_symbol(number, n)}, {weights[n]}, sites{n}}}"
            for n in variants
        )
        fields = {
            "inputs": _items(map(_port, entry.inputs, defaults)),
            "outputs": _items(map(_port, entry.outputs)),
            "variants": ", ".join(rows),
            "input_count": len(entry.inputs),
            "output_count": len(entry.outputs),
            "variant_count": len(programs),
        }
        entries.append(_fill("entry.c.in", name=name, prefix=prefix, number=number, **fields))
    return _fill(
        "model.c.in", name=name, declarations="\n".join(declarations), entries="\n".join(entries)
    )


def _fill(template: str, **values: object) -> str:
    return Template(resources.files(__package__).joinpath(template).read_text()).substitute(values)


def _escaped(text: str) -> str:
    """Can end neither a string nor a comment, nor form a trigraph."""
    data = text.encode(errors="backslashreplace")
    return re.sub(rb'[^ -~]|["\\*]|\?(?=\?)', lambda x: b"\\%03o" % x[0][0], data).decode()


def _quoted(text: str) -> str:
    return f'"{_escaped(text)}"'


def _words(names: Iterable[str], taken: dict[str, int]) -> dict[str, int]:
    """`taken`, and a distinct identifier for each name, with its number."""
    words = dict(taken)
    for number, name in enumerate(names):
        word = re.sub("[^A-Za-z0-9]+", "_", name).strip("_").upper() or str(number)
        while word in words:
            word += f"_{number}"
        words[word] = number
    return words


def _places(prefix: str, specs: Sequence[TensorSpec]) -> str:
    words = _words((spec.name for spec in specs), {"COUNT": len(specs)})
    in_order = sorted(words, key=words.__getitem__)
    return ",\n       ".join(f"{prefix}{word} = {words[word]}" for word in in_order)


def _items(items: Iterable[object], last: str = "{0}") -> str:
    """With one more at the end, since C has no empty arrays."""
    return ", ".join([*map(str, items), last])


def _sizes(shape: Iterable[object]) -> str:
    sizes = (size if isinstance(size, int) else -1 for size in shape)
    return f"(const int64_t[]){{{_items(sizes, '0')}}}"


def _strings(texts: Iterable[object]) -> str:
    quoted = (_quoted(text) if isinstance(text, str) else "NULL" for text in texts)
    return f"(const char *const[]){{{_items(quoted, 'NULL')}}}"


def _port(spec: TensorSpec, symbol: str = "") -> str:
    default = "NULL"
    if spec.default is not None:
        fields = symbol, str(spec.default.ndim), _sizes(spec.default.shape)
        default = f"&(const dlcomp_tensor){{{', '.join(fields)}}}"
    return (
        f"\n{{{_quoted(spec.name)}, {_quoted(spec.dtype.name)}, {spec.dtype.itemsize}, "
        f"{len(spec.shape)}, {_sizes(spec.shape)}, {_strings(spec.shape)}, {default}}}"
    )


def _sites(program: Program) -> str:
    sites = (f"\n{{{_quoted(x.place)}, {_quoted(x.message)}}}" for x in program.sites)
    return f"{{{_items(sites)}}}"
