"""`dlcomp explain`."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from selenium import webdriver

from dlcomp.cli.demo import build_cnn
from networks import compiled_late, endless, transformer, with_weights
from onnx_text import parse
from programs import dlcomp, require, run_python

ODD = "</pre><script>document.title = 'x'</script><img src=x>\x1b[2J\""
WIDE = 192  # Whole panels on every target, so that packing adds no bytes.


def layers():
    text = """(float[n, 48] x) => (y) {
        [first] a = MatMul(x, w1)  [odd] b = Relu(a)
        c = MatMul(b, w2)  e = Tanh(c)  [third] d = MatMul(e, w3)  [sum] f = Add(d, b)
        y = MatMul(f, w2) }"""
    model = with_weights(parse(text), w1=(48, WIDE), w2=(WIDE, 32), w3=(32, WIDE))
    model.graph.node[1].name = ODD
    return model


def explain(folder, model, *flags):
    onnx.save(model, folder / "model.onnx")
    return dlcomp("explain", "model.onnx", "--seconds", "0", "--threads", "1", *flags, cwd=folder)


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    flags = ["--shape", "x=24x48", "--html", "page.html", "--trace", "trace.json"]
    return folder, explain(folder, layers(), *flags)


def test_the_table_has_each_kernel_with_its_nodes(explained):
    header, first, _, third, *_ = explained[1].splitlines()
    assert header.split()[:7] == ["ms", "of", "run", "calls", "GFLOP/s", "of", "peak"]
    assert "first (MatMul), </pre>" in first and "\\x1b[2J" in first
    assert third.endswith("third (MatMul), sum (Add)")


def test_a_node_is_named_only_where_its_work_is_done(tmp_path):
    for model, operator in ((transformer(), "MatMul"), (build_cnn(), "Relu")):
        kernels = json.loads(explain(tmp_path, model, "--json"))["kernels"]
        working = [x for x in kernels if not x["name"].startswith(("pack", "pad", "border"))]
        named = [x["name"] for each in working for x in each["nodes"] if x["operator"] == operator]
        assert len(named) == len(set(named)) == sum(x.op_type == operator for x in model.graph.node)


def test_costs_follow_the_sizes_of_the_run(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((10, 48), np.float32))
    report = json.loads(explain(tmp_path, layers(), "--input", "x.npy", "--json"))
    first = report["kernels"][0]
    assert first["nodes"] == [
        {"name": "first", "operator": "MatMul"},
        {"name": ODD, "operator": "Relu"},
    ]
    assert first["operations"] == 10 * WIDE * (2 * 48 + 1)
    assert first["bytes"] == 4 * (10 * 48 + 48 * WIDE + 10 * WIDE)
    assert report["workspace_bytes"] == 4 * 10 * (WIDE + 32)
    assert first["share_of_peak"] == pytest.approx(
        first["operations"] / first["ms"] / 1e6 / report["peak_gflops"]
    )


@pytest.mark.parametrize(("count", "is_complete"), [(0, True), (7, True), (300_000, False)])
def test_the_calls_in_a_loop_are_counted(tmp_path, count, is_complete):
    np.save(tmp_path / "count.npy", count)
    report = json.loads(
        explain(tmp_path, endless(), "--input", "count.npy", "--json", "--html", "x")
    )
    (cosine,) = (x for x in report["kernels"] if x["name"].startswith("cos"))
    assert report["complete"] == is_complete
    assert cosine["calls"] == count if is_complete else 0 < cosine["calls"] < count


@pytest.mark.parametrize(
    ("model", "kernels"),
    [(parse("(float[2] x) => (x) {}"), 0), (compiled_late(), 1)],
    ids=["empty", "late"],
)
def test_a_model_without_kernels_or_one_that_is_compiled_late(tmp_path, model, kernels):
    report = json.loads(explain(tmp_path, model, "--json", "--html", "x"))
    assert len(report["kernels"]) == kernels


def test_the_trace_has_one_call_after_another(explained):
    events = json.loads((explained[0] / "trace.json").read_text())["traceEvents"]
    first, second, _, _ = (x for x in events if x["ph"] == "X")
    assert first["args"]["nodes"][0] == "first (MatMul)"
    assert first["ts"] + first["dur"] <= second["ts"]


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = require("chromium")
    for flag in ["--headless", "--window-size=1400,1000", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(require("chromedriver"))) as browser:
        yield browser


def test_the_page_works_in_a_browser(explained, browser):
    browser.get((explained[0] / "page.html").as_uri())

    def find(selector):
        return browser.find_elements("css selector", selector)

    assert browser.get_log("browser") == [] and find("script, img, link") == []
    assert "<script>document.title" in find("td:last-child")[0].text
    kinds = [[x.text for x in graph.find_elements("tag name", "b")] for graph in find(".graph")]
    assert kinds[0] == [
        "input",
        "MatMul",
        "Relu",
        "MatMul",
        "Tanh",
        "MatMul",
        "Add",
        "MatMul",
        "output",
    ]
    assert len(kinds[1]) == 6 and len(find(".edge")) == 9 + 6
    (chart, _), dots, (one, other) = find(".chart"), find(".dot"), find(".buffer")
    assert len(dots) == 4
    for dot in dots:
        assert 0 < dot.rect["x"] - chart.rect["x"] < chart.rect["width"]
        assert 0 < dot.rect["y"] - chart.rect["y"] < chart.rect["height"]
    upper, lower = sorted([one.rect, other.rect], key=lambda box: box["y"])
    assert upper["y"] + upper["height"] <= lower["y"] + 2

    find("td a")[0].click()
    shown = {}
    for stage in find(".kernel:target details"):
        (title := stage.find_element("tag name", "summary")).click()
        shown[title.text] = stage.find_element("tag name", "pre").text
    assert list(shown) == ["dlgraph", "dltensor", "linalg", "memref", "vector", "llvm", "assembly"]
    assert all(stage in text for stage, text in shown.items() if stage != "assembly")
    assert "ret" in shown["assembly"]


def test_under_perf_the_code_stays_in_a_file_that_names_its_kernels(explained, tmp_path):
    code = f"""
        import os
        os.environ.update(PERF_BUILDID_DIR="anywhere", TMPDIR="{tmp_path}")
        import dlcomp
        model = dlcomp.compile("{explained[0]}/model.onnx")
        print(*{{x.split()[-1] for x in open("/proc/self/maps") if "{tmp_path}" in x}})"""
    assert b"contract_" in Path(run_python(code)).read_bytes()
