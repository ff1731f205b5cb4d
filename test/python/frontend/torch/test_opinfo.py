"""A seeded share of PyTorch's own samples. `python -m opinfo` runs all operators."""

import random
import re

import pytest

from opinfo import judge
from places import ROOT

PAGE = (ROOT / "docs/reference/torch-operators.md").read_text()
CASES = [(name, mode) for name in sorted(judge.OPERATORS) for mode in judge.modes_of(name)]


def stated_as_compiled(name, mode):
    found = re.search(rf"`{re.escape(name)}`(\s\([^)]*\))?", PAGE.partition("## Compiled")[2])
    return found is not None and mode in (found[1] or mode)


@pytest.mark.parametrize(("name", "mode"), random.Random(0).sample(CASES, 36))
def test_an_operator_is_right_and_compiled_if_the_page_says_so(name, mode):
    outcome = judge.judge(name, mode, count=2, seed=0)
    assert outcome.verdict not in ("wrong", "failing"), outcome.detail
    assert outcome.verdict == "compiled" or not stated_as_compiled(name, mode), outcome.left


@pytest.mark.parametrize("name", ["nn.functional.upsample_nearest", "nn.functional.silu", "std"])
def test_an_operator_compiles_in_an_exported_program_too(name):
    outcome = judge.judge(name, "exported", count=2, seed=0)
    assert outcome.verdict == "compiled", outcome.detail


def test_the_judge_sees_a_wrong_gradient(monkeypatch):
    from dlcomp.frontend.torch.aten import IMPORTERS

    monkeypatch.setitem(IMPORTERS, "cos", IMPORTERS["sin"])
    assert judge.judge("sin", "backward", count=1, seed=0).verdict == "wrong"
