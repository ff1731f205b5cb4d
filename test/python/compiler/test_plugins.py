"""The plugin of `examples/softcap`, which adds an op, an importer and a pass."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import dlcomp
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.compiler.plugins import find_plugin, plugin_digest
from dlcomp.dialects.core.declare import Op, Trait, declare
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.passes.infra.registry import PASSES, Pass
from places import EXAMPLES

EXAMPLE = EXAMPLES / "softcap"
PACKAGE, MODEL = EXAMPLE / "dlcomp_softcap", EXAMPLE / "model.onnxtxt"
POLAR = EXAMPLES.parent / "test/lit/passes/graph/Inputs/polar.py"


def test_the_example_runs_under_the_name_of_its_package(monkeypatch):
    with pytest.raises(dlcomp.DlcompError, match="not supported"):
        dlcomp.compile(MODEL)  # This leaves a warm worker, which has listed the importers.
    monkeypatch.syspath_prepend(EXAMPLE)
    x = np.linspace(-20, 20, 12, dtype=np.float32).reshape(3, 4)
    custom, spelt_out = dlcomp.compile(MODEL, plugins=["dlcomp_softcap"])(x)
    np.testing.assert_allclose(custom, 5 * np.tanh(x / 5), 1e-6)
    np.testing.assert_allclose(spelt_out, 2 * np.tanh(x / 2), 1e-6)
    with pytest.raises(dlcomp.DlcompError, match="not supported"):
        dlcomp.compile(MODEL)


def test_each_module_of_a_package_counts_for_the_cache(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "package")
    assert find_plugin(copy / "__init__.py") == copy
    assert plugin_digest(copy) == plugin_digest(PACKAGE)
    (copy / "ops.py").write_text("")
    assert plugin_digest(copy) != plugin_digest(PACKAGE)


def test_a_pass_runs_next_to_the_one_that_it_names(monkeypatch):
    monkeypatch.setitem(PASSES, "early", Pass("early", lambda _: None, before="fuse"))
    monkeypatch.setitem(PASSES, "late", Pass("late", lambda _: None, after="fuse"))
    names = [step.name for step in Pipeline.of(Options()).steps]
    assert names[names.index("early") :][:3] == ["early", "fuse", "late"]
    monkeypatch.setitem(PASSES, "lost", Pass("lost", lambda _: None, after="img2col"))
    with pytest.raises(dlcomp.DlcompError, match="'img2col', which never runs"):
        Pipeline.of(Options())


def test_ops_that_would_mislead_the_passes_are_refused():
    class Sum(Op):
        input: Tensor

    class Biased(Op):
        bias: Tensor | None

    with pytest.raises(dlcomp.DlcompError, match="cannot be elementwise"):
        declare("test", Trait.ELEMENTWISE | Trait.REDUCES)(Sum)
    with pytest.raises(dlcomp.DlcompError, match="no field is optional"):
        declare("test", Trait.PURE)(Biased)


def test_a_plugin_works_under_jit_grad_and_vmap():
    """In a process of its own, since tracing loads the plugin for good."""
    program = f"""
import numpy as np, dlcomp
slopes = dlcomp.vmap(dlcomp.grad(lambda x: dlcomp.import_onnx({str(MODEL)!r})(x)[0].sum()))
x = np.linspace(-9, 9, 24, dtype=np.float32).reshape(2, 3, 4)
found = dlcomp.jit(slopes, plugins=[{str(PACKAGE)!r}])(x)
np.testing.assert_allclose(found, 1 - np.tanh(x / 5) ** 2, 1e-5)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_op_with_a_flag_and_two_results_works_under_jit_grad_and_vmap():
    program = f"""
import sys, numpy as np, dlcomp
from dlcomp import ops
sys.path.insert(0, {str(POLAR.parent)!r})
from polar import Polar
def f(x, y):
    radius, angle = (ops.Array(each.value) for each in Polar(x.tensor, y.tensor, True).build())
    return (radius + 2 * angle).sum()
x, y = np.array([[3.0, 1.0]] * 2), np.array([[4.0, -1.0]] * 2)
found = dlcomp.jit(dlcomp.vmap(dlcomp.grad(f)), plugins=[{str(POLAR)!r}])(x, y)
np.testing.assert_allclose(found, 2 * x - 2 * y / (x * x + y * y))
found = dlcomp.jit(f, plugins=[{str(POLAR)!r}])(x, y)
np.testing.assert_allclose(found, (x * x + y * y + 2 * np.arctan2(y, x)).sum())
"""
    subprocess.run([sys.executable, "-c", program], check=True)
