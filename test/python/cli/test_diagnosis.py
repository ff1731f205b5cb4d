"""`dlcomp check --bisect --reduce`, on compilers that a plugin has broken."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from dlcomp.cli.check.reduction import minimise
from dlcomp.compiler.debug import probe
from dlcomp.compiler.options import Options
from native import assert_agree, floats
from onnx_text import parse
from programs import invoke

MODEL = """(float[n, 8] x) => (y) <float[8] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
    a = Mul(x, w)
    b = Tanh(a)
    c = Neg(b)
    d = Sin(c)
    e = Add(d, a)
    y = Softmax(e)
}"""

VIEWS_AND_A_LOOP = """(float[n, 3] x, int64 count) => (y) {
    curve = Erf(x)
    both = Concat<axis = 1>(x, curve)
    y = Loop(count, , both) <body = step (int64 i, bool on, float[n, 6] a) => (still, next) {
        still = Identity(on)
        next = Tanh(a)
    }>
}"""

SINE_BECOMES_COSINE = """
from dlcomp.extend import Patterns, build, dlgraph, register_pass

patterns = Patterns()

@patterns.pattern
def wrong(op: dlgraph.elementwise.Sin):
    return build.cos(op.input)

register_pass("wrong", after="sink-views")(lambda root: patterns.apply(root))
"""

SUM_BECOMES_DIFFERENCE = """
from mlir import ir
from dlcomp.extend import erase, register_pass, visit

@register_pass("wrong", before="choose-schedules")
def wrong(root):
    for add in visit(root, "arith.addf"):
        with ir.InsertionPoint(add):
            other = ir.Operation.create("arith.subf", [add.result.type], list(add.operands))
        add.result.replace_all_uses_with(other.result)
        erase(add)
"""

ABORT = """
from dlcomp.extend import register_pass, visit

@register_pass("wrong", before="fuse")
def wrong(root):
    for operation in visit(root, "dltensor.tanh"):
        operation.erase()
"""


@pytest.fixture(autouse=True)
def folder_with_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(MODEL), "model.onnx")


def findings(plugin, flags):
    Path("plugin.py").write_text(plugin)
    return json.loads(invoke(f"check model.onnx --plugin plugin.py --json {flags}", 1).stdout)


def test_a_right_model_has_no_culprit():
    assert invoke("check model.onnx --bisect --reduce").stdout.startswith("agrees with")
    assert not Path("model.reduced.onnx").exists()


@pytest.mark.parametrize("plugin", [SINE_BECOMES_COSINE, SUM_BECOMES_DIFFERENCE], ids="ab")
def test_bisect_names_the_pass(plugin):
    assert findings(plugin, "--bisect")["first_wrong"] == "wrong"


def test_each_native_stop_of_a_bisection_gives_the_right_result():
    source = parse(VIEWS_AND_A_LOOP).SerializeToString()
    inputs = {"x": floats(5, 3), "count": np.int64(3)}

    def run_until(stop):
        return list(probe.run_until(stop, source, Options(), inputs, 1, lambda *_: None).values())

    stops = [x for x in probe.list_stops(Options(), lambda *_: None) if x.is_native]
    assert stops
    for stop in stops:
        assert_agree(run_until(stop), run_until(probe.IMPORTED))


def test_reduce_keeps_the_node_that_crashes():
    found = findings(ABORT, "--reduce")
    assert "crashed during wrong" in found["problem"]
    assert [node.op_type for node in onnx.load(found["reduced"]["model"]).graph.node] == ["Tanh"]


def test_the_reduced_model_is_as_dynamic_and_still_fails():
    Path("model.reduced.npz").write_text("the user's own")
    findings(SINE_BECOMES_COSINE, "--reduce")
    assert Path("model.reduced.npz").read_text() == "the user's own"
    graph = onnx.load("model.reduced2.onnx").graph
    assert [node.op_type for node in graph.node] == ["Sin"]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"
    again = "check model.reduced2.onnx --input model.reduced2.npz"
    assert "DIFFERS" in invoke(f"{again} --plugin plugin.py", 1).stdout
    assert "agrees" in invoke(again).stdout


@pytest.mark.parametrize("needed", [{0}, {99}, {3, 4}, {1, 50, 98}, set(range(100))])
def test_minimise_keeps_what_is_needed(needed):
    assert minimise(range(100), needed.issubset) == sorted(needed)
