"""One generator gives each target its own multiply-adds, whether or not this CPU can run them."""

import re

import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.lowering.toolchain.object_code import machine_code
from dlcomp.target.cpu import find_target
from native import floats, lower, trace

MULTIPLY_ADDS = {
    "aarch64": r"fmla\s+(v\d+)\.4s",
    "x86-64-v3": r"vfmadd231ps.*(ymm\d+)",
    "x86-64-v4": r"vfmadd231ps.*(zmm\d+)",
}
"""Each captures the accumulator."""
LABEL = r"(?m)^\.LBB\w+:"


def matmul(x):
    return build.matmul(x, build.constant(floats(96, 192)))


def convolution(x):
    return build.conv(x, build.constant(floats(64, 32, 3, 3)), [2, 2], [1, 1], 1)


@pytest.mark.parametrize("target", MULTIPLY_ADDS)
@pytest.mark.parametrize(("product", "shape"), [(matmul, (48, 96)), (convolution, (1, 32, 49, 49))])
def test_the_inner_loop_accumulates_in_vector_registers(product, shape, target):
    module = lower(trace(product, [floats(*shape)]), "llvm", target=target)
    machine = find_target(target)
    blocks = re.split(LABEL, machine_code(module, machine, "asm").decode())
    accumulators = max(len(set(re.findall(MULTIPLY_ADDS[target], block))) for block in blocks)
    # With fewer, the units would wait for their own results.
    assert accumulators >= machine.fma_units * machine.fma_latency
