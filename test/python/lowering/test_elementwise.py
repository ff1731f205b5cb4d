"""Each elementwise op on each element type, as native code against the interpreter."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.declare import DECLARED
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.lowering.to_linalg.scalars import RULES
from dlcomp.target.instruction_sets import runnable_targets
from native import load, run, trace

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = list(map(np.dtype, ["bool", *INTEGERS, ml_dtypes.bfloat16, "f2", "f4", "f8"]))
ROUNDINGS = {ops.Exp: 2, ops.Erf: 8, ops.Tanh: 8} | dict.fromkeys(
    [ops.Pow, ops.Expm1, ops.Log, ops.Log1p, ops.Sin, ops.Cos, ops.Atan2], 4
)
"""Of the working type, for both sides together. Every other op is exact."""


def awkward(dtype):
    """An odd number of values, so that pairs of them leave a vector partly filled."""
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind in "iu":
        limits, bits = np.iinfo(dtype), 8 * dtype.itemsize
        values = [0, 1, 2, 7, -1, -2, -7, bits - 1, bits, limits.min, limits.min + 1, limits.max]
        return np.array([x % 2**64 for x in [*values, limits.max // 3]], np.uint64).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.1, 0.5, 1, 2.5, 3, 300, 2**31, 2**63, limits.max]
    with np.errstate(over="ignore"):
        sizes = np.array([*sizes, np.inf], np.float64)
        return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


def compare(labels, function, inputs, target="host"):
    module = trace(function, inputs)
    with np.errstate(all="ignore"):
        expected = interpret(module, inputs)
    actual = run(load(module, target=target), inputs)
    for label, got, wanted in zip(labels, actual, expected, strict=True):
        assert got.dtype == wanted.dtype, label
        if dtypes.kind(wanted.dtype) != "float":
            np.testing.assert_array_equal(got, wanted, str(label))
            continue
        roundings = ROUNDINGS.get(label, 0)
        if dtypes.working_type(wanted.dtype) != wanted.dtype:
            roundings = min(roundings, 1)
        limits = ml_dtypes.finfo(wanted.dtype)
        relative, least = (roundings * float(x) for x in (limits.eps, limits.smallest_subnormal))
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_allclose(got, wanted, relative, least, err_msg=str(label))
        if label not in {ops.Max, ops.Min}:
            zeros = (wanted == 0) & (got == 0)
            assert (np.signbit(got) == np.signbit(wanted))[zeros].all(), label


def check_ops(dtype, target="host"):
    classes = [cls for cls in RULES if dtypes.kind(dtype) in cls.kinds]

    def every_op(flags, a, b):
        return [
            (cls(flags, a, b) if cls is ops.Select else cls(*[a, b][: len(cls.codecs)])).build()
            for cls in classes
        ]

    a, b = np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype).T.copy()
    compare(classes, every_op, [np.arange(a.size) % 3 == 0, a, b], target)


def test_every_op_has_a_rule():
    primitive = {x for x in DECLARED.values() if x.__module__ == ops.__name__}
    assert primitive == {*RULES, ops.Cast, ops.Saturate, ops.Bitcast, ops.Lookup}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ops(dtype):
    check_ops(dtype)


@pytest.mark.parametrize("dtype", [np.dtype(x) for x in ("int64", "float16", "float32")], ids=str)
def test_ops_with_the_fewest_instructions(dtype):
    check_ops(dtype, runnable_targets()[0])


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    compare(DTYPES, lambda x: [ops.Cast(x, to).build() for to in DTYPES], [awkward(source)])


@pytest.mark.parametrize("target", runnable_targets())
def test_saturation(target):
    narrow = [np.dtype(x) for x in ("i1", "u1", "i2", "u2")]

    def saturated(x):
        return [ops.Saturate(x, to).build() for to in narrow]

    compare(narrow, saturated, [awkward(np.dtype("f4"))], target)


@pytest.mark.parametrize("target", runnable_targets())
def test_lookups(target):
    tables = [np.random.default_rng(0).permutation(256).astype(to) for to in ("u1", "i1")]

    def lookups(*values):
        return [
            ops.Lookup(x, tuple(t.tolist()), t.dtype).build() for x, t in zip(values, tables * 2)
        ]

    codes = np.arange(259).astype("u1")
    inputs = [codes, codes.view("i1").reshape(7, 37), codes[200:203].view("i1"), codes[200, ...]]
    model = load(trace(lookups, inputs, [["n"], [None, None], [None], []]), target=target)
    for got, given, table in zip(run(model, inputs), inputs, tables * 2, strict=True):
        np.testing.assert_array_equal(got, table[given.view("u1")], strict=True)


def test_bitcasts_keep_every_bit():
    pairs = [(a, b) for a, b in itertools.permutations(DTYPES[1:], 2) if a.itemsize == b.itemsize]
    inputs = [awkward(source) for source, _ in pairs]

    def bitcasts(*values):
        return [ops.Bitcast(x, to).build() for x, (_, to) in zip(values, pairs)]

    for pair, given, got in zip(pairs, inputs, run(load(trace(bitcasts, inputs)), inputs)):
        assert (got.dtype, got.tobytes()) == (pair[1], given.tobytes()), pair
