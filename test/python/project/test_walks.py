"""Follows each guide for contributors in a copy of the tree: its edits, and then its commands."""

import os
import re
import shutil

import pytest

from dlcomp.c_library.sources import RUNTIME_SOURCES
from dlcomp.runtime import _native
from places import DOCS, ROOT
from programs import run, script

EDIT = re.compile(r"(?ms)^(Create|Append to|Change) `(.*?)`:\n\n```\w+\n(.*?)^```$")
SOURCES = ("dialects", "passes", "lowering", "python", "runtime")
IMPORT_THE_COPY = """import sys
sys.meta_path[:] = [x for x in sys.meta_path if "ScikitBuild" not in type(x).__name__]
"""
"""An editable install has a finder of its own, which comes before `PYTHONPATH`."""


@pytest.fixture
def tree(tmp_path):
    for folder in (*SOURCES, "docs", "test"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copy(_native.__file__, tmp_path / "python/dlcomp/runtime")
    (installed := tmp_path / "python/dlcomp/runtime/c").mkdir()
    for source in RUNTIME_SOURCES.iterdir():
        (installed / source.name).symlink_to(tmp_path / "runtime" / source.name)
    (tmp_path / "python/sitecustomize.py").write_text(IMPORT_THE_COPY)
    with (tmp_path / "test/lit/lit.cfg.py").open("a") as config:
        config.write('config.environment["PYTHONPATH"] = os.environ["PYTHONPATH"]\n')
    return tmp_path


def edit(verb, path, code):
    assert path.exists() == (verb != "Create"), path
    if verb == "Change":
        lines = code.splitlines(True)
        old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
        assert path.read_text().count(old) == 1, (path, old)
        code = path.read_text().replace(old, new)
    path.write_text(f"{path.read_text()}\n\n{code}" if verb == "Append to" else code)


@pytest.mark.parametrize("name", ["new-op", "new-pass", "new-micro-kernel"])
def test_a_walk_works_and_touches_at_most_two_source_files(name, tree):
    text = (DOCS / f"guides/{name}.md").read_text()
    edits = EDIT.findall(text)
    (commands,) = re.findall(r"(?ms)^```sh\n(.*?)^```$", text)
    assert text.count("```") == 2 * (len(edits) + 1), "a block is neither an edit nor commands"
    paths = {path for _, path, _ in edits}
    assert 1 <= sum(path.startswith(SOURCES) for path in paths) <= 2

    for verb, path, code in edits:
        edit(verb, tree / path, code)
    files = " ".join(x for x in paths if x.endswith(".py"))  # All of `make lint` takes a minute.
    commands = commands.replace("make lint", f"ruff check {files}\nruff format --check {files}")
    changes = {"PATH": script("") + os.pathsep + os.environ["PATH"], "PYTHONPATH": tree / "python"}
    run("sh", "-ec", commands, cwd=tree, env=os.environ | changes)
