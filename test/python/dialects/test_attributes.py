"""`dialects/attributes.py` is the one place that spells the IR's attributes."""

import re

from dlcomp.dialects import attributes
from places import LIT, ROOT

DECLARED = {value for name, value in vars(attributes).items() if name.isupper()}
SOURCES = [x for top in ("dialects", "passes", "lowering") for x in (ROOT / top).rglob("*.py")]


def test_no_other_file_spells_an_attribute():
    spelled = {
        path.name: found
        for path in SOURCES
        if (found := set(re.findall(r'(?<!_import_all\()"(dlcomp\.\w+)"', path.read_text())))
    }
    assert spelled == {"attributes.py": DECLARED}


def test_the_lit_tests_show_only_declared_attributes():
    text = "".join(path.read_text() for path in LIT.rglob("*.mlir"))
    shown = set(re.findall(r"(?:\{|, )(dlcomp\.\w+)(?= =|[,}])", text))
    assert len(shown) > 10
    assert shown <= DECLARED
