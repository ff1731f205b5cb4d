"""Weights are constants in inference, and yet any change to one is seen."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dlcomp.frontend.torch.dynamo import weights
from torch_programs import network


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


@pytest.fixture
def digests(monkeypatch):
    found, real = [], weights.digest
    monkeypatch.setattr(weights, "digest", lambda data: found.append(1) or real(data))
    return found


def test_weights_are_constants_that_no_call_reads_until_one_changes(compiles, digests):
    module = network()
    compiled = torch.compile(module, backend="dlcomp", dynamic=True)
    for batch in (2, 3, 7, 4, 5):
        if batch in (4, 5):
            assert batch == 5 or len(digests) == 8
            module[4].weight.data[3, 17] += 1  # PyTorch does not count this write.
        x = torch.randn(batch, 3, 4, 4)
        assert_close(compiled(x), module(x))
    assert [len(model.inputs) for model in compiles] == [1, 9]


def mapped(path, **how):
    np.arange(4096, dtype=np.float32).tofile(path)
    return torch.nn.Parameter(torch.from_file(str(path), size=4096, **how))


WRITES = {
    "in place": lambda w: w.add_(1),
    "data": lambda w: w.data.add_(1),
    "new data": lambda w: setattr(w, "data", w + 1),
    "NumPy": lambda w: w.detach().numpy().__setitem__(2000, -1),
    "DLPack": lambda w: torch.from_dlpack(w.detach()).add_(1),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("is_mapped", [False, True])
def test_each_way_to_write_is_seen_by_each_watcher(write, is_mapped, tmp_path, digests):
    weight = mapped(tmp_path / "w") if is_mapped else torch.nn.Parameter(torch.rand(4096))
    first, second = weights.Watched(weight), weights.Watched(weight)
    assert first.is_in(weight) and second.is_in(weight) and len(digests) == 2
    WRITES[write](weight)
    assert not first.is_in(weight)
    weights.Watched(weight)  # This watches the storage anew.
    assert not second.is_in(weight)


def test_a_write_to_the_mapped_file_is_seen(tmp_path):
    watched = weights.Watched(weight := mapped(path := tmp_path / "w"))
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        with path.open("r+b") as file:
            file.write(b"1234")
    assert not watched.is_in(weight)


def test_a_pointer_that_was_only_read_through_changes_nothing():
    watched = weights.Watched(weight := torch.nn.Parameter(torch.rand(8)))
    weight.data_ptr()
    assert watched.is_in(weight) and watched.is_seen


def test_a_weight_that_others_could_write_to_is_no_constant(tmp_path):
    exported, seen, shared = (torch.nn.Parameter(torch.rand(8)) for _ in range(3))
    kept = torch.from_dlpack(exported.detach()), seen.detach().numpy(), shared.share_memory_()
    borrowed = torch.nn.Parameter(torch.from_numpy(np.ones(8, np.float32)))
    for weight in (exported, seen, shared, borrowed, mapped(tmp_path / "w", shared=True)):
        assert not weights.Watched(weight).is_seen
    compiled = torch.compile(lambda x: x * seen, backend="dlcomp")
    for value in (2, 3):
        kept[1][:] = value
        assert compiled(torch.ones(8)).tolist() == [value] * 8


def test_frozen_weights_are_constants_until_they_are_loaded_anew(compiles):
    module, x = network(), torch.randn(2, 3, 4, 4)
    compiled = torch.compile(module, backend="dlcomp", options={"freeze": True, "threads": 1})
    with torch.inference_mode():
        for state in (None, None, network().state_dict()):
            if state:
                module.load_state_dict(state)
            assert_close(compiled(x), module(x))
    assert [(len(model.inputs), model.threads) for model in compiles] == [(1, 1)] * 2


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
