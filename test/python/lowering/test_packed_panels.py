"""Narrow weights are decoded once for a block of rows, and in registers for a single row."""

import ml_dtypes
import numpy as np
import pytest

import dlcomp
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.dlgraph import build
from dlcomp.passes.infra.pipeline import Step, run_pipeline
from dlcomp.target.instruction_sets import runnable_targets
from native import check
from seeded import floats
from single_node import MICROSOFT, SingleNode, scales

DEPTH, COLUMNS, BLOCK = 96, 53, 32
CODES = np.random.default_rng(0).integers(0, 16, (COLUMNS, DEPTH // BLOCK, BLOCK), np.uint8)
SCALES = scales(COLUMNS, DEPTH // BLOCK)


def product(rows):
    packed = CODES[..., ::2] | CODES[..., 1::2] << 4
    layout = {"K": DEPTH, "N": COLUMNS, "bits": 4, "block_size": BLOCK, "domain": MICROSOFT}
    node = SingleNode("MatMulNBits", floats(rows or 1, DEPTH), packed, SCALES.ravel(), **layout)
    model = node.model(["in1", "in2"])
    if rows is None:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model


@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
def test_each_count_of_rows(target):
    model = dlcomp.compile(product(None), target=target, threads=2)
    weights = ((CODES - 8.0) * SCALES[..., None]).reshape(COLUMNS, DEPTH).T
    for rows in (0, 1, 2, 7, 3001):
        x = floats(rows, DEPTH)
        np.testing.assert_allclose(model(x), x @ weights, 0, 1e-5)


@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_at_each_count_of_rows(half, target):
    weights = floats(DEPTH, COLUMNS).astype(half).astype(np.float32)

    def layer(x):
        return build.matmul(build.cast(x, np.dtype("f4")), build.constant(weights))

    inputs = [[floats(rows, DEPTH).astype(half)] for rows in (3001, 0, 1, 7)]
    check(layer, *inputs, dynamic=[["rows", None]], target=target)


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize(("rows", "packs"), [(1, False), (64, True)])
def test_only_many_rows_repay_it(target, rows, packs):
    lowering = Pipeline.of(Options(target=target), end="memref")
    module = lowering.lower(product(rows).SerializeToString())
    run_pipeline(module.operation, [Step("choose-schedules", f"target={target}")])
    assert ('do = "pack"' in str(module)) == packs
