"""The vector functions keep the error bounds that their modules state."""

import math

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Gelu, GeluSlope, GeluTanh, Softmax
from dlcomp.dialects.dlgraph.elementwise import Atan2, Cos, Exp, Expm1, Log, Log1p, Pow, Rem, Sin
from dlcomp.target.cpu import find_target
from dlcomp.target.instruction_sets import runnable_targets
from native import load, run, trace

EXACT = {"exp": np.exp, "erf": np.vectorize(math.erf), "tanh": np.tanh}
WITH_FMA = {"exp": 0.91, "erf": 5.96, "tanh": 5.56}
WITHOUT_FMA = {"exp": 1.18, "erf": 6.83, "tanh": 6.02}
SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 200, -200, 3e38, -3e38], np.float32)


def sample():
    """All magnitudes, the range that matters densely, and each float next to a change of method."""
    everywhere = np.arange(0, 0x7F800000, 50_021, np.uint32).view(np.float32)
    seams = np.array([0.5, 3.92, 9.02, 87.3365, 88.72283, 103.97, 104], np.float32)
    near = (seams.view(np.int32)[:, None] + np.arange(-500, 500, dtype=np.int32)).view(np.float32)
    dense = [np.linspace(0, end, 100_000, dtype=np.float32) for end in (10, 105)]
    magnitudes = np.concatenate([everywhere, near.ravel(), *dense])
    return np.concatenate([magnitudes, -magnitudes])


def last_places(got, exact):
    with np.errstate(all="ignore"):
        nearest = exact.astype(got.dtype)
        return np.where(got == nearest, 0, np.abs(got - exact) / np.spacing(np.abs(nearest)))


@pytest.fixture(scope="module", params=sorted({runnable_targets()[i] for i in (0, -1)}))
def compiled(request):
    def functions(x):
        return [getattr(build, name)(x) for name in EXACT]

    model = load(trace(functions, [SPECIAL], dynamic=True), target=request.param)
    has_fma = {"fma", "asimd"} & set(find_target(request.param).features)
    return lambda x: dict(zip(EXACT, run(model, [x]))), WITH_FMA if has_fma else WITHOUT_FMA


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", EXACT)
def test_error_bound(compiled, name):
    (evaluate, bounds), x = compiled, sample()
    errors = last_places(evaluate(x)[name], EXACT[name](x.astype(np.float64)))
    assert errors.max() <= bounds[name], x[errors.argmax()]


@pytest.mark.filterwarnings("ignore:overflow")
def test_special_values_are_exact(compiled):
    for name, got in compiled[0](SPECIAL).items():
        wanted = EXACT[name](SPECIAL.astype(np.float64)).astype(np.float32)
        assert list(map(str, got)) == list(map(str, wanted)), name


def test_erf_and_tanh_never_pass_one(compiled):
    results = compiled[0](sample())
    assert np.abs(results["erf"]).max() == np.abs(results["tanh"]).max() == 1


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_expm1_is_exact_near_zero(dtype):
    x = sample().astype(dtype)
    (got,) = run(load(trace(lambda x: Expm1(x).build(), [x])), [x])
    assert last_places(got, np.expm1(x.astype(np.longdouble))).max() <= 4


@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
def test_the_powers_of_a_softmax(target):
    """Beside a 0, a score below -17 changes no sum, and so comes out as its exp."""
    x = np.linspace(-87, -17, 200_000, dtype=np.float32)
    rows = np.stack([x, 0 * x], 1)
    (got,) = run(load(trace(lambda x: Softmax(x, 1).build(), [rows]), target=target), [rows])
    assert (last_places(got[:, 0], np.exp(x.astype(np.float64))) <= 3 - x).all()


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
def test_sigmoid(target):
    x = np.concatenate([sample(), SPECIAL])
    (got,) = run(load(trace(lambda x: 1 / (1 + build.exp(-x)), [x]), target=target), [x])
    exact = 1 / (1 + np.exp(-x.astype(np.float64)))
    is_normal = exact >= np.finfo(np.float32).tiny
    assert last_places(got, exact)[is_normal].max() <= 5
    np.testing.assert_allclose(got[~is_normal], exact[~is_normal], 0, np.finfo(np.float32).tiny)
    assert got[x == -np.inf] == 0 and got[x == np.inf] == 1


@pytest.mark.filterwarnings("ignore:invalid")
@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize(("kind", "exact"), [(Sin, np.sin), (Cos, np.cos)])
def test_sine_and_cosine(kind, exact, target):
    roots = np.float32(np.arange(700_000) * np.pi / 2)
    x = np.concatenate([sample(), roots, -roots, SPECIAL])
    model = load(trace(lambda x: kind(x).build(), [x], dynamic=True), target=target)
    (got,), wanted = run(model, [x]), exact(x.astype(np.float64))
    assert last_places(got, wanted)[np.isfinite(x)].max() <= 2
    assert np.nanmax(np.abs(got)) == 1 and np.isnan(got[~np.isfinite(x)]).all()
    assert got[x == 0].tobytes() == np.float32(wanted[x == 0]).tobytes()
    order = np.random.default_rng(0).permutation(len(x))  # Large ones become neighbours of all.
    assert np.array_equal(run(model, [x[order]])[0], got[order], equal_nan=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize(("kind", "exact"), [(Log, np.log), (Log1p, np.log1p)])
def test_logarithms(kind, exact, target):
    near_one = (np.arange(-50_000, 50_000, dtype=np.int32) + 0x3F800000).view(np.float32)
    x = np.concatenate([sample(), near_one, -near_one, SPECIAL])
    (got,) = run(load(trace(lambda x: kind(x).build(), [x]), target=target), [x])
    wanted = exact(x.astype(np.float64))
    is_plain = np.isfinite(wanted) & (wanted != 0)
    assert last_places(got, wanted)[is_plain].max() <= 2
    assert np.array_equal(got[~is_plain], wanted[~is_plain], equal_nan=True)
    assert np.array_equal(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [Gelu, GeluSlope, GeluTanh])
def test_gelu_and_its_kin(kind):
    x = np.concatenate([sample(), SPECIAL])
    (got,) = run(load(trace(lambda x: kind(x).build(), [x])), [x])
    exact, is_finite = kind.function(x.astype(np.float64)), np.isfinite(x)
    scale = 1 if kind is GeluSlope else np.maximum(np.abs(x[is_finite]), 1e-37)
    assert (np.abs(got - exact)[is_finite] / scale).max() <= 4e-7
    np.testing.assert_array_equal(got[~is_finite], exact[~is_finite])


def assert_within(places, got, exact):
    """Zeros, infinities and NaN must be the same."""
    nearest = exact.astype(got.dtype)
    is_plain = np.isfinite(nearest) & (exact != 0)
    assert last_places(got, exact)[is_plain].max() <= places
    assert np.array_equal(got[~is_plain], nearest[~is_plain], equal_nan=True)
    assert np.array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize(
    ("kind", "exact", "places"), [(Pow, np.power, 0.51), (Atan2, np.arctan2, 3), (Rem, np.fmod, 0)]
)
def test_functions_of_two_floats(kind, exact, places, target):
    random, few = np.random.default_rng(0), np.float32([*SPECIAL, 1, -1, 2, -3, 0.5, -0.5, 1e-45])
    x = np.concatenate([sample(), 1 + sample() / 100, np.repeat(few, len(few))])
    y = np.concatenate([random.permutation(x[: -(len(few) ** 2)]), np.tile(few, len(few))])
    x, y = np.tile(x, 2), np.concatenate([y, y.round()])
    (got,) = run(load(trace(lambda *x: kind(*x).build(), [x, y]), target=target), [x, y])
    assert_within(places, got, exact(np.float64(x), np.float64(y)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize(("kind", "exact"), [(Exp, np.exp), (Log, np.log)])
def test_float64_exp_and_log(kind, exact, target):
    random = np.random.default_rng(0)
    everywhere = random.integers(0, 2**64, 100_000, np.uint64).view(np.float64)
    dense = [random.uniform(*x, 100_000) for x in ((-750, 715), (0.5, 2), (0, 1e-308))]
    x = np.concatenate([everywhere, *dense, SPECIAL, [1, 709.78, 709.79, -745.1, -745.2]])
    (got,) = run(load(trace(lambda x: kind(x).build(), [x]), target=target), [x])
    assert_within(1, got, exact(x.astype(np.longdouble)))
