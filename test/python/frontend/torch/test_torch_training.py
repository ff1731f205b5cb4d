"""Forward and backward graphs under `torch.compile`, and an optimizer's step."""

import copy
import weakref
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from dlcomp.frontend.torch.dynamo import segment
from torch_programs import network, wholly_compiled


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 32, padding_idx=0), nn.LayerNorm(32)
        self.project, self.dropout = nn.Linear(32, 64), nn.Dropout(0.2)

    def forward(self, ids):
        x = self.dropout(self.embed(ids))
        heads = self.project(self.norm(x)).unflatten(2, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        logits = (x + functional.gelu(mixed.transpose(1, 2).flatten(2))) @ self.embed.weight.t()
        return functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())


class ImageModel(nn.Sequential):
    def __init__(self):
        stem = nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        body = nn.Conv2d(16, 16, 3, padding=1, groups=4), nn.GroupNorm(2, 16), nn.SiLU()
        super().__init__(*stem, *body, nn.ConvTranspose2d(16, 4, 2, 2), nn.AdaptiveAvgPool2d(1))

    def forward(self, images):
        return super().forward(images).square().sum()


def step(module, call, x):
    torch.manual_seed(1)
    module.zero_grad()
    (loss := call(x)).backward()
    return loss, [each.grad for each in module.parameters()], [*module.buffers()]


@pytest.mark.parametrize(
    ("make", "batches"),
    [
        (LanguageModel, [torch.arange(n * 12).view(n, 12) * 7 % 50 for n in (3, 5)]),
        (ImageModel, [torch.linspace(0, 900, 2 * 3 * 14 * 14).sin().view(2, 3, 14, 14)]),
    ],
)
def test_losses_gradients_and_buffers_are_eagers(make, batches, compiles):
    theirs = copy.deepcopy(ours := make())
    compiled = wholly_compiled(ours, dynamic=len(batches) > 1)
    for x in batches:
        assert_close(step(ours, compiled, x), step(theirs, theirs, x), rtol=1e-4, atol=1e-5)
    assert len(compiles) == 2


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradients_of_transposed_convolutions(dynamic):
    theirs = nn.Sequential(
        nn.ConvTranspose2d(5, 16, 4),
        nn.ConvTranspose2d(16, 32, 3, 2, padding=1, output_padding=1),
        nn.ConvTranspose2d(32, 6, (2, 3), (1, 3), (0, 2), output_padding=2, dilation=3, groups=2),
    )
    ours, x = copy.deepcopy(theirs), torch.randn(3, 5, 1, 2)
    compiled = wholly_compiled(lambda x: ours(x).square().mean(), dynamic=dynamic)
    wanted = step(theirs, lambda x: theirs(x).square().mean(), x)
    assert_close(step(ours, compiled, x), wanted, rtol=1e-5, atol=1e-7)


OPTIMIZERS = [
    torch.optim.AdamW,
    partial(torch.optim.Adam, foreach=True, amsgrad=True),
    partial(torch.optim.SGD, lr=0.01, momentum=0.9),
]


def test_a_detached_result_needs_no_gradient():
    layer = nn.Linear(4, 6)
    got = wholly_compiled(lambda x: (layer(x).detach(), layer(x)))(torch.randn(2, 4))
    assert [x.requires_grad for x in got] == [False, True]


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_compiled_optimizer_step(make, compiles):
    theirs = copy.deepcopy(ours := network())
    optimizers = make(ours.parameters()), make(theirs.parameters())
    steps = torch.compile(optimizers[0].step, backend="dlcomp", options={"fallback": False})
    for _ in range(4):
        x = torch.randn(2, 3, 4, 4)
        for module, update in ((ours, steps), (theirs, optimizers[1].step)):
            step(module, lambda x, module=module: module(x).square().sum(), x)
            update()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)
    assert 1 <= len(compiles) <= 2


@pytest.mark.parametrize("retains", [False, True])
def test_saved_activations_are_freed_during_the_backward_pass(retains, monkeypatch):
    module = nn.Sequential(*(x for _ in range(3) for x in (nn.Linear(64, 64), nn.Tanh())))
    loss = wholly_compiled(lambda x: module(x).sum())(x := torch.randn(4096, 64))
    storages, alive, real = [], [], segment.Model._run_donating

    def spy(model, arrays):
        large = [each.base.base.tensor for each in arrays if each.size == x.numel()]
        storages.extend(weakref.ref(each.untyped_storage()) for each in large)
        del large
        outputs = real(model, arrays)
        alive.extend(storage() is not None for storage in storages)
        return outputs

    monkeypatch.setattr(segment.Model, "_run_donating", spy)
    got = torch.autograd.grad(loss, [*module.parameters()], retain_graph=retains)
    wanted = torch.autograd.grad(module(x).sum(), [*module.parameters()])
    assert_close(got, wanted, rtol=1e-4, atol=1e-2)
    assert len(alive) == 4 and sum(alive) == (4 if retains else 1), "x is the caller's"


def test_a_group_norm_whose_channels_come_last():
    theirs = copy.deepcopy(ours := nn.GroupNorm(2, 8))
    x = torch.linspace(0, 99, 144).sin().view(2, 8, 3, 3).to(memory_format=torch.channels_last)
    inputs = [x.clone().requires_grad_() for _ in range(2)]
    for norm, given in zip((wholly_compiled(ours), theirs), inputs):
        (norm(given) * x.cos()).sum().backward()
    assert_close([inputs[0].grad, ours.weight.grad], [inputs[1].grad, theirs.weight.grad])


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_images_are_saved_in_blocks_of_channels(is_dynamic):
    layers = nn.Conv2d(3, 64, 3), nn.Tanh(), nn.Conv2d(64, 12, 3, padding=1), nn.Sigmoid()
    theirs, shapes = copy.deepcopy(ours := nn.Sequential(*layers, nn.Conv2d(12, 2, 1))), []
    x = torch.linspace(0, 99, 486).sin().view(2, 3, 9, 9)
    compiled = wholly_compiled(lambda x: ours(x).square().sum(), dynamic=is_dynamic)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: shapes.append(x.shape) or x, torch.clone
    ):
        got = step(ours, compiled, x)
    assert_close(got, step(theirs, lambda x: theirs(x).square().sum(), x), rtol=1e-4, atol=1e-4)
    assert (2, 1, 7, 7, 12) in shapes and (2, 64, 7, 7) not in shapes


def test_a_saved_image_that_an_operator_in_pytorch_reads():
    def loss(module, x):
        return torch.linalg.det(module(x).tanh()).sum()

    theirs = copy.deepcopy(ours := nn.Conv2d(3, 32, 3))
    x = torch.linspace(0, 99, 150).sin().view(2, 3, 5, 5).to(memory_format=torch.channels_last)
    got = step(ours, torch.compile(partial(loss, ours), backend="dlcomp"), x)
    assert_close(got, step(theirs, partial(loss, theirs), x), rtol=1e-4, atol=1e-4)


def test_dynamic_images_through_norms_and_upsampling():
    def make():
        torch.manual_seed(0)
        conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 4, 3))
        return nn.Sequential(conv, nn.GroupNorm(2, 4), nn.Upsample(scale_factor=1.5))

    def loss(module, x):
        return module(x).sin().sum()

    ours, theirs = make(), make()
    compiled = wholly_compiled(partial(loss, ours), dynamic=True)
    for shape in (2, 3, 7, 9), (5, 3, 8, 6):
        x = torch.randn(shape)
        expected = step(theirs, partial(loss, theirs), x)
        assert_close(step(ours, compiled, x), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "dropout", [nn.Dropout(0.3), nn.Dropout(0.3, inplace=True), nn.AlphaDropout(0.3)], ids=repr
)
def test_a_checkpoint_draws_eager_modes_mask_again(dropout):
    def loss(module, x):
        return checkpoint(module, x, use_reentrant=False).sin().sum()

    theirs = copy.deepcopy(ours := nn.Sequential(nn.Conv2d(3, 32, 3), dropout))
    x = torch.randn(2, 3, 12, 11).to(memory_format=torch.channels_last)
    got = step(ours, wholly_compiled(partial(loss, ours)), x), torch.rand(3)
    expected = step(theirs, partial(loss, theirs), x), torch.rand(3)
    assert_close(got, expected, rtol=1e-4, atol=1e-4)


def test_a_draw_that_goes_unused_still_moves_the_generator():
    def loss(module, x):
        _ = torch.rand(3), nn.functional.dropout(x)
        return (module(x) * torch.rand(2)).sum()

    theirs, x = copy.deepcopy(ours := nn.Linear(3, 2)), torch.randn(4, 3)
    got = step(ours, wholly_compiled(partial(loss, ours)), x), torch.rand(3)
    assert_close(got, (step(theirs, partial(loss, theirs), x), torch.rand(3)))


class NoisyGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x + torch.rand(3)

    @staticmethod
    def backward(context, gradient):
        return gradient + torch.randn(3)


@pytest.mark.parametrize(
    "function", [NoisyGradient.apply, lambda x: x.round() + torch.rand(3)], ids=["own", "zero"]
)
def test_each_pass_makes_its_own_draws_and_no_others(function):
    def observed(function):
        torch.manual_seed(0)
        result, between = function(x := torch.ones(3, requires_grad=True)), torch.rand(2)
        return result, between, torch.autograd.grad(result.sum(), x), torch.rand(2)

    assert_close(observed(wholly_compiled(function)), observed(function))


def test_constants_are_computed_again_for_the_gradient_but_draws_are_not():
    def function(x):
        factor = torch.arange(6.0)
        for _ in range(40):
            factor = (factor + 1).sqrt()
        order, kept = torch.randperm(6), torch.bernoulli(torch.full([6], 0.5))
        return (x * factor * torch.rand(6) * kept)[order] * torch.normal(factor, 2.0)

    gradients = []
    for each in (torch.compile(function, backend="dlcomp"), function):
        torch.manual_seed(3)
        each(x := torch.ones(6, requires_grad=True)).square().sum().backward()
        gradients.append(x.grad)
    assert_close(*gradients)


def test_the_gradient_of_a_result_whose_windows_overlap():
    x = torch.ones(5, requires_grad=True)
    wholly_compiled(lambda x: (x * 2).unfold(0, 3, 1))(x).backward(torch.arange(9.0).view(3, 3))
    assert x.grad.tolist() == [0, 8, 24, 24, 16]
