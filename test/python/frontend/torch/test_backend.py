"""`torch.compile(backend="dlcomp")`: partitions, reports, options and borders."""

import copy
import logging
import os
import sys
import threading

import pytest
import torch
from torch.testing import assert_close

from dlcomp.frontend.torch.aten import IMPORTERS
from dlcomp.frontend.torch.dynamo import segment
from dlcomp.frontend.torch.fused import DECOMPOSITIONS
from programs import run
from torch_programs import network, wholly_compiled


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
    fused, x = torch.ops.aten._native_multi_head_attention.default, torch.randn(3, 5, 8)
    weights = torch.randn(24, 8), torch.randn(24), torch.randn(8, 8), torch.randn(8)
    for kind, shape in enumerate([(5, 5), (3, 5), (3, 2, 5, 5)]):
        mask = (torch.rand(shape) < 0.5) & (torch.arange(5) > 0)
        operands = x, x, x, 8, 2, *weights, mask, True, average, kind
        assert_close(DECOMPOSITIONS[fused](*operands), fused(*operands))


def test_arguments_that_overlap_are_written_as_in_eager_mode():
    def function(a, b):
        return a.add_(1) + b

    ours, theirs = torch.arange(4.0), torch.arange(4.0)
    got = torch.compile(function, backend="dlcomp")(ours[:2], ours[1:3])
    assert_close((got, ours), (function(theirs[:2], theirs[1:3]), theirs))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fast": True}, "no option 'fast'"), ({"fallback": "no"}, "fallback must be True or False")],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.relu, backend="dlcomp", options=options)(torch.ones(2))


def spectrum(x):
    return torch.fft.rfft(x * 2).sin().abs().exp() + x.sum()


def test_what_stays_in_pytorch_is_reported_once(compiles):
    torch._logging.warning_once.cache_clear()
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("torch._dynamo").addHandler(handler)
    try:
        for x in (torch.rand(8) / 8, torch.rand(2, 6) / 8):
            assert_close(torch.compile(spectrum, backend="dlcomp", dynamic=False)(x), spectrum(x))
    finally:
        logging.getLogger("torch._dynamo").removeHandler(handler)
    assert [message.partition(" operator ")[2] for message in messages] == [
        "_fft_r2c: PyTorch's own is quicker",
        "sin: this operator is not supported for complex numbers",
    ]
    assert len(compiles) == 4, "a segment before the two, and one after"


def test_without_fallback_the_operator_and_its_line_are_named():
    with pytest.raises(Exception, match=r"sin: .*test_backend.py.* in spectrum"):
        wholly_compiled(spectrum)(torch.ones(8))


def test_without_fallback_what_is_only_slower_compiles():
    x = torch.randn(3, 8)
    assert_close(wholly_compiled(lambda x: torch.fft.rfft(x).abs())(x), torch.fft.rfft(x).abs())


def test_an_importer_that_breaks_leaves_its_operator_to_pytorch(monkeypatch):
    monkeypatch.setitem(IMPORTERS, "tanh", lambda *_: 1 / 0)
    x = torch.randn(3)
    with pytest.raises(Exception, match="tanh: its importer failed with ZeroDivisionError"):
        wholly_compiled(torch.tanh)(x)
    assert_close(torch.compile(lambda x: x.tanh() + 1, backend="dlcomp")(x), x.tanh() + 1)


def test_a_custom_operator_runs_in_its_place_and_order():
    seen = []

    @torch.library.custom_op("dlcomp_tests::count", mutates_args=["x"])
    def count(x: torch.Tensor) -> None:
        seen.append(x.sum().item())
        x += 1

    def function(x):
        count(y := x * 2)
        count(z := y * 3)
        return z - 1

    assert torch.compile(function, backend="dlcomp")(torch.ones(2)).tolist() == [9, 9]
    assert seen == [4, 18]


def test_tensors_cross_without_a_copy_in_any_order_of_axes(monkeypatch):
    addresses, real = [], segment.Model._run_donating

    def spy(model, arrays):
        outputs = real(model, arrays)
        addresses.extend(array.ctypes.data for array in (*arrays, *outputs))
        return outputs

    monkeypatch.setattr(segment.Model, "_run_donating", spy)
    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    row = torch.randn(9)[4:].expand(2, 3, 4, 5)
    got = wholly_compiled(torch.add)(image, row)
    assert_close(got, image + row, check_stride=True)
    assert addresses == [x.data_ptr() for x in (image, row, got)]
    assert image.untyped_storage().resizable()


def test_sizes_and_numbers_compile_once(compiles):
    def function(x, n, scale):
        rows = x.reshape(-1, 2)[1:n] * scale + n
        return rows.cumsum(0) / x.shape[0] ** 0.5, torch.arange(n % 4), x.shape[0] * n

    compiled = wholly_compiled(function, dynamic=True)
    for length, n, scale in ((20, 7, 0.5), (26, 6, 1.5), (40, 11, -2.0)):
        x = torch.randn(length)
        assert_close(compiled(x, n, scale), function(x, n, scale))
    assert len(compiles) == 1


def test_a_stride_is_compiled_for_and_padding_is_not(compiles):
    def function(x, w, stride, padding):
        return torch.nn.functional.conv1d(x, w, None, stride, padding)

    compiled, operands = wholly_compiled(function, dynamic=True), torch.randn(2, 3, 4, 20)
    for numbers in ((2, 6), (2, 7), (5, 7)):
        assert_close(compiled(*operands, *numbers), function(*operands, *numbers))
    assert len(compiles) == 2


def test_a_branch_is_compiled_unless_it_draws():
    def function(x):
        return torch.cond(x.sum() > 0, torch.sin, lambda x: x * 2, [x])

    def noisy(x):
        return torch.cond(x.sum() > 0, torch.rand_like, torch.sin, [x])

    for x in (torch.ones(3), -torch.ones(3)):
        assert_close(wholly_compiled(function)(x), x.sin() if x[0] > 0 else x * 2)
    with pytest.raises(Exception, match="cond: it draws from PyTorch's generator"):
        wholly_compiled(noisy)(x)


def test_threads_may_call_at_once():
    module, x = network(), torch.randn(64, 3, 4, 4)
    compiled, results = wholly_compiled(module), []

    def call():
        with torch.no_grad():
            results.extend(compiled(x) for _ in range(20))

    call()
    threads = [threading.Thread(target=call) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, threads)]
    assert_close(results, [module(x).detach()] * 80)


SHARED_THREADS = """
import os, sys, torch
sys.modules["xxhash"] = sys.modules["onnxscript"] = None
torch.set_num_threads(3)
x = torch.rand(1 << 22)
compiled = torch.compile(lambda x: x.exp() * 3, backend="dlcomp")
wanted = x.exp() * 3
from dlcomp.compiler import driver
from dlcomp.runtime.model import Model
if sys.argv[1] == "warm":
    driver.run_job = None
counts, real = [], Model._run_donating
def count():
    counts.append(len(os.listdir("/proc/self/task")))
Model._run_donating = lambda *given: (count(), real(*given), count())[1]
torch.testing.assert_close(compiled(x), wanted)
assert counts[1] <= counts[0], "it started threads of its own"
if (child := os.fork()) == 0:
    os._exit(int(abs(compiled(x).numpy() - wanted.numpy()).max() > 1e-4))
assert os.waitpid(child, 0)[1] == 0
"""


def test_pytorchs_threads_are_shared_and_so_is_the_cache_and_no_other_package_is_needed(tmp_path):
    for state in ("cold", "warm"):
        environment = os.environ | {"DLCOMP_CACHE_DIR": str(tmp_path)}
        run(sys.executable, "-c", SHARED_THREADS, state, env=environment)
