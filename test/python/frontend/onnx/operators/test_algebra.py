import numpy as np
import pytest

from seeded import floats
from single_node import SingleNode, f32, i64


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("bA,Aa", [(2, 3), (3, 4)]),
        ("...ij, ...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...i->...i", [(3, 2, 3)]),
        ("iji,ik->", [(3, 2, 3), (3, 4)]),
        ("iii", [(3, 3, 3)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [floats(*shape) for shape in shapes]
    SingleNode("Einsum", *operands, equation=equation).gives(np.einsum(equation, *operands))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("i.j", "not an equation"),
        ("ij,jk", "2 terms for 1"),
        ("ijk", "does not fit"),
        ("ij->k", "each letter"),
        ("ii", "must be equal"),
    ],
)
def test_einsum_refusals(equation, message):
    SingleNode("Einsum", floats(2, 3), equation=equation).is_refused(message)


@pytest.mark.parametrize(
    "x",
    [floats(2, 3, 5, 5), floats(1, 1), floats(2, 0, 0), f32([0, 1], [1, 0]), f32([0, 1], [0, 2])],
)
def test_det(x):
    SingleNode("Det", x).gives(np.linalg.det(x))


@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"), [(1, 0, 1), (2, 0, 0), (2, 1, 0), (2, 1, 1)]
)
@pytest.mark.parametrize("length", [None, 5, 12, 540])
def test_dft(length, parts, inverse, onesided):
    length = None if length is None else np.int64(length)
    node = SingleNode(
        "DFT", floats(2, 7, 3, parts), length, inverse=inverse, onesided=onesided, opset=17
    )
    node.agrees_with_reference(as_data=length is None)


def test_a_long_dft_is_split():
    x = floats(1, 3 * 2**14, 2, dtype=np.float64)
    (y,) = SingleNode("DFT", x).run()
    np.testing.assert_allclose(y @ [1, 1j], np.fft.fft(x @ [1, 1j]), atol=1e-9)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (2, 0)])
def test_stft(parts, onesided):
    node = SingleNode("STFT", floats(2, 30, parts), np.int64(4), floats(9), onesided=onesided)
    node.agrees_with_reference()


def test_stft_of_a_real_signal_without_its_last_axis():
    SingleNode("STFT", floats(2, 30), np.int64(4), floats(8)).agrees_with_onnxruntime()


def test_stft_refusals():
    SingleNode("STFT", floats(1, 8, 1), np.int64(0)).is_refused("frame_step must be positive")
    SingleNode("STFT", floats(1, 8, 1), np.int64(1), floats(9)).is_refused("longer than the signal")


def test_mel_weight_matrix():
    inputs = *i64(40, 400, 16000), *f32(20, 8000)
    SingleNode("MelWeightMatrix", *inputs).agrees_with_onnxruntime()


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    inputs = floats(2, 4, 3), i64([0, -100, 3], [2, 2, 1]), np.abs(floats(4))
    attributes = {"reduction": reduction, "ignore_index": -100}
    SingleNode("SoftmaxCrossEntropyLoss", *inputs, outputs=2, **attributes).agrees_with_reference()
    SingleNode("NegativeLogLikelihoodLoss", *inputs).is_refused("labels must be from 0 to 3")


@pytest.mark.parametrize("exponent", [-1, -0.75, -0.5, 0.5, 0.75, 1, 2, 3, 4])
def test_constant_powers_keep_the_special_cases_of_pow(exponent):
    x = f32(-np.inf, -2, -0.0, 0, 0.3, 5, np.inf, np.nan)
    with np.errstate(all="ignore"):
        expected = np.power(x, np.full_like(x, exponent))
    SingleNode("Pow", x, np.float32(exponent)).gives(expected, tolerance=1e-6)


def test_reshape_of_nothing():
    SingleNode("Reshape", floats(0, 0), i64(0, 3, 0), allowzero=1).gives(floats(0, 3, 0))


@pytest.mark.parametrize(
    ("shape", "asked", "expected"),
    [
        ((0, 6), (0, -1, 2), (0, 3, 2)),
        ((2, 0, 6), (0, 0, -1), (2, 0, 6)),
        ((0, 6), (2, -1), (2, 0)),
    ],
)
def test_the_free_size_of_an_empty_tensor(shape, asked, expected):
    SingleNode("Reshape", floats(*shape), i64(*asked)).gives(floats(*expected))


def test_mean_variance_normalization_far_from_zero():
    x = floats(3, 2, 4, 5, dtype=np.float64)
    expected = (x - x.mean((0, 2, 3), keepdims=True)) / x.std((0, 2, 3), keepdims=True)
    SingleNode("MeanVarianceNormalization", x + 1e8).gives(expected)


@pytest.mark.parametrize("value", [False, True])
@pytest.mark.parametrize("count", [1, 8, 9, 64])
def test_a_constant_of_equal_bools(value, count):
    flags = np.full(count, value)
    SingleNode("Xor", np.zeros(count, bool), flags).gives(flags, as_data=False)
