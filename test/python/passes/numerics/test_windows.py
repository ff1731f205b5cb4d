"""A bad value changes only the outputs whose window holds it."""

import numpy as np
import pytest
from test_winograd import FILTERS, layer

from dlcomp.dialects.core import walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.transposed import transposed_conv
from dlcomp.dialects.dltensor.winograd_guard import WinogradGuard
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.passes.tensor import winograd_tiling
from native import load, lower, run, trace
from random_graphs.float64 import Reference
from seeded import floats

MARKERS = np.nan, np.inf, -9999, 1e9, -3e38


@pytest.fixture(autouse=True)
def largest_tiles(monkeypatch):
    monkeypatch.setattr(winograd_tiling, "choose_for", lambda *_: 4)


def spoiled(x, marker, place):
    (x := x.copy())[0, 3, *(place % n for n in x.shape[2:])] = marker
    return x


@pytest.mark.parametrize("name", FILTERS)
def test_winograd_keeps_a_marker_in_its_window(name):
    clean = floats(1, 16, *(30, 14, 7)[: len(FILTERS[name][0])])
    module, as_written = (trace(layer(name), [clean]) for _ in range(2))
    runs = [spoiled(clean, marker, place) for marker in MARKERS for place in (0, 5, -1)]
    (region := clean.copy())[:, :, 9:] = -9999
    (step := clean.copy())[:, :, 5:] *= 24  # Beyond the window of output 2, but in its tile.
    runs += [step, region, clean * np.float32(1e36), spoiled(clean * np.float32(1e-30), 1e-24, 5)]
    model = load(module)
    for x in runs:
        assert Reference(as_written, [x]).mismatch(0, run(model, [x])[0]) is None


@pytest.mark.parametrize("name", ["square", "dilated, in pieces", "strided square"])
def test_the_guard_passes_ordinary_data(name):
    x = floats(2, 16, *(30, 13)[: len(FILTERS[name][0])])
    module, verdicts = lower(trace(layer(name), [x]), "dltensor"), []
    assert walk.nested(module.operation, WinogradGuard.name)

    def evaluate(op, operands):
        result = op.evaluate(*operands)
        verdicts.extend([bool(result)] if isinstance(op, WinogradGuard) else [])
        return result

    for each in (x, np.maximum(x, 0), x * 0, x + 1000, x * np.float32(1e-20), spoiled(x, 999, 5)):
        interpret(module, [each], evaluate=evaluate)
    assert verdicts == [False] * 5 + [True]
    interpret(module, [spoiled(np.ones_like(x), 20, 5)], evaluate=evaluate)
    assert verdicts[-1] == (name != "dilated, in pieces"), "two axes allow a smaller ratio"


def scattered(x, w, stride, gap):
    """Transposed convolution of one group, as it is defined."""
    y = np.zeros(
        (len(x), w.shape[1], *(stride * n + gap * k for n, k in zip(x.shape[2:], w.shape[2:])))
    )
    for i, j in np.ndindex(w.shape[2:]):
        part = y[:, :, i * gap :: stride, j * gap :: stride][:, :, : x.shape[2], : x.shape[3]]
        part += np.einsum("nchw,cf->nfhw", x, w[:, :, i, j], dtype=float)
    return y


@pytest.mark.parametrize(
    ("width", "stride", "gap"), [(3, 2, 1), (4, 2, 1), (5, 3, 1), (2, 3, 1), (3, 2, 2), (3, 4, 6)]
)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_transposed_convolution_multiplies_by_no_taps_of_its_own(width, stride, gap, is_dynamic):
    x, w = spoiled(floats(1, 4, 5, 6), np.nan, 2), floats(4, 3, width, width + 1)

    def function(x, w):
        w = build.reshape(w, (4, 3, *w.shape[2:]))
        return transposed_conv(x, w, (stride, stride), (gap, gap), 1)

    (found,), wanted = (
        interpret(trace(function, [x, w], is_dynamic), [x, w]),
        scattered(x, w, stride, gap),
    )
    rows, columns = np.minimum(found.shape[2:], wanted.shape[2:])
    assert rows >= 4 * stride + (width - 1) * gap + 1
    np.testing.assert_allclose(found[..., :rows, :columns], wanted[..., :rows, :columns], atol=1e-5)
