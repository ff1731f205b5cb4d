"""The operators that PyTorch 2's export quantization leaves in a program."""

import re

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch.export import export
from torch.nn import functional
from torch.testing import assert_close

import dlcomp
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.frontend.torch.export import import_program
from torch_programs import Function, wholly_compiled

ops = torch.ops.quantized_decomposed
BYTES, SIGNED = (0, 255, torch.uint8), (-128, 127, torch.int8)


def codes(x):
    scales, zeros = torch.tensor([0.1, 0.03, 0.7]).double(), torch.tensor([0, -5, 9])
    chosen = ops.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8)
    return (
        ops.quantize_per_tensor(x, 0.1, 3, *BYTES),
        ops.quantize_per_tensor(x, 0.3, -2, -7, 7, torch.int8),
        ops.quantize_per_channel(x, scales, zeros, 1, *SIGNED),
        ops.quantize_per_tensor.tensor(x, *chosen, *BYTES),
        *chosen,
    )


def test_the_codes_are_eagers_at_ties_and_limits():
    x = torch.arange(-600, 900).view(-1, 3) * 0.05
    assert_close(wholly_compiled(codes)(x), codes(x), rtol=0, atol=0)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_linear_layer_multiplies_integers(is_dynamic):
    weights, scales = torch.randint(-128, 128, (24, 40), dtype=torch.int8), torch.rand(24) / 100
    zeros = torch.zeros(24, dtype=torch.int64)

    def layer(x):
        if is_dynamic:
            coding = *ops.choose_qparams.tensor(x, 0, 255, 1e-7, torch.uint8), *BYTES
            x = ops.dequantize_per_tensor.tensor(
                ops.quantize_per_tensor.tensor(x, *coding), *coding
            )
        else:
            coding = 0.02, 120, *BYTES
            x = ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *coding), *coding)
        return functional.linear(x, ops.dequantize_per_channel(weights, scales, zeros, 0, *SIGNED))

    program = export(Function(layer), (x := torch.randn(2, 5, 40),))
    assert_close(torch.from_numpy(dlcomp.compile(program)(x)), layer(x))
    text = str(Pipeline.of(Options(), end="dlgraph").lower(import_program(program)))
    assert re.findall(r'"dlgraph.contract".*x(\w+)>$', text, re.MULTILINE) == ["i32"]
