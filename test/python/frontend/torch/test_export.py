"""`dlcomp.compile(exported_program)`."""

import math

import numpy as np
import pytest
import torch
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim, export
from torch.testing import assert_close

import dlcomp
from torch_programs import Function, network


def test_it_keeps_its_names_and_dynamic_sizes_unless_they_are_fixed():
    module, x = network(), torch.randn(5, 3, 4, 4)
    program = export(module, (x[:2],), dynamic_shapes=[{0: Dim("batch")}])
    model, fixed = dlcomp.compile(program), dlcomp.compile(program, shapes={"input": x.shape})
    for batch in (x, x[:1]):
        assert_close(torch.from_numpy(model.run({"input": batch})["linear"]), module(batch))
    assert_close(torch.from_numpy(fixed(x)), module(x))
    assert isinstance(model.inputs[0].shape[0], str) and fixed.inputs[0].shape == x.shape
    assert fixed.outputs[0].shape == (5, 5)


def test_what_cannot_be_a_compiled_model_is_refused():
    with pytest.raises(dlcomp.DlcompError, match=r"pass torch\.export\.export"):
        dlcomp.compile(network())
    with pytest.raises(dlcomp.DlcompError, match=r"changes .*running_mean.* in place"):
        dlcomp.compile(torch.export.export(network().train(), (torch.randn(2, 3, 4, 4),)))
    with pytest.raises(dlcomp.DlcompError, match=r"not supported: linalg_cholesky_ex, linalg_qr"):
        dlcomp.compile(
            export(
                Function(lambda x: torch.linalg.cholesky_ex(x).L + torch.linalg.qr(x).R),
                (torch.eye(2),),
            )
        )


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


def loop(x):
    def step(count, x):
        return count + 1, x * 2

    return torch.while_loop(lambda _, x: x.abs().max() < 100, step, (torch.tensor(0), x))


PROGRAMS = {
    "branch": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, [x]),
    "loop": loop,
    "scan": lambda x: scan(lambda state, row: ((state + row).tanh(), state * row), x[0] * 1, x),
    "map": lambda x: map_rows(lambda row, other: (row * other).sin(), x, x.sum(0)),
    "unique": lambda x: x.round().long().unique(return_inverse=True, return_counts=True),
    "unique rows": lambda x: x[:, :2].sign().abs().unique(dim=0, return_counts=True),
    "counts": lambda x: (y := x[0].abs().long(), y.bincount(), y.bincount(x[1], 9))[1:],
    "inverse": lambda x: ((y := x @ x.T / 8 + 1).det(), y.flip(0).inverse()),
    "bilinear": lambda x: torch.bilinear(x[:, :2], x[:, 2:5], torch.arange(24.0).view(4, 2, 3)),
    "selection": lambda x: (x[x > 0] * 2, x.nonzero(), x.shape[0] + 1),
    "item": lambda x: x * (x > 0).sum().item() + x.max().item(),
    "resize": lambda x: torch.nn.functional.interpolate(x[None], scale_factor=1.5, mode="linear"),
    "dropout": lambda x: (torch.dropout(y := x + 1, 0.5, False).mul_(3), y)[1],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_with_control_flow_and_computed_sizes(name):
    module, sizes = Function(PROGRAMS[name]), [{0: Dim.AUTO, 1: Dim.AUTO}]
    model = dlcomp.compile(export(module, (torch.randn(3, 6),), dynamic_shapes=sizes))
    for x in (torch.randn(5, 8) + 0.5, torch.randn(2, 7) - 0.5):
        wanted = module(x)
        wanted = wanted if isinstance(wanted, tuple) else [wanted]
        for ours, theirs in zip(model.run({"x": x}).values(), wanted, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def test_a_singular_matrix_has_no_inverse():
    model = dlcomp.compile(export(Function(torch.linalg.inv), (torch.eye(2),)))
    with pytest.raises(dlcomp.DlcompError, match="singular"):
        model(torch.tensor([[1.0, 2], [2, 4]]))


@pytest.mark.parametrize("rows", [2 * Dim("half", min=2), Dim.AUTO])
def test_a_size_that_tracing_took_for_even_must_be(rows, tmp_path):
    module = Function(lambda x: x[::2] + 1 if x.shape[0] % 2 == 0 else x)
    program = export(module, (torch.ones(6),), dynamic_shapes=[{0: rows}])
    if rows is Dim.AUTO:  # PyTorch cannot decompose the other once it has been loaded.
        torch.export.save(program, tmp_path / "program.pt2")
        program = torch.export.load(tmp_path / "program.pt2")
    model = dlcomp.compile(program)
    assert model(torch.ones(10)).tolist() == [2] * 5
    with pytest.raises(dlcomp.DlcompError, match="7"):
        model(torch.ones(7))


def test_pythons_arithmetic_on_sizes():
    def lengths(x):
        n = x.shape[0]
        whole = n // math.ceil(n / 2), 2 ** (n // 4), n & 3, n | 3, (n - 9) // (7 - 2 * n) + 9
        return [x.new_ones(m) for m in (*whole, (n - 9) % (7 - 2 * n) + 99, int(n * 0.7 % 2))]

    program = export(Function(lengths), (torch.ones(10),), dynamic_shapes=[{0: Dim.AUTO}])
    model = dlcomp.compile(program)
    for x in map(torch.ones, (10, 13, 16)):
        assert [*map(len, model(x))] == [*map(len, lengths(x))]


def test_a_condition_that_cannot_be_checked_admits_only_the_example():
    module = Function(lambda x: x * int(round(x.shape[0] / 7, 1) * 10))
    model = dlcomp.compile(export(module, (torch.ones(10),), dynamic_shapes=[{0: Dim.AUTO}]))
    assert model(torch.ones(10))[0] == 14
    with pytest.raises(dlcomp.DlcompError, match=r"exported for sizes .* is 13"):
        model(torch.ones(13))


def test_a_recurrent_layer():
    module, x = torch.nn.LSTM(3, 4, bidirectional=True).eval(), torch.randn(3, 2, 3)
    got = dlcomp.compile(export(module, (x,)))(x)
    assert_close(torch.from_numpy(got[0]), module(x)[0])
