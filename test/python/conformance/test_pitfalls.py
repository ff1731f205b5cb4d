"""Small models, each after a kind of fault that ONNX compilers have had.

The first line of `NAME.onnxtxt` says what must hold. `NAME.npz` has the inputs as `in:<name>`,
and as `out:<name>` the outputs that NumPy computes from the specification.
"""

from pathlib import Path

import numpy as np
import pytest
from node_cases import assert_matches

import dlcomp

MODELS = sorted(Path(__file__).with_name("pitfalls").glob("*.onnxtxt"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_pitfall(path):
    def arrays(prefix):
        with np.load(path.with_suffix(".npz")) as file:
            return {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}

    inputs, expected = arrays("in:"), arrays("out:")
    outputs = dlcomp.compile(path, cache=False).run(inputs)
    assert outputs.keys() == expected.keys()
    assert_matches([outputs[name] for name in expected], list(expected.values()), 1e-5, 1e-6)
    assert all(x.tobytes() == inputs[name].tobytes() for name, x in arrays("in:").items())
