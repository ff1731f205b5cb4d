"""Compiled once, operators serve every size, and refuse by name what does not fit."""

import numpy as np
import pytest
from onnx import parser
from onnx.reference import ReferenceEvaluator

import dlcomp
from seeded import floats
from single_node import f32, i64

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'


def compiled(text):
    model = parser.parse_model(HEADER + text)
    return dlcomp.compile(model, cache=False), ReferenceEvaluator(model)


def assert_agree(pair, **inputs):
    model, reference = pair
    with np.errstate(all="ignore"):
        expected = reference.run(None, inputs)
    for (name, actual), wanted in zip(model.run(inputs).items(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-5, 1e-6, err_msg=name, strict=True)


@pytest.fixture(scope="module")
def any_size():
    return compiled("""
        sizes (float[?,?] x, float[?,?] y)
            => (sum, product, softmax, total, peak, joined, flat, tail, places, values, counted)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] all = {-1}, int64[1] end = {99},
         int64 start = {0}, int64 step = {2}>
        {
            sum = Add(x, y)
            turned = Transpose(x)
            product = MatMul(turned, x)
            softmax = Softmax(sum)
            total = ReduceSum(x, one)
            peak = ReduceMax(x, zero)
            joined = Concat<axis = 0>(x, x)
            flat = Reshape(x, all)
            tail = Slice(x, one, end, one)
            positive = Relu(x)
            places = NonZero(positive)
            rounded = Round(flat)
            values = Unique(rounded)
            size = Size(places)
            counted = Range(start, size, step)
        }""")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 37), (3, 37)),
        ((1, 1), (1, 1)),
        ((1, 19), (4, 1)),
        ((5, 1), (1, 2)),
        ((0, 3), (1, 3)),
        ((2, 0), (2, 1)),
        ((1, 1), (0, 0)),
    ],
)
def test_sizes(any_size, left, right):
    assert_agree(any_size, x=floats(*left), y=floats(*right, seed=1))


@pytest.fixture(scope="module")
def checked():
    return compiled("""
        checks (float[n] x, float[m] y, int64[2] at, int64[2] by, int64[2] shape, int64[1] k)
            => (sum, taken, put, quotient, rest, shaped, best)
        <float[2] news = {7, 8}>
        {
            ["adder"] sum = Add(x, y)
            ["taker"] taken = Gather(x, at)
            ["putter"] put = ScatterElements(y, at, news)
            ["divider"] quotient = Div(at, by)
            rest = Mod(at, by)
            ["shaper"] shaped = Reshape(x, shape)
            ["ranker"] best, places = TopK(x, k)
        }""")


GOOD = {
    "x": floats(4),
    "y": floats(4),
    "at": i64(-4, 3),
    "by": i64(2, -2),
    "shape": i64(2, -1),
    "k": i64(2),
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": floats(5)}, "'adder'.*size 5 to size 4"),
        ({"at": i64(0, 4)}, "'taker'.*index 4 is out of range for an axis of size 4"),
        ({"at": i64(-5, 0)}, "'taker'.*index -5 is out of range"),
        ({"y": f32(1)}, "'putter'.*index -4 is out of range for an axis of size 1"),
        ({"by": i64(1, 0)}, "'divider'.*division by zero"),
        ({"shape": i64(3, -1)}, "'shaper'.*cannot reshape 4 elements"),
        ({"shape": i64(2**62, 4)}, "'shaper'.*too large"),
        ({"k": i64(5)}, "'ranker'.*cannot take 5 elements"),
    ],
)
def test_checks_name_the_node_and_leave_the_model_usable(checked, change, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        checked[0].run({**GOOD, **change})
    assert_agree(checked, **GOOD)


def test_sequences_whose_length_depends_on_data():
    pair = compiled("""
        sequences (float[n,2] x, int64 count, int64 place) => (length, item, joined)
        <bool yes = {1}, int64[1] zero = {0}>
        {
            empty = SequenceEmpty()
            heads = Loop(count, yes, empty) <body = body (int64 i, bool go, before) => (on, after) {
                on = Identity(go)
                end = Unsqueeze(i, zero)
                head = Slice(x, zero, end)
                after = SequenceInsert(before, head)
            }>
            item = SequenceAt(heads, place)
            others = SequenceErase(heads, place)
            length = SequenceLength(others)
            joined = ConcatFromSequence<axis = 0>(others)
        }""")
    for count, place in ((2, 0), (5, -2)):
        assert_agree(pair, x=floats(3, 2), count=np.array(count), place=np.array(place))
    with pytest.raises(dlcomp.DlcompError, match="position 2 is outside a sequence of length 2"):
        pair[0](floats(3, 2), np.array(2), np.array(2))


def test_a_seed_gives_each_loaded_model_the_same_series():
    text = "noise (float[n] x) => (y) { y = RandomNormalLike<seed = 1.0>(x) }"
    (model, _), (twin, _), x = compiled(text), compiled(text), floats(10_000)
    first, second = model(x), model(x)
    np.testing.assert_array_equal([twin(x), twin(x)], [first, second])
    np.testing.assert_allclose(np.cov(first, second), np.eye(2), atol=0.05)


def test_a_loop_may_change_a_rank_in_its_first_iteration():
    model, _ = compiled("""
        growing (float[n,2] x, int64 count) => (joined, total, steps)
        <float[0] nothing = {}, float zero = {0}>
        {
            joined, total, steps = Loop(count, "", nothing, zero) <
                body = body (int64 i, bool go, rows, sum) => (on, more_rows, more, step) {
                    on = Identity(go)
                    more_rows = Concat<axis = 0>(rows, x)
                    number = CastLike(i, x)
                    step = Mul(x, number)
                    more = Add(sum, step)
                }>
        }""")
    x = floats(3, 2)
    for count in (1, 4):
        steps = np.stack([x * i for i in range(count)])
        for pair in zip(model(x, count), (np.tile(x, (count, 1)), steps.sum(0), steps)):
            np.testing.assert_allclose(*pair, rtol=1e-6, strict=True)
    with pytest.raises(dlcomp.DlcompError, match="must run at least once"):
        model(x, 0)


def test_a_loop_may_not_keep_changing_a_rank():
    with pytest.raises(dlcomp.DlcompError, match=r"\(Loop\): ranks 2 and 3"):
        compiled("""
            nesting (float[2] x, int64 count) => (y) <int64[1] zero = {0}> {
                y = Loop(count, "", x) <body = body (int64 i, bool go, old) => (on, new) {
                    on = Identity(go)
                    new = Unsqueeze(old, zero)
                }>
            }""")


def test_the_negative_tail_of_tanh_gelu_is_accurate():
    model, _ = compiled('tail (float[n] x) => (y) { y = Gelu<approximate = "tanh">(x) }')
    x = np.linspace(-6, 6, 97)
    exact = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    np.testing.assert_allclose(model(np.float32(x)), exact, rtol=1e-5)
    assert model(f32(-1e30, -100, 100, np.inf)).tolist() == [0, 0, 100, np.inf]


def test_joining_along_a_dynamic_axis_where_another_is_empty():
    pair = compiled("join (float[2,0] x, float[n,0] y) => (z) { z = Concat<axis = 0>(x, y) }")
    assert_agree(pair, x=floats(2, 0), y=floats(3, 0))


def test_a_range_of_extreme_integers_is_right_or_refused():
    model, _ = compiled("""
        g (int64 start, int64 limit, int64 step) => (int64[?] y) { y = Range(start, limit, step) }
    """)
    for ends in [(0, 5, 2**63 - 1), (-(2**61), 2**62, 2**61), (7, -(2**62), -(2**62)), (3, 3, 2)]:
        assert model(*ends).tolist() == list(range(*ends))
    with pytest.raises(dlcomp.DlcompError, match="too far apart"):
        model(-3 * 2**61, 3 * 2**61, 2**62)


def test_one_computed_amount_of_a_pad_leaves_the_other_axes_static():
    pair = compiled("""
        padded (float[2,3,n] x, int64[1] extra) => (y)
        <int64[1] one = {1}, int64[4] none = {0,0,0,0}, int64[2] pairs = {3,2}, int64[1] all = {6}>
        {
            listed = Concat<axis = 0>(none, one, extra)
            paired = Reshape(listed, pairs)
            sides = Transpose(paired)
            amounts = Reshape(sides, all)
            y = Pad<mode = "reflect">(x, amounts)
        }""")
    assert pair[0].outputs[0].shape[:2] == (2, 3)
    for length, extra in (5, 2), (9, 0):
        assert_agree(pair, x=floats(2, 3, length), extra=i64(extra))
