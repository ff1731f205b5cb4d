"""The C text of a library: its header, and the tables that describe its model to the runtime."""

import re
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from string import Template

from dlcomp.runtime import _native
from dlcomp.runtime.inputs import format_shape
from dlcomp.runtime.program import Program, TensorSpec
from dlcomp.version import __version__

RUNTIME_SOURCES = Path(_native.__file__).with_name("c")


def weights_symbol(variant: int) -> str:
    return f"dlcomp_weights_{variant}"


def default_symbol(port: int) -> str:
    return f"dlcomp_default_{port}"


def header(name: str, program: Program, targets: Sequence[str]) -> str:
    ports = [
        f" *   {side:6} {_quoted(x.name)}: {x.dtype.name} {_escaped(format_shape(x.shape))}"
        for side, specs in (("input", program.inputs), ("output", program.outputs))
        for x in specs
    ]
    return _fill(
        "model.h.in",
        name=name,
        version=__version__,
        targets=_escaped(", ".join(targets)),
        ports="\n".join(ports),
        types=(RUNTIME_SOURCES / "types.h").read_text(),
        input_places=_places(f"{name.upper()}_INPUT_", program.inputs),
        output_places=_places(f"{name.upper()}_OUTPUT_", program.outputs),
    )


def description(name: str, programs: Sequence[Program]) -> str:
    """`programs` has the best first. The entry of number `n` is called `dlcomp_main_n`."""
    inputs, outputs = programs[0].inputs, programs[0].outputs
    blocks = [*map(weights_symbol, range(len(programs))), *map(default_symbol, range(len(inputs)))]
    declarations = [f"extern const char {symbol}[];" for symbol in blocks]
    declarations += [f"dlcomp_entry dlcomp_main_{number};" for number in range(len(programs))]
    return _fill(
        "model.c.in",
        name=name,
        declarations="\n".join(declarations),
        inputs=_items(_port(*item) for item in enumerate(inputs)),
        outputs=_items(_port(*item) for item in enumerate(outputs)),
        variants=", ".join(_variant(*item) for item in enumerate(programs)),
        input_count=str(len(inputs)),
        output_count=str(len(outputs)),
    )


def _fill(template: str, **values: str) -> str:
    return Template(resources.files(__package__).joinpath(template).read_text()).substitute(values)


def _escaped(text: str) -> str:
    """Can end neither a string nor a comment, nor form a trigraph."""
    data = text.encode(errors="backslashreplace")
    return re.sub(rb'[^ -~]|["\\*]|\?(?=\?)', lambda x: b"\\%03o" % x[0][0], data).decode()


def _quoted(text: str) -> str:
    return f'"{_escaped(text)}"'


def _places(prefix: str, specs: Sequence[TensorSpec]) -> str:
    words = {"COUNT": len(specs)}
    for number, spec in enumerate(specs):
        word = re.sub("[^A-Za-z0-9]+", "_", spec.name).strip("_").upper() or str(number)
        while word in words:
            word += f"_{number}"
        words[word] = number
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


def _port(number: int, spec: TensorSpec) -> str:
    default = "NULL"
    if spec.default is not None:
        fields = default_symbol(number), str(spec.default.ndim), _sizes(spec.default.shape)
        default = f"&(const dlcomp_tensor){{{', '.join(fields)}}}"
    return (
        f"\n{{{_quoted(spec.name)}, {_quoted(spec.dtype.name)}, {spec.dtype.itemsize}, "
        f"{len(spec.shape)}, {_sizes(spec.shape)}, {_strings(spec.shape)}, {default}}}"
    )


def _variant(number: int, program: Program) -> str:
    sites = _items(f"\n{{{_quoted(x.place)}, {_quoted(x.message)}}}" for x in program.sites)
    return (
        f"\n{{{_strings(program.features)}, dlcomp_main_{number}, {weights_symbol(number)}, "
        f"(const dlcomp_site[]){{{sites}}}}}"
    )
