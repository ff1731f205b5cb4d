"""`torch.compile(backend="dlcomp")`, and exported programs."""

import copy

import pytest

import dlcomp
from programs import missing

try:
    import torch
    from torch.testing import assert_close
except ModuleNotFoundError:
    torch = None


@pytest.fixture(autouse=True)
def fresh_torch():
    if torch is None:
        missing("the extra `torch`")
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def compiles(monkeypatch):
    models, real = [], dlcomp.compile
    monkeypatch.setattr(
        "dlcomp.api.compile", lambda *a, **k: models.append(real(*a, **k)) or models[-1]
    )
    return models


def network():
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)
    return nn.Sequential(*layers).eval()


def test_an_exported_program_keeps_its_names_and_dynamic_sizes():
    module, x = network(), torch.randn(5, 3, 4, 4)
    program = torch.export.export(module, (x[:2],), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert_close(torch.from_numpy(dlcomp.compile(program)(input=x)), module(x))


def test_what_cannot_be_a_compiled_model_is_refused():
    with pytest.raises(dlcomp.DlcompError, match=r"pass torch\.export\.export"):
        dlcomp.compile(network())
    with pytest.raises(dlcomp.DlcompError, match=r"changes .*running_mean.* in place"):
        dlcomp.compile(torch.export.export(network().train(), (torch.randn(2, 3, 4, 4),)))


def test_sizes_become_dynamic_and_weights_are_constants_until_one_changes(compiles):
    module = network()
    compiled = torch.compile(module, backend="dlcomp")
    for batch in (2, 3, 7, 4, 5):
        if batch in (4, 5):
            module[4].weight.data[3, 17] += 1  # PyTorch does not count this write.
            module[1].running_mean.numpy()[2] -= 1
        x = torch.randn(batch, 3, 4, 4)
        assert_close(compiled(x), module(x))
    assert [len(model.inputs) for model in compiles] == [1, 1, 9]
    with pytest.raises(dlcomp.DlcompError, match="no gradients"):
        compiled(x).sum().backward()


def test_frozen_weights_are_constants_until_they_are_loaded_anew(compiles):
    module, x = network(), torch.randn(2, 3, 4, 4)
    compiled = torch.compile(module, backend="dlcomp", options={"freeze": True, "threads": 1})
    with torch.inference_mode():
        for state in (None, None, network().state_dict()):
            if state:
                module.load_state_dict(state)
            assert_close(compiled(x), module(x))
    assert [(len(model.inputs), model.threads) for model in compiles] == [(1, 1)] * 2


def test_writes_and_views_reach_across_a_graph_break():
    def function(x, y, scale):
        x.mul_(scale)
        row, z = y[1], x + y
        column = z.t()[0]
        torch._dynamo.graph_break()
        row.add_(1)
        column.add_(10)
        return z, x.shape[0] * 2, None

    compiled = torch.compile(function, backend="dlcomp", dynamic=True)
    for rows, scale in ((4, 2), (5, 3)):
        ours = torch.randn(rows, 3), torch.randn(rows, 3), scale
        theirs = copy.deepcopy(ours)
        assert_close(compiled(*ours), function(*theirs))
        assert_close(ours, theirs)


def test_a_module_may_write_to_its_buffers(compiles):
    class Total(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.total = torch.nn.Buffer(torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    compiled = torch.compile(module := Total(), backend="dlcomp")
    assert [compiled(torch.ones(2)).tolist() for _ in range(3)] == [[2, 2], [4, 4], [6, 6]]
    assert module.total.tolist() == [3, 3] and len(compiles) == 1


@pytest.mark.parametrize("other_form", [False, True])
def test_the_fused_layers_of_inference(other_form):
    activation = "gelu" if other_form else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        16, 4, 24, activation=activation, batch_first=True, norm_first=other_form
    ).eval()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    padding, future = torch.arange(5) > torch.tensor([[2], [4]]), torch.ones(5, 5).triu(1).bool()

    def function(x):
        masks = {"attn_mask": future} if other_form else {"key_padding_mask": padding}
        attended = layer.self_attn(x, x, x, average_attn_weights=other_form, **masks)
        bare, _ = layer.self_attn(x, x, x, need_weights=False)
        return attended, bare, layer(x), layer(x, future if other_form else None, padding)

    with torch.no_grad():
        x = torch.randn(2, 5, 16)
        assert_close(torch.compile(function, backend="dlcomp")(x), function(x))


@pytest.mark.parametrize("average", [False, True])
def test_fused_attention_is_spelt_out_for_each_kind_of_mask(average):
    from dlcomp.frontend.torch.fused import DECOMPOSITIONS

    fused, x = torch.ops.aten._native_multi_head_attention.default, torch.randn(3, 5, 8)
    weights = torch.randn(24, 8), torch.randn(24), torch.randn(8, 8), torch.randn(8)
    for kind, shape in enumerate([(5, 5), (3, 5), (3, 2, 5, 5)]):
        mask = (torch.rand(shape) < 0.5) & (torch.arange(5) > 0)
        operands = x, x, x, 8, 2, *weights, mask, True, average, kind
        assert_close(DECOMPOSITIONS[fused](*operands), fused(*operands))


def test_bfloat16_goes_in_and_out():
    x = torch.randn(3, 4).bfloat16().t()
    assert_close(torch.compile(lambda x: x * x, backend="dlcomp")(x), x * x)


def test_overlapping_arguments_and_unknown_options_are_refused():
    x, compiled = torch.ones(4), torch.compile(lambda a, b: a.add_(1) + b, backend="dlcomp")
    assert compiled(x[:2], x[2:]).tolist() == [3, 3] and x.tolist() == [2, 2, 1, 1]
    with pytest.raises(dlcomp.DlcompError, match="shares its memory"):
        compiled(x[:2], x[1:3])
    with pytest.raises(Exception, match="dlcomp has no option 'fast'"):
        torch.compile(torch.relu, backend="dlcomp", options={"fast": True})(x)


def test_an_exported_program_refuses_sizes_outside_its_ranges():
    class Pool(torch.nn.Module):
        def forward(self, x):
            return x.mean(0) if x.shape[0] > 8 or x.shape[0] < 3 else x.sum(0)

    rows = [{0: torch.export.Dim("rows", min=3, max=8)}]
    model = dlcomp.compile(torch.export.export(Pool(), (torch.ones(4, 2),), dynamic_shapes=rows))
    assert model(torch.ones(8, 2)).tolist() == [8, 8]
    for count in (2, 9):
        with pytest.raises(dlcomp.DlcompError, match=f"size {count}, .* from 3 to 8"):
            model(torch.ones(count, 2))
