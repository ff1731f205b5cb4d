"""Run this to rewrite the generated part of docs/reference/dialects.md."""

import inspect
from itertools import groupby

import dlcomp.dialects.core.context  # noqa: F401  (It declares the ops.)
from dlcomp.dialects.core.declare import DECLARED, Composite, Trait
from places import DOCS

PAGE = DOCS / "reference/dialects.md"
MARK = "<!-- The rest is written by test/python/dialect_reference.py. -->\n"
TITLES = {
    "elementwise": "Elementwise ops",
    "movement": "Data movement",
    "reductions": "Reductions",
    "sequential": "Sequential ops",
    "composites": "Composites",
    "host": "Constants, sizes and checks",
    "scripts": "Scripts",
    "marks": "Marks for differentiation",
    "narrow_operands": "Narrow operands",
    "blocks": "Weights in panels",
    "paged_cache": "A paged key-value cache",
    "attention": "The gradient of attention",
    "memory": "Memory",
    "ops": "Destinations and layouts",
    "winograd": "Winograd's transforms",
    "winograd_guard": "Winograd's guard",
}


def row(cls):
    fields = ", ".join(
        f"`{name}`" + f" ({codec.label})" * (codec.label != "tensor")
        for name, codec in cls.codecs.items()
    )
    traits = [trait.name.lower() for trait in Trait if cls.has(trait)]
    traits += ["composite"] * issubclass(cls, Composite)
    meaning = " ".join(inspect.getdoc(cls).split()).replace("|", r"\|")
    return f"| `{cls.name}` | {fields} | {', '.join(traits)} | {meaning} |"


def topic(cls):
    return cls.__module__.rpartition(".")[2]


def page():
    builtin = dict.fromkeys(x for x in DECLARED.values() if x.__module__.startswith("dlcomp."))
    order = {name: number for number, name in enumerate(TITLES)}
    lines = []
    for name, ops in groupby(sorted(builtin, key=lambda x: order.get(topic(x), len(order))), topic):
        lines += ["", f"## {TITLES.get(name, name.capitalize())}", ""]
        lines += ["| Op | Fields | Traits | Meaning |", "|---|---|---|---|", *map(row, ops)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
