"""Scripts as ONNX operators, and called by importers."""

import textwrap

import numpy as np
import onnx
import pytest

import dlcomp
import programs
from dlcomp.dialects.core import walk
from dlcomp.frontend import custom_operators
from dlcomp.script import placeholder, script
from onnx_text import parse
from seeded import floats

GAIN = 2


@script
def scan(x, decay=0.5):
    y, last = output_tensor(x.shape, x.dtype), output_tensor((len(x),), x.dtype)
    for row in parallel(len(x)):
        for t in range(x.shape[1]):
            last[row] = last[row] * decay + x[row, t] * GAIN
            y[row, t] = last[row]
    return y, last


@script
def mark(x, at):
    for i in range(len(at)):
        x[at[i]] = -1
    return x


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(custom_operators, "REGISTERED", {})
    scan.register("Scan", domain="local")
    mark.register("Mark", domain="local")


BETWEEN = """(float[n, m] x) => (y, z) {
    a = Relu(x)  b, c = local.Scan<decay = 0.25>(a)  d, e = local.Scan<decay = 0.25>(b)
    y = Add(d, a)  z = Add(c, e) }"""


def test_an_operator_between_others_at_any_size():
    model = dlcomp.compile(parse(BETWEEN))
    for x in (floats(3, 5), floats(40, 1), floats(0, 2)):
        b, c = scan(x.clip(0), 0.25)
        d, e = scan(b, 0.25)
        y, z = model(x)
        np.testing.assert_allclose(y, d + x.clip(0), 1e-6)
        np.testing.assert_allclose(z, c + e, 1e-6)


def test_it_is_compiled_once_and_bufferized_without_copies():
    module = dlcomp.lower(parse(BETWEEN), "memref", shapes={"x": (3, 5)}).operation
    assert not walk.nested(module, "memref.copy")
    assert (
        sum("scan" in x.attributes["sym_name"].value for x in walk.nested(module, "func.func")) == 1
    )


def test_a_script_that_updates_an_argument_works_on_a_copy_only_if_it_must():
    x, at = floats(4), np.array([1, 3])
    for body, copies in [
        ("y = local.Mark(x, at)", 1),
        ("a = Identity(x)  b = Relu(a)  y = local.Mark(b, at)", 0),
    ]:
        model = parse(f"(float[4] x, int64[2] at) => (y) {{ {body} }}")
        assert len(walk.nested(dlcomp.lower(model, "memref").operation, "memref.copy")) == copies
        assert dlcomp.compile(model)(x, at)[1::2].tolist() == [-1, -1]
        assert np.array_equal(x, floats(4))


def test_a_fault_names_the_node_and_the_line():
    model = parse("(float[4] x, int64[1] at) => (y) { [marker] y = local.Mark(x, at) }")
    with pytest.raises(
        dlcomp.DlcompError, match=r"node 'marker' \(Mark\), .*py:\d+:9: index 4 is out"
    ):
        dlcomp.compile(model)(floats(4), [4])
    with pytest.raises(
        dlcomp.DlcompError, match=r"node 'y' \(Scan\): .*py:\d+:\d+: there is no item 1"
    ):
        dlcomp.compile(parse("(float[4] x) => (y) { y = local.Scan(x) }"))
    with pytest.raises(dlcomp.DlcompError, match="unexpected keyword argument 'speed'"):
        dlcomp.compile(parse("(float[4, 4] x) => (y) { y = local.Scan<speed = 1>(x) }"))


def test_in_a_loop_and_on_constants():
    model = parse("""(int64 n, float[1, 3] x) => (y) {
        k = Constant<value = float[1, 3] {1, 0, 0}>()  c = local.Scan(k)
        y = Loop(n, "", x) <body = g (int64 i, bool go, float[1, 3] a) => (bool go, float[1, 3] r) {
            b = local.Scan(a)  r = Add(b, c) }> }""")
    wanted = x = floats(1, 3)
    for _ in range(3):
        wanted = scan(wanted)[0] + np.float32([2, 1, 0.5])
    np.testing.assert_allclose(dlcomp.compile(model)(3, x), wanted, 1e-6)


def test_the_cache_knows_the_script_its_constants_and_its_schedule(monkeypatch):
    model, x = parse("(float[9, 2] x) => (y) { y = local.Scan(x) }"), floats(9, 2)
    before = dlcomp.compile(model)(x)
    monkeypatch.setitem(globals(), "GAIN", 4)
    assert np.array_equal(dlcomp.compile(model)(x), 2 * before)
    steps = scan.schedule(placeholder(("n", "m"))).reorder("t", "row")
    scan.register("Scan", domain="local", schedule=steps)
    assert "reorder" in str(dlcomp.lower(model))
    np.testing.assert_allclose(
        dlcomp.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0], 2 * before, 1e-6
    )


def test_a_model_without_the_registration_is_refused(monkeypatch):
    model = parse("(float[2, 2] x) => (y) { y = local.Scan(x) }")
    dlcomp.compile(model)
    monkeypatch.setattr(custom_operators, "REGISTERED", {})
    with pytest.raises(dlcomp.DlcompError, match=r"not supported:\n  local\.Scan"):
        dlcomp.compile(model)
    with pytest.raises(dlcomp.DlcompError, match="the domain '' is taken"):
        scan.register("Relu", domain="")


def test_a_plugin_serves_the_commands(tmp_path):
    plugin = """
        from dlcomp.extend import Tensor, importer
        from dlcomp.script import script

        @script
        def reverse(x):
            return compute(x.shape, lambda i: x[len(x) - 1 - i])

        reverse.register("Reverse", domain="local")

        @importer("Mirror", domain="local")
        def mirror(x: Tensor) -> Tensor:
            return reverse(x) + x
    """
    (tmp_path / "ops.py").write_text(textwrap.dedent(plugin))
    text = "(float[3] x) => (y) { a = local.Reverse(x)  b = local.Mirror(a)  y = Sub(b, x) }"
    onnx.save(parse(text), tmp_path / "model.onnx")
    for command in (["compile", "-o", "model.dlc"], ["explain", "--seconds=0", "--html=page.html"]):
        programs.dlcomp(command[0], "model.onnx", "--plugin=ops.py", *command[1:], cwd=tmp_path)
    assert dlcomp.load(tmp_path / "model.dlc")([1, 2, 4]).tolist() == [4, 2, 1]
    assert "reverse" in (tmp_path / "page.html").read_text()
