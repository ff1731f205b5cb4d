"""Weights that training has let decay into denormals."""

import numpy as np
import pytest

from dlcomp.dialects.core import producer, view, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from native import floats, load, lower, run, trace

TINY = np.finfo(np.float32).tiny
LAYERS = {
    "matmul": (lambda x, w: build.contract("nc,fc->nf", x, w), (5, 48), ()),
    "weights_on_the_left": (lambda x, w: build.contract("fc,nc->nf", w, x), (5, 48), ()),
    "convolution": (lambda x, w: build.conv(x, w, (1, 1), (1, 1)), (2, 48, 4, 5), (3, 2)),
}


@pytest.mark.parametrize("scale", [1, 1e30])
@pytest.mark.parametrize("name", LAYERS)
def test_no_denormal_is_left_and_each_feature_is_as_accurate(name, scale):
    layer, shape, taps = LAYERS[name]
    x, weights = floats(*shape) * np.float32(scale), floats(40, 48, *taps)
    weights[:, 7] *= 1e-39
    weights[3] *= 1e-39
    weights[4] *= 1e-36
    weights[5] = 0

    def traced(dtype):
        return trace(lambda x: layer(x, build.constant(weights.astype(dtype))), [x.astype(dtype)])

    (expected,) = run(load(traced(np.float64)), [x.astype(np.float64)])
    (actual,) = run(load(traced(np.float32)), [x])
    others = (0, *range(2, x.ndim))
    allowed = 2e-6 * np.abs(expected).max(others) + 2.0**-149
    assert (np.abs(actual - expected).max(others) <= allowed).all()

    module = lower(traced(np.float32), "dlgraph")
    with module.context:
        (product,) = walk.nested(module.operation, Conv.name if taps else Contract.name)
        (kept,) = (y.evaluate() for z in view(product).inputs if (y := producer(z, Literal)))
    assert np.abs(kept[kept != 0]).min() >= TINY
