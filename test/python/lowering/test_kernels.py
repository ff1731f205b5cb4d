"""Generated kernels against the interpreter, at sizes that reach every edge of a tile."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Gelu, LayerNorm, Softmax
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats, relu, weights

# The first x86 level differs from the second only in what LLVM selects.
every_target = pytest.mark.parametrize("target", [t for t in runnable_targets() if t != "x86-64"])


def conv(x, features, size, stride=1, dilation=1, groups=1):
    space = x.rank - 2
    margin = [0, 0] + [size // 2 * dilation] * space
    kernel = weights(features, x.shape[1] // groups, *[size] * space)
    y = build.conv(
        build.pad(x, margin, margin), kernel, [stride] * space, [dilation] * space, groups
    )
    return y + weights(features, *[1] * space)


@every_target
def test_matmul_with_constant_weights(target):
    shapes = [(1, 7, 1), (1, 300, 200), (5, 3, 17), (33, 64, 65), (130, 130, 96), (29, 1, 47)]

    def layers(*inputs):
        return [
            relu(build.matmul(x, weights(k, n)) + weights(n))
            for x, (_, k, n) in zip(inputs, shapes)
        ]

    check(layers, [floats(m, k) for m, k, _ in shapes], target=target)


@every_target
def test_matmul_compiled_once_serves_every_size(target):
    sizes = [(9, 5, 33), (0, 4, 4), (3, 0, 5), (4, 4, 0), (1, 1, 1), (200, 70, 100), (1, 40, 64)]
    sizes += [(m, 3, 2 * m + 9) for m in range(2, 30)]
    inputs = [[floats(m, k), floats(k, n)] for m, k, n in sizes]
    check(build.matmul, *inputs, dynamic=True, target=target)


@every_target
def test_a_vector_times_weights_that_no_cache_holds(target):
    shapes = [(772, 530), (603, 700), (514, 650), (601, 700)]  # in 4, 3, 2 and 1 streams

    def layers(*inputs):
        return [relu(build.matmul(x, weights(*shape))) for x, shape in zip(inputs, shapes)]

    check(layers, [floats(1, k) for k, _ in shapes], target=target)


@every_target
def test_large_weights_with_one_dynamic_row_or_more(target):
    runs = [[floats(b, s, 600)] for b, s in [(2, 5), (1, 1), (1, 7), (2, 1), (0, 1), (1, 25)]]
    check(
        lambda x: relu(build.matmul(x, weights(600, 530)) + weights(530)),
        *runs,
        dynamic=[["b", "s", None]],
        target=target,
    )


@every_target
def test_transposes(target):
    shapes = [(16, 32), (37, 50), (3, 70), (70, 3), (64, 4)]
    inputs = [floats(2, *shape) for shape in shapes]
    inputs += [(floats(2, 20, 24) * 99).astype(x) for x in (np.int32, np.int16, np.float64)]

    def transposed(*inputs):
        turned = [build.transpose(x, [0, 2, 1]) for x in inputs]
        return [*turned, build.pad(turned[1], [0, 2, 0], [0, 3, 0]), turned[0] + weights(32, 16)]

    check(transposed, inputs, target=target)


@every_target
def test_tiles_that_run_on_into_the_next_line(target):
    def network(x):
        return conv(relu(conv(conv(x, 32, 1, stride=2), 32, 1)), 32, 3, groups=2)

    check(network, [floats(2, 32, 13, 14)], target=target)


def test_matmul_too_large_for_one_cache_block():
    check(lambda x: build.matmul(x, weights(600, 530)), [floats(701, 600)])
    check(
        lambda x: build.matmul(x, weights(600, 70)),
        [floats(2, 1001, 600)],
        [floats(3, 1, 600)],
        dynamic=[["b", "s", None]],
    )


def test_contractions_of_every_form():
    equations = [
        "mk,nk->mn",
        "km,kn->nm",
        "bk,bk->b",
        "k,mk->m",
        "m,n->mn",
        "bmk,bkn->mn",
        "kk,kn->n",
    ]
    size = {"m": 19, "n": 37, "k": 70, "b": 3}
    operands = [floats(*map(size.get, x)) for e in equations for x in e.split("->")[0].split(",")]

    def contractions(*x):
        return [build.contract(e, x[2 * i], x[2 * i + 1]) for i, e in enumerate(equations)]

    check(contractions, operands)
    check(contractions, operands, dynamic=True)


@every_target
def test_attention(target):
    def attention(x, mask):
        batch, length, _ = x.shape

        def heads(perm):
            projected = build.matmul(x, weights(48, 48)) * 0.2 + weights(48)
            return build.transpose(build.reshape(projected, [batch, length, 2, 24]), perm)

        scores = build.matmul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])) / 5
        odds = Softmax(scores + build.unsqueeze(mask, [1, 2]), 3).build()
        mixed = build.transpose(build.matmul(odds, heads([0, 2, 1, 3])), [0, 2, 1, 3])
        y = Gelu(build.matmul(build.reshape(mixed, x.shape), weights(48, 48))).build() + x
        return LayerNorm(y, 2, 1e-5).build() * weights(48) + weights(48)

    inputs = [
        [floats(b, n, 48), floats(b, n)] for b, n in [(2, 37), (1, 1), (3, 64), (1, 0), (0, 5)]
    ]
    check(attention, inputs[0], target=target, tolerance=1e-5)
    check(attention, *inputs, dynamic=[["b", "n", None], ["b", "n"]], target=target, tolerance=1e-5)


@every_target
def test_convolutional_network(target):
    def network(x):
        x = relu(conv(x, 32, 7, stride=2))
        x = build.window(
            build.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], -np.inf), "max", [3, 3], [2, 2], [1, 1]
        )
        y = relu(conv(relu(conv(x, 64, 1)), 32, 3) + x)
        z = conv(conv(conv(y, 24, 3, stride=2), 24, 3, groups=24), 100, 1)
        return y, build.mean(z, [2, 3])

    inputs = [[floats(1, 3, 59, 61)], [floats(2, 3, 1, 130)], [floats(0, 3, 9, 9)]]
    check(network, inputs[0], target=target)
    check(network, *inputs, dynamic=[["n", None, "h", "w"]], target=target)


def test_convolutions_of_every_form():
    def convolutions(line, image, volume, kernel):
        upsampled = build.pad(image, [0, 0, 1, 1], [0, 0, 2, 1], interior=[0, 0, 1, 2])
        return [
            conv(line, 20, 5, dilation=3),
            conv(line, 1, 3),
            conv(image, 12, 3, groups=2),
            conv(image, 128, 3, groups=2),
            conv(image, 12, 3, groups=6),
            conv(upsampled, 5, 3),
            conv(volume, 33, 3, stride=2),
            build.conv(image, kernel, [1, 2], [1, 1]),
        ]

    check(
        convolutions,
        [floats(2, 5, 77), floats(2, 6, 9, 11), floats(1, 2, 5, 6, 7), floats(7, 6, 2, 3)],
    )


@pytest.mark.parametrize("channels", [(32, 64), (24, 40, 3)])
def test_concatenated_convolutions(channels):
    def inception(x):
        joined = build.concat([relu(conv(x, count, 3)) for count in channels], 1)
        return conv(joined, 16, 1), build.concat([joined, joined], 3)

    check(inception, [floats(2, 8, 7, 9)])


@pytest.mark.parametrize("dynamic", [False, True])
def test_reductions(dynamic):
    def reductions(x):
        axes = [[0], [1], [2], [0, 2], [1, 2], None]
        return [build.reduce(x, kind, each) for kind in ("sum", "max") for each in axes]

    inputs = [[floats(5, 33, 70)], [floats(1, 1, 1)], [floats(3, 0, 2)], [floats(2, 300, 129)]]
    inputs[0][0][1, 2, 69] = np.nan
    check(reductions, *inputs[: 4 if dynamic else 1], dynamic=dynamic, tolerance=1e-5)


@every_target
def test_softmax_and_layer_norm_along_each_axis(target):
    def rowwise(x):
        return [
            op.build()
            for axis in range(3)
            for op in (Softmax(x * 30, axis), LayerNorm(x, axis, 1e-5))
        ]

    masked = floats(2, 3, 100)
    masked[0, 0, :50], masked[1, 1], masked[0, 2, 7] = -np.inf, -np.inf, np.nan
    check(rowwise, [floats(3, 17, 67)], target=target, tolerance=1e-5)
    check(
        rowwise,
        [masked],
        [floats(1, 1, 1)],
        [floats(9, 0, 4)],
        dynamic=True,
        target=target,
        tolerance=1e-5,
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_data_movement(dynamic):
    def movements(x, picks):
        a, b, c = x.shape
        return [
            build.transpose(x, [2, 0, 1]),
            build.reshape(build.transpose(x, [1, 0, 2]), [c, a * b]) + 1,
            build.narrow(x, 2, c - 1, (c + 1) // 2, -2),
            build.narrow(x, 1, 0, b // 2),
            build.pad(x, [1, 0, 2], [0, 3, -1], 7.0, [0, 1, 0]),
            build.concat([x, -x, build.narrow(x, 2, 0, 1)], 2),
            *(build.gather(x, picks, axis) * 2 for axis in range(3)),
            build.iota(x.shape, 2) + build.iota(x.shape, 0) * b,
        ]

    picks = np.array([[0, -1, 1], [1, 1, -2]])
    inputs = [
        [floats(3, 20, 37), picks],
        [floats(2, 2, 2), picks[:, :0]],
        [floats(70, 3, 130), picks],
    ]
    check(movements, *inputs[: 3 if dynamic else 1], dynamic=dynamic)


def test_a_dynamic_size_may_turn_out_to_broadcast():
    shapes = [((3, 40), (3, 40)), ((3, 1), (1, 40)), ((1, 1), (5, 70)), ((1, 0), (4, 1))]
    check(lambda a, b: a - b, *[[floats(*a), floats(*b)] for a, b in shapes], dynamic=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_sequential_ops(dynamic):
    def sequential(x, rows):
        updates = build.gather(x * 2, build.absolute(rows) * 0, 0)
        return [
            build.argsort(x),
            build.argsort(build.floor(x), x.shape[-1] // 2, descending=True),
            build.argsort(build.cast(x, np.dtype(np.int8))),
            build.cumulative(x, "sum", 0),
            build.cumulative(x, "max", 1),
            build.scatter(x, rows, updates),
            build.scatter(x + 1, rows, updates, "sum"),
        ]

    x, rows = floats(5, 41), np.array([3, 9, 0, 3, -1])
    x[1, ::7] = np.nan
    inputs = [[x, rows], [floats(1, 1), rows], [floats(2, 0), rows[:0]]]
    check(sequential, *inputs[: 3 if dynamic else 1], dynamic=dynamic)


def test_more_pieces_than_are_joined_at_once():
    def join(x):
        return build.concat([x + float(n) for n in range(build.MOST_PIECES + 1)], 0)

    check(join, [floats(2, 3)], [floats(1, 20)], dynamic=True)


def test_interleaved_rows_that_end_inside_a_group():
    def interleave(x):
        return -build.narrow(build.reshape(build.transpose(x, [1, 0]), [400]), 0, 0, 399)

    check(interleave, [floats(4, 100)])


@pytest.mark.parametrize("dynamic", [False, [["b", "n", None]]])
def test_only_the_rows_that_are_read(dynamic):
    def last_token(x):
        scores = build.contract("bmd,bnd->bmn", build.matmul(x, weights(16, 16)), x)
        y = LayerNorm(build.matmul(Softmax(scores, 2).build(), x) + x, 2, 1e-5).build()
        return build.narrow(relu(build.matmul(y, weights(16, 16))) + y, 1, x.shape[1] - 1, 1)

    inputs = [[floats(2, 9, 16)], [floats(1, 1, 16)]]
    check(last_token, *inputs[: 2 if dynamic else 1], dynamic=dynamic, tolerance=1e-5)


@pytest.mark.parametrize("dynamic", [False, [["n", None, "h", "w"]]])
def test_grouped_convolutions_and_group_norm(dynamic):
    def network(x):
        y = conv(x, 36, 3, groups=4)
        batch, _, height, width = y.shape
        rows = LayerNorm(build.reshape(y, [batch, 6, 6 * height * width]), 2, 1e-5).build()
        y = build.reshape(rows * weights(6, 1) + weights(6, 1), y.shape)
        groups = build.reshape(y, [batch, 4, 9, height, width])
        shuffled = build.reshape(build.transpose(groups, [0, 2, 1, 3, 4]), y.shape)
        return conv(conv(shuffled, 36, 3, groups=36), 140, 1, groups=2)

    inputs = [[floats(2, 8, 7, 9)], [floats(1, 8, 1, 40)], [floats(0, 8, 2, 2)]]
    check(network, *inputs[: 3 if dynamic else 1], dynamic=dynamic, tolerance=1e-5)


@pytest.mark.parametrize("rows", [2, 3, 4])
def test_one_tile_of_rows_streams_weights_that_no_cache_holds(rows):
    check(lambda x: build.matmul(x, weights(768, 1024)), [floats(rows, 768)], target="x86-64-v2")
