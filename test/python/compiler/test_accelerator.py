"""The back end of `examples/accelerator`, which is a plugin."""

import importlib
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from mlir import ir
from onnx import numpy_helper
from onnxruntime import quantization

import dlcomp
from dlcomp import DlcompError
from dlcomp.dialects.dlgraph import build
from dlcomp.passes.graph.integer_matmul import use_integer_matmuls
from native import trace
from onnx_text import parse, with_initializers
from places import EXAMPLES

EXAMPLE = EXAMPLES / "accelerator"
OPTIONS = {"plugins": ["dlcomp_accelerator"], "target": "accelerator-sim"}
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module("dlcomp_accelerator.driver")


def numbers(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def integer_model(operator, x, w, is_constant, dynamic=False):
    sizes = [*map(str, x.shape)]
    sizes[0] = "n" if dynamic else sizes[0]
    ports = f"{x.dtype}[{','.join(sizes)}] x" + f", {w.dtype}{[*w.shape]} w" * (not is_constant)
    model = parse(f"({ports}) => (y) {{ y = {operator}(x, w, p, q) }}")
    given = {"p": numbers(x.dtype), "q": numbers(w.dtype)} | ({"w": w} if is_constant else {})
    return with_initializers(model, **given), {"x": x} | ({} if is_constant else {"w": w})


CASES = [
    ("MatMulInteger", (1, 1), (1, 1), True, False),
    ("MatMulInteger", (1100, 70), (70, 45), True, False),
    ("MatMulInteger", (3, 17000), (17000, 17), True, False),
    ("MatMulInteger", (70, 33), (33, 5), False, True),
    ("MatMulInteger", (2, 3, 5, 20), (3, 20, 7), False, False),
    ("MatMulInteger", (20,), (2, 20, 7), False, False),
    ("ConvInteger<pads=[1,1,1,1]>", (2, 40, 35, 37), (50, 40, 3, 3), True, True),
    ("ConvInteger<strides=[3,2], dilations=[2,5]>", (1, 3, 40, 41), (5, 3, 2, 4), False, False),
    ("ConvInteger<group=3>", (1, 6, 50), (9, 2, 5), True, False),
    ("ConvInteger", (1, 2, 40, 40), (3, 2, 37, 39), True, False),
    ("ConvInteger<strides=[2,1,1]>", (1, 4, 5, 4, 4), (2, 4, 2, 2, 3), True, False),
]


@pytest.mark.parametrize(("operator", "x", "w", "is_constant", "dynamic"), CASES)
def test_integer_products_are_exact(operator, x, w, is_constant, dynamic, driver):
    model, inputs = integer_model(
        operator, numbers("u1", *x), numbers("u1", *w), is_constant, dynamic
    )
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    before = driver.total.busy
    np.testing.assert_array_equal(dlcomp.compile(model, **OPTIONS).run(inputs)["y"], expected)
    assert driver.total.busy > before


@pytest.mark.parametrize("host", ["x86-64-v3", "x86-64-v4+avx512_vnni", "aarch64+asimddp"])
def test_it_takes_bytes_whatever_the_hosts_dot_instruction_takes(host):
    def product(x):
        weights = build.constant(numbers("i1", 64, 3))
        return build.contract("mk,kn->mn", *(build.cast(y, np.dtype("i4")) for y in (x, weights)))

    partition = importlib.import_module("dlcomp_accelerator.partition")
    module = trace(product, [numbers("u1", 4, 64)])
    with module.context, ir.Location.unknown():
        use_integer_matmuls(module.operation, target=host)
        assert "dlgraph.widen" in str(module)
        partition.partition(module.operation)
    assert str(module).count("accelerator.blocked_conv") == 1


def test_a_residual_block_in_qdq_form_passes_the_check(tmp_path):
    text = """(float[1,8,12,12] x) => (float[1,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, v)  b = Relu(a)  c = Conv<pads=[1,1,1,1]>(b, w)  d = Add(c, x)
        e = GlobalAveragePool(d)  f = Flatten(e)  y = MatMul(f, u) }"""
    shapes = {"v": (24, 8, 3, 3), "w": (8, 24, 3, 3), "u": (8, 10)}
    model = parse(text)
    for name, shape in shapes.items():
        model.graph.initializer.append(
            numpy_helper.from_array(RANDOM.normal(size=shape).astype("f"), name)
        )
    samples = iter([{"x": RANDOM.normal(size=(1, 8, 12, 12)).astype("f")}])
    reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})()
    quantization.quantize_static(model, path := tmp_path / "qdq.onnx", reader, per_channel=True)
    assert str(dlcomp.lower(path, **OPTIONS)).count("accelerator.blocked_conv") == 3
    flags = ["--plugin", EXAMPLE / "dlcomp_accelerator", "--target", "accelerator-sim"]
    subprocess.run([sys.executable, "-m", "dlcomp", "check", path, *flags], check=True)


def test_a_saved_model_names_its_plugin_and_needs_no_compiler(tmp_path):
    model, inputs = integer_model("MatMulInteger", numbers("u1", 4, 8), numbers("i1", 8, 3), True)
    (compiled := dlcomp.compile(model, **OPTIONS)).save(path := tmp_path / "model.dlc")
    program = f"""import sys, dlcomp, numpy as np
x = np.array({inputs["x"].tolist()}, "u1")
print(dlcomp.load({str(path)!r})(x).tolist(), "mlir" in sys.modules)"""

    def run(folder):
        command = [sys.executable, "-c", program]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    assert run(EXAMPLE).stdout == f"{compiled(**inputs).tolist()} False\n"
    assert "the model needs the plugin dlcomp_accelerator" in run(tmp_path).stderr


def test_a_fault_of_the_device_ends_the_run_and_an_unknown_target_is_listed(driver, monkeypatch):
    model, inputs = integer_model("MatMulInteger", numbers("u1", 4, 8), numbers("i1", 8, 3), True)
    compiled = dlcomp.compile(model, **OPTIONS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(driver, "simulate", lambda *_: 1 / 0)
        compiled(**inputs)
    assert compiled(**inputs).shape == (4, 3)
    with pytest.raises(DlcompError, match=r"(?s)unknown target 'tpu'.*accelerator-sim"):
        dlcomp.compile(model, plugins=OPTIONS["plugins"], target="tpu")


SIMULATION = """
import numpy as np, pytest
from dlcomp import DlcompError
from dlcomp_accelerator.__main__ import LAYERS, busy_share
from dlcomp_accelerator.codegen import instructions
from dlcomp_accelerator.machine import Flag, Operand
from dlcomp_accelerator.simulator import simulate
from dlcomp_accelerator.tiling import Layer

for layer in LAYERS[::3]:
    assert busy_share(*layer, 2) >= max(0.85, busy_share(*layer, 1) + 0.05), layer
layer = Layer({"y": 40, "x": 40, "f": 2, "r": 1, "s": 1, "c": 8}, 40, [1, 1], [1, 1])
memory = [np.zeros((12800, 16), "u1"), np.zeros((16, 16, 16), "i1"), np.zeros((3200, 16), "i4")]
simulate(instructions(layer, 2), memory)
for flag in (Flag.POP_PREVIOUS, Flag.POP_NEXT, Flag.PUSH_PREVIOUS, Flag.PUSH_NEXT):
    stream = instructions(layer, 2)
    for instruction in stream:
        instruction.flags &= ~flag
    with pytest.raises(DlcompError, match="missing token"):
        simulate(stream, memory)
(stream := instructions(layer, 2))[0].operands[1] = Operand(2040, stream[0].operands[1].strides)
with pytest.raises(DlcompError, match="overfull scratchpad"):
    simulate(stream, memory)
"""


def test_the_simulator_counts_cycles_and_finds_faults():
    """In a process of its own, since importing the compiler's part registers a dialect."""
    subprocess.run([sys.executable, "-c", SIMULATION], cwd=EXAMPLE, check=True)


def test_the_example_uses_public_names_alone():
    for path in EXAMPLE.rglob("*.py"):
        assert {*re.findall(r"from (dlcomp\b\S*) import", path.read_text())} <= {
            "dlcomp",
            "dlcomp.extend",
        }
