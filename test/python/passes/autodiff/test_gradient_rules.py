"""Each op of dlgraph has a rule that agrees with finite differences, or a reason to have none."""

import ml_dtypes
import numpy as np
import pytest

import dlcomp
from dlcomp import ops
from dlcomp.dialects.core.declare import DECLARED, Composite
from dlcomp.dialects.dlgraph import build, composites, host, movement, narrow_operands, reductions
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import tensor
from dlcomp.passes.autodiff import backward
from dlcomp.passes.autodiff.rules import VJPS, WITHOUT_VJP
from finite_differences import check_gradients, normal

M, CUBE, IMAGES = (3, 4), (2, 3, 4), (2, 2, 5, 6)
POSITIVE = np.abs(normal(*M)) + 0.5
WITH_ZEROS = normal(*M) * [[0, 1, 1, 1], [1, 1, 1, 1], [0, 1, 0, 1]]
ROWS = np.array([2, 0, 2, 1, 2])


def raw(builder):
    """For what `ops` does not offer."""

    def build_op(*operands):
        made = builder(*map(tensor, operands))
        return made.build() if hasattr(made, "build") else made

    return operation(build_op)


def each(function, *settings):
    return lambda *operands: tuple(function(*operands, setting) for setting in settings)


def window(x, kind):
    geometries = [((2, 2), (2, 2), (1, 1)), ((3, 2), (1, 3), (1, 2)), ((1, 1), (2, 1), (1, 1))]
    made = (
        raw(lambda x, g=g: reductions.Window(x, kind, *((1, 1, *n) for n in g)))(x)
        for g in geometries
    )
    return ops.concatenate([*map(ops.ravel, made)])


def convolutions(x, w):
    return (
        ops.conv(x, w, padding=1),
        ops.conv(x, w, stride=(2, 3), padding=[(0, 2), (1, 0)]),
        ops.conv(x, w, dilation=2, stride=(1, 2)),
        ops.conv(x, w[:, :1], groups=2, stride=2),
        ops.conv(x, w[..., :1, :1], stride=3),
        ops.conv(x[..., 0], w[..., 0]),
        ops.conv_transpose(x, w[:2], stride=2, padding=1),
    )


def contractions(a, b):
    equations = ["bij,bkj->bik", "bij,ckj->ik", "bij,bij->j", "bij,cij->cb"]
    return (*(ops.einsum(x, a, b) for x in equations), ops.einsum("bii,bkj->ij", a[..., :3], b))


CASES = {
    "add": [(ops.add, M, M)],
    "sub": [(ops.subtract, M, M)],
    "mul": [(lambda a, b: (a * b, a * a), M, M)],
    "div": [(lambda a, b: (a / b, a / 3, a / (1 + ops.exp(b))), M, POSITIVE)],
    "rem": [(raw(build.rem), normal(*M) * 4, POSITIVE)],
    "pow": [(lambda a, b: (a**b, b**3.0, 2.0**b), POSITIVE, M)],
    "max": [(lambda a, b: (ops.maximum(a, b), ops.maximum(a, 0), ops.maximum(a, a)), M, M)],
    "min": [(lambda a, b: (ops.minimum(a, b), ops.minimum(0, a)), M, M)],
    "neg": [(ops.negative, M)],
    "abs": [(ops.abs, M)],
    **{x: [(getattr(ops, x), M)] for x in ("exp", "expm1", "erf", "tanh", "sin", "cos")},
    **{x: [(getattr(ops, x), POSITIVE)] for x in ("log", "log1p", "sqrt")},
    "atan2": [(ops.arctan2, M, M)],
    "select": [(lambda a, b: ops.where(a > 0, ops.sqrt(a), b), M, M)],
    "barrier": [(raw(host.Barrier), M)],
    "watch": [(lambda x: dlcomp.value_and_grad(lambda y: ops.sum(y * y * x))(x), M)],
    "softmax": [(each(lambda x, n: raw(lambda x: composites.Softmax(x, n))(x), 0, 2), CUBE)],
    "log_softmax": [(each(lambda x, n: composites.LogSoftmax(x, n).build(), 0, 2), CUBE)],
    "layer_norm": [(raw(lambda x: composites.LayerNorm(x, 1, 0.1)), CUBE)],
    "rms_norm": [(raw(lambda x: composites.RmsNorm(x, 2, 0.1)), CUBE)],
    "gelu": [(raw(composites.Gelu), M)],
    "gelu_slope": [(raw(composites.GeluSlope), M)],
    "gelu_tanh": [(raw(composites.GeluTanh), M)],
    "reshape": [(lambda x: x.reshape(4, -1), CUBE)],
    "tensor.cast": [(raw(lambda x: movement.Retype(x, x.shape)), M)],
    "transpose": [(lambda x: x.transpose(1, 2, 0), CUBE)],
    "broadcast": [(lambda a, b, c: a * b * c, (3, 1), (2, 1, 4), ())],
    "tensor.concat": [(lambda a, b: ops.concatenate([a, b, a], 1), M, (3, 2))],
    "slice": [
        (lambda x: (x[1:, ::2], x[::-1, 2::-2, 1], x[:, :0], x[..., 3:0:-2]), CUBE),
        (lambda x: (x[(at := ops.argmax(x[0])) % 3 :][:1], x[:, at:], x[:, at::-2]), M),
    ],
    "pad": [
        (lambda x, fill: ops.pad(x, [(1, 0), (2, 3)], constant_values=fill), M, ()),
        (raw(lambda x, fill: movement.Pad(x, fill, (-1, 2), (1, -3), (1, 2))), M, ()),
    ],
    "gather": [(lambda x: (x[ROWS], x[:, [[0, -1], [3, 3]]], ops.sort(x)), M)],
    "scatter": [
        (each(lambda x, y, mode: ops.scatter(x, ROWS, y, mode), mode), (4, 2), (5, 2))
        for mode in ("replace", "sum", "prod", "max", "min")
    ]
    + [(lambda x, y: ops.scatter(x, [2, 0, 2], y, "prod"), M, WITH_ZEROS)],
    "reduce": [
        *((each(x, None, 1, (0, 2)), CUBE) for x in (ops.sum, ops.prod, ops.max, ops.min)),
        (each(ops.prod, 0, 1), WITH_ZEROS),
    ],
    "cumulative": [
        (each(ops.cumsum, 0, 1), M),
        (each(ops.cumprod, 0, 1), WITH_ZEROS),
        (each(lambda x, kind: raw(lambda x: build.cumulative(x, kind, 1))(x), "max", "min"), M),
    ],
    "window": [(each(window, kind), IMAGES) for kind in ("sum", "prod", "max", "min")],
    "contract": [(contractions, CUBE, CUBE)],
    "conv": [(convolutions, IMAGES, (4, 2, 3, 2))],
}
# Float64 would not survive these, so they have a test of their own.
CONVERSIONS = {"cast": lambda x: x.astype(np.float32), "widen": raw(narrow_operands.Widen)}


@pytest.fixture
def used_rules(monkeypatch):
    used = set()

    def spy(rule):
        return lambda op, *rest: used.add(op.name.removeprefix("dlgraph.")) or rule(op, *rest)

    for cls, rule in list(VJPS.items()):
        monkeypatch.setitem(VJPS, cls, spy(rule))
    monkeypatch.setattr(backward._Backward, "_decomposed", by_parts(used))
    return used


def by_parts(used):
    original = backward._Backward._decomposed
    return lambda self, op, g: used.add(op.name.removeprefix("dlgraph.")) or original(self, op, g)


def test_each_op_has_a_tested_rule_or_a_reason():
    declared = {x for name, x in DECLARED.items() if not name.startswith("dltensor.")}
    declared = {x for x in declared if x.__module__.startswith("dlcomp.")}
    with_rule = {x for x in declared if x in VJPS or issubclass(x, Composite)}
    assert declared - with_rule == WITHOUT_VJP.keys()
    assert {x.name.removeprefix("dlgraph.") for x in with_rule} == CASES.keys() | CONVERSIONS.keys()


@pytest.mark.parametrize(
    ("name", "case"),
    [pytest.param(x, y, id=f"{x}{n}") for x, cases in CASES.items() for n, y in enumerate(cases)],
)
def test_rule(name, case, used_rules):
    check_gradients(case[0], case[1:])
    assert name in used_rules


@pytest.mark.parametrize("name", CONVERSIONS)
def test_conversion(name, used_rules):
    x = np.array([1, -2, 0.5], ml_dtypes.bfloat16)
    found = dlcomp.grad(lambda x: ops.sum(CONVERSIONS[name](x) ** 2))(x)
    np.testing.assert_array_equal(found, 2 * x, strict=True)
    assert name in used_rules
