"""Each way in which a GPU multiplies, with each way in which its operands may lie."""

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import dlcomp
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.lowering.gpu.steps import Mma, Multiply, SplitWgmma, Wgmma
from dlcomp.lowering.schedule.steps import from_attribute, to_attribute
from native import assert_agree, floats, load, run, trace

HOPPER = "gpu-emulator:sm_90a"
STEPS = [
    (Multiply(64, 32, 8, 8, 4, 2), np.float32),
    (Multiply(16, 32, 16, 2, 2, 1, splits=3), np.float32),
    (Multiply(32, 32, 8, 4, 4, 3, splits=2), np.float64),
    (Mma(64, 128, 32, 32, 64, 3), np.float16),
    (Mma(32, 16, 16, 16, 8, 2, splits=2), ml_dtypes.bfloat16),
    (Mma(32, 32, 128, 16, 16, 1), np.float16),
    (Wgmma(128, 128, 64, 64, 128, 4), np.float16),
    (Wgmma(128, 32, 32, 128, 32, 2, splits=2), ml_dtypes.bfloat16),
    (Wgmma(64, 128, 16, 64, 64, 3), np.float16),
    (SplitWgmma(128, 64, 32, 64, 64, 2), np.float32),
    (SplitWgmma(64, 16, 16, 64, 16, 3, splits=2), np.float32),
]


def with_step(step, function, inputs, target=HOPPER, change=lambda root: None, dynamic=False):
    """Runs it with `step` in place of the one that was chosen for its matmuls."""
    module = trace(function, inputs, dynamic)
    head, tail = Pipeline.of(Options(target=target)).split("choose-gpu-schedules", after=True)
    head.run(module)
    with module.context, ir.Location.unknown():
        replaced = 0
        for kernel in functions.kernels(module.operation):
            (*others, last), *_ = from_attribute(kernel.attributes[SCHEDULE])
            if isinstance(last, Multiply):
                kernel.attributes[SCHEDULE], replaced = to_attribute([[*others, step]]), 1
        assert replaced
    head, tail = tail.split("outline-launches")
    with head.run(module).context, ir.Location.unknown():
        change(module.operation)
    return run(load(tail.run(module), "llvm", target), inputs)


def contraction(equation):
    return lambda x, y: build.contract(equation, x, y)


def operands(equation, dtype, **sizes):
    sides = equation.partition("->")[0].split(",")
    return [floats(*map(sizes.get, labels), dtype=dtype) for labels in sides]


@pytest.mark.parametrize(("step", "dtype"), STEPS, ids=str)
def test_operands_along_the_sum_or_across_it_and_aligned_or_not(step, dtype):
    equations = ["bmk,kn->bmn", "km,nk->mn", "mk,kn->mn"]
    inputs = [
        *operands(equations[0], dtype, b=2, m=70, k=328, n=136),
        *operands(equations[1], dtype, m=132, k=70, n=44),
        *operands(equations[2], dtype, m=9, k=13, n=11),
    ]

    def products(*x):
        return [build.contract(y, *x[2 * n : 2 * n + 2]) + 1 for n, y in enumerate(equations)]

    assert_agree(with_step(step, products, inputs), interpret(trace(products, inputs), inputs))


@pytest.mark.parametrize("rows", [20, 2100])
def test_a_sum_is_split_only_while_dynamic_rows_are_few(rows):
    inputs, step = [floats(rows, 50), floats(50, 12)], Multiply(16, 16, 8, 2, 2, 2, splits=4)
    got = with_step(step, build.matmul, inputs, dynamic=[["m", None], [None, None]])
    assert_agree(got, [inputs[0] @ inputs[1]])


def test_float32_on_tensor_cores_keeps_infinities_and_the_ends_of_its_range():
    largest = np.finfo(np.float32).max
    special = np.float32([np.inf, -np.inf, np.nan, largest, -largest, 1e-30, 0, 2**22 - 1])
    plain = np.float32([1, -1, 0, 0.3, -0.99999, 1e-4, np.inf, -np.inf])
    x, y = np.zeros((8, 32), np.float32), np.zeros((32, 8), np.float32)
    x[:, 5], y[5] = special, plain
    (got,) = with_step(SplitWgmma(64, 16, 32, 64, 16, 2), contraction("mk,kn->mn"), [x, y])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.outer(special, plain), rtol=2**-20)
    assert got[-1, 0] == special[-1]


def test_a_step_needs_its_instructions():
    step, dtype = STEPS[-1]
    with pytest.raises(dlcomp.DlcompError, match="sm_90 has no instructions for split_wgmma"):
        with_step(step, build.matmul, [floats(16, 16, dtype=dtype)] * 2, "gpu-emulator:sm_90")


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("nvvm.cp.async.wait.group", "n"), ("nvvm.wgmma.wait.group.sync.aligned", "group")],
)
def test_waiting_too_little_is_reported(name, attribute):
    def wait_for_less(root):
        pending = (wait := walk.nested(root, name)[0]).attributes[attribute]
        wait.attributes[attribute] = ir.IntegerAttr.get(pending.type, pending.value + 1)

    inputs = operands("mk,kn", np.float16, m=64, k=512, n=64)
    with pytest.raises(dlcomp.DlcompError, match=r"race: thread \d+ (reads|writes) element"):
        with_step(Wgmma(64, 64, 64, 64, 64, 3), build.matmul, inputs, change=wait_for_less)
