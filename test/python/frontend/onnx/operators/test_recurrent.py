import numpy as np
import pytest

from seeded import floats
from single_node import SingleNode, i32

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
TIME, BATCH, FEATURES, HIDDEN = 4, 3, 5, 2


def layer(operator, lengths=None, time=TIME, **attributes):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width, states = GATES[operator] * HIDDEN, 1 + (operator == "LSTM")
    inputs = [
        floats(time, BATCH, FEATURES),
        floats(directions, width, FEATURES),
        floats(directions, width, HIDDEN),
        floats(directions, 2 * width),
        lengths,
        *(floats(directions, BATCH, HIDDEN, seed=1 + state) for state in range(states)),
        *[floats(directions, 3 * HIDDEN)] * (operator == "LSTM"),
    ]
    if attributes.get("layout"):
        inputs = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    return SingleNode(
        operator, *inputs, hidden_size=HIDDEN, **{"outputs": 1 + states, **attributes}
    )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("operator", GATES)
def test_sequences_of_different_lengths(operator, direction):
    layer(operator, i32(4, 0, 2), direction=direction, clip=1.5).agrees_with_onnxruntime(
        as_data=direction == "reverse"
    )


@pytest.mark.parametrize("operator", GATES)
def test_batch_first(operator):
    history, *last = layer(operator, direction="bidirectional").onnxruntime()
    expected = history.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)
    layer(operator, direction="bidirectional", layout=1).gives(*expected, as_data=False)


def test_variants_of_the_cells():
    layer("GRU", linear_before_reset=1).agrees_with_onnxruntime()
    layer("LSTM", input_forget=1, outputs=[False, True, True]).agrees_with_onnxruntime()


@pytest.mark.parametrize(
    "names",
    [
        ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
        ["Softsign", "Elu", "Affine"],
        ["Sigmoid", "ThresholdedRelu", "Softplus"],
        ["Tanh", "Relu", "Relu"],
    ],
)
def test_activations(names):
    parameters = {"activation_alpha": [0.3, 0.2, 0.7], "activation_beta": [0.4, 0.6]}
    layer("LSTM", activations=names, **parameters).agrees_with_onnxruntime(
        tolerance=1e-4, as_data=False
    )


def test_no_time_leaves_the_state():
    node = layer("GRU", time=0)
    node.gives(np.zeros((0, 1, BATCH, HIDDEN), np.float32), node.feeds["in5"])


def test_refusals():
    layer("RNN", i32(5, 1, 1)).is_refused("sequence_lens must be from 0 to 4")
    layer("RNN", activations=["Swish"]).is_refused("no activation 'Swish'")
    layer("GRU", activations=["Tanh"]).is_refused("needs 2 activations")
