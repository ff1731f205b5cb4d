"""A sample of onnx's node cases, as compiled code: one for each operator."""

import re

import pytest
from node_cases import PASSING, all_cases, cases_by_operator, listed, mismatches_together

from places import DOCS

BATCHES = 8


def chosen_cases():
    """The passing case with the shortest name, which tends to be the plainest."""
    passing = set(listed(PASSING))
    candidates = (sorted(passing.intersection(names)) for names in cases_by_operator().values())
    return [min(names, key=len) for names in candidates if names]


@pytest.mark.parametrize("batch", range(BATCHES))
def test_static_sizes(batch):
    assert mismatches_together(chosen_cases()[batch::BATCHES], "static") == {}


def test_dynamic_sizes():
    assert mismatches_together(chosen_cases()[:: 2 * BATCHES], "dynamic") == {}


OF_RESNET_AND_MINILM = {
    *("Add", "BatchNormalization", "Cast", "Concat", "Conv", "Div", "Erf", "Flatten", "Gather"),
    *("Gemm", "GlobalAveragePool", "LayerNormalization", "MatMul", "MaxPool", "Mul", "Pow"),
    *("ReduceMean", "Relu", "Reshape", "Shape", "Slice", "Softmax", "Sqrt", "Sub", "Transpose"),
    *("Constant", "Unsqueeze"),
}


def float32_cases(operators):
    passing = set(listed(PASSING))
    names = [x for (_, op), own in cases_by_operator().items() if op in operators for x in own]
    types = {
        x: {y.type.tensor_type.elem_type for y in all_cases()[x].model.graph.output} for x in names
    }
    return [x for x in names if x in passing and "expanded" not in x and types[x] == {1}]


@pytest.mark.parametrize("batch", range(2))
def test_on_the_gpu_emulator(batch):
    """A quarter of them. `node_cases.py --target gpu-emulator` runs any."""
    names = float32_cases(OF_RESNET_AND_MINILM)[batch::8]
    assert mismatches_together(names, "static", target="gpu-emulator") == {}


def test_the_docs_say_how_many_are_sampled_and_how_many_pass():
    chosen, emulated = chosen_cases(), float32_cases(OF_RESNET_AND_MINILM)
    counts = [len(chosen), len(chosen[:: 2 * BATCHES]), len(emulated[::8] + emulated[1::8])]
    stated = re.findall(r"(?m)\| (\d+) \|$", (DOCS / "internals/testing.md").read_text())
    assert list(map(int, stated)) == counts
    assert f"**{len(listed(PASSING)):,}**" in (DOCS / "reference/operators.md").read_text()


def test_attention_of_half_floats_on_tensor_cores():
    names = ["test_attention_4d_fp16", "test_attention_4d_causal_fp16"]
    assert mismatches_together(names, "static", target="gpu-emulator:sm_90a") == {}
