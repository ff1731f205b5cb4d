"""The pages on ops and passes say what the code has."""

import re

import dialect_reference
from dlcomp import extend
from dlcomp.compiler.stages import PIPELINES
from dlcomp.dialects.core.declare import Trait
from places import DOCS, LIT


def test_the_reference_of_ops_is_up_to_date():
    text = dialect_reference.PAGE.read_text()
    assert text == dialect_reference.page(), "run `python test/python/dialect_reference.py`"
    assert [x.name for x in Trait if f"| {x.name.lower()} |" not in text] == []


def test_every_graph_pass_is_listed():
    text = (DOCS / "reference/passes.md").read_text()
    names = [x.partition("{")[0] for x in PIPELINES["dlgraph"] + PIPELINES["dltensor"]]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_name_for_plugins_is_explained():
    text = (DOCS / "guides/plugins.md").read_text()
    assert [name for name in extend.__all__ if not re.search(f"`@?{name}\\b", text)] == []


def test_every_trap_is_explained_and_tested():
    text = (DOCS / "internals/mlir-traps.md").read_text()
    assert re.findall(r"(?m)^\| (\d+) \|", text) == [str(number) for number in range(1, 20)]
    tested = {int(path.name[:2]) for path in LIT.glob("traps/*.mlir")}
    assert set(range(1, 20)) - tested == {8, 9, 12}  # 8 and 12 are elsewhere, and 9 is C++ alone.
