"""Every pass, flag and public name that a release's docs have shown is still there."""

import inspect
import pkgutil
import re

import pytest

from dlcomp.passes.infra.registry import PASSES, load_builtin_passes
from places import RELEASED
from programs import invoke, run, script

ENTRIES = re.findall(r"(?m)^(\w+) ?(.*?):(.*(?:\n  .*)*)", (RELEASED / "names1.txt").read_text())


def present(kind, subject, names):
    match kind:
        case "passes" | "pass":
            load_builtin_passes()
            return PASSES[subject].options if subject else PASSES
        case "command":
            return re.findall(r"(?<![\w-])-[\w-]+", invoke(f"{subject} --help").stdout)
        case "tool":
            return re.findall(r"(?m)^  (-[\w-]+)", run(script(subject), "--help"))
        case "parameters":
            return inspect.signature(pkgutil.resolve_name(subject)).parameters
    owner = pkgutil.resolve_name(subject)
    return [name for name in names if hasattr(owner, name)]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: " ".join(entry[:2]).strip())
def test_what_was_documented_still_exists(entry):
    kind, subject, names = *entry[:2], entry[2].split()
    assert set(names) - set(present(kind, subject, names)) == set()
