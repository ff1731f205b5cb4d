"""Runs the code in the README and the docs, and checks their links, paths and listings."""

import importlib.util
import os
import re
import sys
import textwrap

import onnx
import pytest

import architecture_listings
import dlcomp
from networks import with_weights
from onnx_text import parse
from places import ROOT
from programs import missing, run, script

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WALKS = ["new-op.md", "new-pass.md", "new-micro-kernel.md"]
"""They change the tree, so `test_walks.py` runs them."""
NOT_RUN = re.compile(
    r"(make|pip|apt|cd|dask|python (bench/|test/|-m (random_graphs|opinfo)))\b.*"  # slow
    r"|.*(--minutes 5|minutes=5).*"
    r"|.*(hf_hub_download|HuggingFaceTB).*"  # needs a hub
    r"|.*(--blas openblas|format=\"onnx\").*",  # needs OpenBLAS or Keras
    re.DOTALL,
)
GIVEN = """
import numpy as np
import dlcomp
x = np.ones((1, 3, 224, 224), np.float32)
"""
GIVEN_ON_PAGE = {"onnx.md": "import torch\nmodel = torch.nn.Conv2d(3, 4, 8, stride=8)"}


def blocks(page):
    found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", page.read_text())
    return [(language, textwrap.dedent(code)) for language, code in found]


def is_excerpt(code):
    """Of a file that other tests run."""
    sources = ROOT.glob("examples/**/*.py")
    return any(set(code.splitlines()) <= set(path.read_text().splitlines()) for path in sources)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x) and x.name not in WALKS], ids=name_of
)
def test_the_code_of_a_page_runs(page, tmp_path):
    text = """(float[batch, 3, 224, 224] x) => (y) {
        a = Conv<strides = [8, 8]>(x, w)  b = Relu(a)  y = GlobalAveragePool(b) }"""
    onnx.save(with_weights(parse(text), w=(8, 3, 8, 8)), tmp_path / "model.onnx")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {
        "PATH": script("") + os.pathsep + os.environ["PATH"],
        "PYTHONPATH": str(ROOT / "examples/softcap"),
    }
    program = []
    for language, code in blocks(page):
        if language == "c":
            (tmp_path / "main.c").write_text(code)
        elif language == "python" and not (NOT_RUN.fullmatch(code) or is_excerpt(code)):
            program.append(code)
        elif language == "sh":
            lines = [line for line in code.splitlines() if not NOT_RUN.fullmatch(line)]
            run("sh", "-ec", "\n".join(lines), cwd=tmp_path, env=environment)
    if program:
        if "torch" in "".join(program) and importlib.util.find_spec("torch") is None:
            missing("the extra `torch`")
        (tmp_path / "page.py").write_text(
            "\n".join([GIVEN, GIVEN_ON_PAGE.get(page.name, ""), *program])
        )
        run(sys.executable, "page.py", cwd=tmp_path, env=environment)


def test_every_public_name_is_in_the_docs():
    text = "".join(page.read_text() for page in PAGES)
    names = [*dlcomp.__all__, *dlcomp.script.__all__, *dlcomp.ops.__all__]
    assert [name for name in names if not re.search(rf"`(dlcomp\.|ops\.|@)?{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_paths_that_a_page_names_exist(page):
    text = page.read_text()
    folders = "bench|dialects|docs|examples|lowering|passes|python|runtime|test|\\.ci"
    paths = set(re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*(?<!\.)", text))
    paths -= set(re.findall(r"(?m)^Create `(.*)`:$", text))
    assert sorted(x for x in paths if not (ROOT / x).exists()) == []
    # The others are named from their folder on, or are the reader's own.
    files = {*re.findall(r"`([\w/]+/\w+\.(?:py|mlir|txt)|test_\w+\.py)`", text)}
    files = {x for x in files if not re.match(f"({folders})/", x)}
    assert sorted(x for x in files if not any((ROOT / "test").rglob(x))) == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text())
    assert sorted(listed) == sorted(map(name_of, PAGES[1:]))


def test_the_listings_of_the_architecture_are_true():
    stated, current = architecture_listings.PAGE.read_text(), architecture_listings.page()
    assert stated == current, "run `python test/python/architecture_listings.py`"
