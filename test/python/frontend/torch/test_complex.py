"""Complex tensors, which compile as their two real parts."""

import pytest
import torch
from torch import fft, randn
from torch.export import Dim, export
from torch.testing import assert_close

import dlcomp
from torch_programs import Function, wholly_compiled


def rotary(x, turns):
    pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns[: x.shape[1], None]).flatten(3)


def arithmetic(a, b):
    products = a * b.conj(), a @ b.t(), a / b, 2j * a - b.real, a / 3 + (1 - 1j), 1 / a
    moved = torch.cat([a, b.imag], 1)[:, 1::2].flip(0), a.t().sum(0), a.where(b.real > 0, 1j)
    moved += torch.full_like(a, 2, dtype=torch.float64), a.real.to(a.dtype)
    return *products, *moved, a.exp(), a.abs(), a.angle(), torch.polar(a.real, b.imag)


def outcome(function, *inputs):
    results = function(*inputs)
    results = results if isinstance(results, tuple) else [results]
    return results, torch.autograd.grad(sum((y * (1 + 2j)).real.sum() for y in results), inputs)


@pytest.mark.parametrize("dynamic", [False, True])
def test_rotary_embeddings_and_their_gradient(dynamic):
    x, turns = randn(2, 5, 3, 8), torch.polar(torch.ones(9, 4), randn(9, 4))
    inputs = x.requires_grad_(), turns.requires_grad_()
    compiled = wholly_compiled(rotary, dynamic=dynamic)
    assert_close(outcome(compiled, *inputs), outcome(rotary, *inputs))


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_arithmetic_on_any_strides(dtype):
    a, b = randn(4, 3, dtype=dtype).t(), randn(3, 4, dtype=dtype).conj()
    assert_close(wholly_compiled(arithmetic)(a, b), arithmetic(a, b))


def test_a_quotient_stays_in_range():
    a, b = torch.tensor([1e30 + 2e30j, 1e-30j, 1 + 1j]), torch.tensor([3e30j, 1e-30 + 1e-30j, 0])
    assert_close(wholly_compiled(torch.div)(a, b), a / b, equal_nan=True)


def test_what_stays_in_pytorch_is_right_in_the_first_call_too():
    x = randn(4, 4, dtype=torch.complex128)
    assert_close(torch.compile(lambda x: (2 * x).pinverse(), backend="dlcomp")(x), x.pinverse() / 2)


def spectra(x):
    window = torch.hamming_window(16) * torch.kaiser_window(16, False, 3.0)
    short_time = torch.stft(x, 16, 4, window=window, return_complex=True)
    filtered = fft.irfft2(fft.rfft2(x, norm="ortho") * 1j, x.shape, norm="forward")
    return short_time.abs() ** 2, filtered, fft.ifft(x, dim=0), fft.fftn(x).real, fft.hfft(x)


def test_an_exported_program_has_fourier_transforms_and_gives_pairs():
    program = export(Function(spectra), (randn(3, 40),), dynamic_shapes=[{0: Dim.AUTO}])
    x = randn(5, 40)
    for ours, eager in zip(dlcomp.compile(program)(x), spectra(x), strict=True):
        wanted = torch.view_as_real(eager.resolve_conj()) if eager.is_complex() else eager
        assert_close(torch.from_numpy(ours), wanted, rtol=0, atol=1e-6 * wanted.abs().max())


def test_an_exported_program_takes_pairs_and_has_complex_constants():
    turns, x = randn(4, dtype=torch.complex64), randn(3, 4, dtype=torch.complex64)
    model = dlcomp.compile(export(Function(lambda x: (x * turns.to(x)).imag), (x,)))
    assert_close(torch.from_numpy(model(torch.view_as_real(x))), (x * turns).imag)


def test_another_operator_on_them_is_refused_by_name():
    program = export(Function(torch.sin), (randn(3, dtype=torch.complex64),))
    with pytest.raises(dlcomp.DlcompError, match=r"sin.*not supported for complex numbers"):
        dlcomp.compile(program)
