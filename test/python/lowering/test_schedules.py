"""No schedule changes a result, including those that the heuristics would never choose."""

import pytest

from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.lowering.schedule.steps import (
    Balance,
    BlockDynamicK,
    BlockK,
    Fuse,
    Parallel,
    Prefetch,
    Reorder,
    Split,
    Tensorize,
    Unroll,
    Vectorize,
    to_attribute,
)
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import load_builtin_passes
from native import assert_agree, floats, load, run, trace

TILES = [Split("i0", 4, "rows"), Split("i1", 16, "columns")]
ANY_SIZE = {
    "none": [],
    "reorder": [Reorder(("i1", "i0")), Parallel(("i1", "i0"))],
    "fuse": [Fuse("i0", "i1"), Split("i0", 8, "lanes"), Vectorize("lanes", 8)],
    "split twice": [
        Split("i0", 7, "a"),
        Split("a", 3, "b"),
        Parallel(("i0", "a")),
        Reorder(("i1", "b")),
        Unroll("b"),
    ],
    "balance": [Balance("i0", 6, "a"), Reorder(("i1", "a")), Unroll("a")],
    "gather": [Split("i0", 4, "a"), Reorder(("i0", "i1", "a")), Vectorize("a", 4)],
    "lanes along the sum": [Split("r0", 8, "lanes"), Vectorize("lanes", 4)],
    "spill every": [BlockDynamicK("r0", 5, "block"), Parallel(("i0",))],
    "tile": [
        *TILES,
        Reorder(("i1", "i0", "rows", "columns")),
        Tensorize(("rows",), "columns", 8),
        Split("r0", 5, "steps"),
        Unroll("steps"),
        Prefetch(1, "i1"),
    ],
}
STATIC = {"spill": [Split("r0", 5, "block"), BlockK("r0"), Parallel(("i0",)), Vectorize("i1", 8)]}
CASES = [(name, False) for name in ANY_SIZE | STATIC] + [(name, True) for name in ANY_SIZE]


@pytest.mark.parametrize(("name", "dynamic"), CASES)
def test_a_product_with_an_epilogue(name, dynamic):
    shapes = (
        [(10, 12, 20), (7, 2, 3), (1, 1, 1), (8, 0, 33), (0, 3, 2)] if dynamic else [(10, 12, 20)]
    )
    runs = [[floats(m, k), floats(k, n)] for m, k, n in shapes]
    axes = dynamic and [["m", "k"], ["k", "n"]]
    steps = (ANY_SIZE | STATIC)[name]
    check_scheduled(lambda x, y: build.maximum(build.matmul(x, y), -1), runs, steps, axes)


@pytest.mark.parametrize("depth", [1, 5, 40])
@pytest.mark.parametrize("cut", [Split, Balance])
def test_a_long_epilogue_finishes_each_count_of_rows(cut, depth):
    runs = [
        [floats(rows, depth), floats(depth, columns)] for rows, columns in enumerate(range(9, 24))
    ]
    steps = [cut("i0", 6, "rows"), TILES[1], *ANY_SIZE["tile"][2:4]]
    axes = [["m", None], [None, "n"]]
    check_scheduled(lambda x, y: build.tanh(build.matmul(x, y) / 8), runs, steps, axes)


def test_a_short_tile_of_two_dynamic_loops():
    runs = [[floats(a, b, 5), floats(5, 16)] for a in (1, 2, 5) for b in (1, 3, 4, 10)]
    steps = [Balance("i0", 3, "lines"), Split("i1", 6, "rows")]
    steps += [Reorder(("i1", "lines", "rows")), Tensorize(("lines", "rows"), "i2", 8)]
    check_scheduled(lambda x, y: -build.matmul(x, y), runs, steps, [["a", "b", None], [None] * 2])


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_a_transpose_in_registers_of_any_width(lanes):
    steps = [Split("i0", 4, "quad"), Split("i1", lanes, "lanes"), Reorder(("i1", "quad"))]
    steps += [Unroll("quad"), Vectorize("lanes", lanes)]
    check_scheduled(lambda x: -build.transpose(x, [1, 0]), [[floats(37, 10)]], steps)


def check_scheduled(function, runs, steps, axes=False):
    module = trace(function, runs[0], axes)
    expected = [interpret(module, inputs) for inputs in runs]
    # The passes on dltensor could pack an operand, which would give the kernel other loops.
    load_builtin_passes()
    with module.context:
        run_pipeline(module.operation, parse_pipeline("convert-to-dltensor,fuse"))
        (kernel,) = functions.kernels(module.operation)
        kernel.attributes[SCHEDULE] = to_attribute([steps])
    model = load(module, "dltensor")
    for inputs, wanted in zip(runs, expected):
        assert_agree(run(model, inputs), wanted)
