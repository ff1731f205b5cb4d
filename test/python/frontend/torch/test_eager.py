"""Eager mode is the specification, also where other back ends are known to depart from it."""

import copy

import pytest
import torch
from torch import inf, nan, randn, tensor
from torch.nn import functional
from torch.testing import assert_close

from torch_programs import wholly_compiled


def written_through_dropout(x):
    functional.dropout(x, 0.3, training=False).mul_(3)
    return x + 1


def unseeing():
    return [randn(1, 2, 4, 8), torch.arange(4)[:, None].expand(4, 4) != 1]


def without_autocast(a):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        rounded = a @ a
        with torch.autocast("cpu", enabled=False):
            return rounded, a @ a


def aggregated(x, index):
    index, zeros = index[:, None].expand_as(x), x.new_zeros(5, x.shape[1])
    kinds = "sum", "mean", "amax"
    rows = [zeros.scatter_reduce(0, index, x, kind, include_self=False) for kind in kinds]
    return *rows, zeros.T.scatter(1, index.T, 2.0), zeros.scatter_add(0, index[:, :3], x)


CASES = {
    "storage order": (lambda x: x.as_strided((3, 2), (1, 2)) * 2, lambda: [randn(3, 4).t()]),
    "storage around": (lambda x: x.as_strided((4,), (2,), 1) * 2, lambda: [randn(12)[5:7]]),
    "result strides": (lambda x: x.permute(0, 2, 1) + 1, lambda: [randn(2, 3, 4)]),
    "unique columns": (lambda x: x.sign().unique(dim=1), lambda: [randn(2, 9, 2)]),
    "view of a result": (lambda x: (x + 1)[:, ::2], lambda: [randn(3, 4)]),
    "write to a copy": (lambda x: x.contiguous().add_(1), lambda: [randn(3, 4)[:, :2]]),
    "write through dropout": (written_through_dropout, lambda: [randn(5)]),
    "no-op squeeze": (lambda x: x.squeeze(0) * 2, lambda: [randn(4, 3)]),
    "autocast": (without_autocast, lambda: [torch.arange(9.0).view(3, 3) + 300]),
    "bfloat16": (lambda x: x * x, lambda: [randn(3, 4).bfloat16().t()]),
    "beta of 0": (
        lambda c, a: torch.baddbmm(c, a, a, beta=0, alpha=0.5),
        lambda: [torch.full((1, 3, 3), nan), randn(1, 3, 3)],
    ),
    "integers between fractions": (
        lambda x: x + torch.linspace(4.3, -3.7, 50, dtype=torch.int64),
        lambda: [tensor(0)],
    ),
    "integers that a step all but meets": (
        lambda x: [x + torch.linspace(-n, 2 * n + 1, 50, dtype=torch.int64) for n in (2, 9)],
        lambda: [tensor(0)],
    ),
    "squares out of range": (
        lambda x: (x[0].std() / 1e30, x[1].var() / 1e38, torch.std_mean(x[2])[0] * 1e30),
        lambda: [tensor([[1e30], [1e19], [1e-30]]) * torch.linspace(-1, 1, 50)],
    ),
    "expm1": (lambda x: torch.expm1(x) * 1e8, lambda: [tensor([1e-8, -1e-8])]),
    "remainder": (
        lambda a, b: (a % b, a // b),
        lambda: [tensor([1.0, 6.0, 1e10, -5.0]), tensor([0.1, 0.2, 3.0, inf])],
    ),
    "floor division": (
        lambda a, b: torch.div(a, b, rounding_mode="floor"),
        lambda: [tensor([7, -7, 2**60 + 1]), tensor([2, 2, 3])],
    ),
    "whole logarithms": (
        lambda x: (x.log2().floor(), x.float().log2().floor()),
        lambda: [2.0 ** torch.arange(60.0, dtype=torch.float64)],
    ),
    "scalar precision": (
        lambda x: (x + 1_700_000_001.5 - 1_700_000_000, x * 0.1 == x / 10),
        lambda: [tensor([1.0, 2.0, 3.0], dtype=torch.float64)],
    ),
    "promotion": (
        lambda a, b: (a + 200, a * b, a / 2, a > 100.5, b + b, (a - 1).sum(), a.pow(2)),
        lambda: [tensor([0, 100, 101], dtype=torch.uint8), tensor([True, False, True])],
    ),
    "label smoothing": (
        lambda x, y: functional.cross_entropy(x, y, label_smoothing=0.2),
        lambda: [randn(5, 4) * 3, tensor([0, 1, -100, 3, 1])],
    ),
    "large logits": (
        lambda x, y: (functional.binary_cross_entropy_with_logits(x, y), functional.logsigmoid(x)),
        lambda: [tensor([-120.0, -3.0, 150.0]), tensor([0.0, 1.0, 1.0])],
    ),
    "divisor": (
        lambda x: functional.avg_pool2d(x, 2, divisor_override=1),
        lambda: [randn(2, 6, 8)],
    ),
    "scattered mean": (
        lambda x, at, new: x.scatter_reduce(0, at, new, "mean", include_self=False),
        lambda: [randn(4), tensor([0, 0, 1, 1, 1, 3]), randn(6)],
    ),
    "messages": (aggregated, lambda: [randn(7, 20), tensor([4, 0, 4, 1, 0, 4, 3])]),
    "bags": (
        lambda w, at: [functional.embedding_bag(at, w, mode=x) for x in ("sum", "mean", "max")],
        lambda: [randn(6, 3), tensor([[0, 1], [2, 5]])],
    ),
    "masked query": (lambda q, m: functional.scaled_dot_product_attention(q, q, q, m), unseeing),
    "draws": (
        lambda x: (functional.dropout(x, 0.4) + torch.randn_like(x), torch.rand(3).exp()),
        lambda: [randn(8, 8)],
    ),
    "other dropouts in the order of memory": (
        lambda x: (functional.alpha_dropout(x, 0.4, True), functional.dropout(x, 0.3, True, True)),
        lambda: [randn(2, 4, 5, 3).permute(0, 3, 1, 2)],
    ),
    "masks in the order of memory": (
        lambda *xs: [
            (functional.dropout(x, 0.4), torch.empty_like(x).bernoulli_(0.3), x.bernoulli_())
            for x in xs
        ],
        lambda: [randn(70, 90).t(), randn(2, 4, 5, 3).permute(0, 3, 1, 2), randn(5, 8).t()[:3]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_results_strides_and_arguments_are_eagers(name):
    function, make = CASES[name]
    outcomes = []
    for each in (wholly_compiled(function), function):
        torch.manual_seed(1)
        outcomes.append((each(*(arguments := make())), arguments))
    assert_close(*outcomes, check_stride=True, equal_nan=True)


def test_special_functions_are_good_to_a_few_roundings():
    names = "erfc erfcx erfinv ndtri gammaln digamma i0 i0e i1 i1e"
    functions, far = [getattr(torch.special, x) for x in names.split()], torch.logspace(-44, 38, 99)
    x = torch.cat([torch.linspace(-12, 12, 999), far, -far, tensor([0, 1, 2, -1, nan])])
    got = wholly_compiled(lambda x: [function(x) for function in functions])(x)
    wanted = [function(x.double()).float() for function in functions]
    assert_close(got, wanted, rtol=4e-7, atol=2e-45, equal_nan=True)


def test_adaptive_pooling_gives_its_size_for_any_image(compiles):
    def function(x):
        return functional.adaptive_avg_pool2d(x, (2, 3)), *functional.adaptive_max_pool2d(
            x, 2, True
        )

    compiled = wholly_compiled(function, dynamic=True)
    for shape in [(3, 5, 7), (3, 8, 9), (3, 7, 11)]:
        assert_close(compiled(x := randn(shape)), function(x))


def test_batch_norm_in_training_updates_its_buffers():
    ours, x = torch.nn.BatchNorm1d(4), randn(8, 4) * 3 + 1
    theirs = copy.deepcopy(ours)
    with torch.no_grad():
        assert_close(wholly_compiled(ours)(x), theirs(x))
    assert_close(ours.state_dict(), theirs.state_dict())


def guarded_root(x):
    torch._assert_async((x >= 0).all(), "negative input")
    return x.float().sqrt()


CHECKS = {
    "assertion": (guarded_root, -1, "negative input"),
    "embedding": (lambda at: functional.embedding(at, torch.eye(4)), -1, "-1 is out of range"),
    "index": (lambda at: torch.eye(4)[at], 4, "index 4 is out of range"),
    "gather": (lambda at: torch.arange(4).gather(0, at), -1, "-1 is out of range"),
    "label": (lambda at: functional.nll_loss(torch.eye(4)[:1], at), 4, "4 is out of range"),
    "division": (lambda n: 4 // n, 0, "division by zero"),
}


@pytest.mark.parametrize("name", CHECKS)
def test_checks_are_kept_and_raise_what_eager_does(name):
    function, bad, message = CHECKS[name]
    compiled = wholly_compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(tensor([bad]))
    with pytest.raises(eager.type, match=message):
        compiled(tensor([bad]))
    assert_close(compiled(tensor([2])), function(tensor([2])))


def test_a_write_with_gaps_compiles_beside_an_unrelated_as_strided():
    def windows(x):
        y = x.sin()
        y[:, 1:, :2] = (x + 1).as_strided((2, 2, 2), (12, 2, 1))
        return y

    x = randn(2, 3, 4)
    assert_close(wholly_compiled(windows)(x), windows(x))


def test_as_strided_sees_the_gaps_of_a_slice_that_was_written_twice():
    def around(x):
        part = x.sin()[:, :2]
        part = part.select_scatter(x[0, :2], 0, 1).select_scatter(x[1, :2], 0, 2)
        return part.as_strided((3, 4), (4, 1)) * 2

    x = randn(3, 4)
    assert_close(torch.compile(around, backend="dlcomp")(x), around(x))
