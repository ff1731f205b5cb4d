"""Loading, memory and failures."""

import ctypes
import dataclasses
import gc
from pathlib import Path

import numpy as np
import pytest

from dlcomp import DlcompError
from dlcomp.runtime.container import read_container, write_container
from dlcomp.runtime.program import FaultSite
from programs import run_python
from standins import constant, echo, load, program, spec


def filled():
    """Sevens in the given shape: the block, the same block again, and its address."""
    body = """
        const int64_t *sizes = in[0].data;
        void *block = dlcomp_rt_alloc(c, 0, 1, 2, sizes);
        memset(block, 7, sizes[0] * sizes[1]);
        dlcomp_rt_output(c, 0, block, block, 1, 2, sizes);
        dlcomp_rt_output(c, 1, block, block, 1, 2, sizes);
        dlcomp_rt_release(c, block);
        dlcomp_rt_output(c, 2, 0, &block, 8, 0, 0);"""
    outputs = [spec("a", "uint8", None, None), spec("b", "uint8", None, None), spec("at", "int64")]
    sites = [FaultSite("node 'fill' (Expand)", "")]
    return load(program(body, [spec("sizes", "int64", 2)], outputs, sites=sites))


def test_an_output_is_handed_over_once_and_outlives_its_model():
    model = filled()
    first, second, address = model([3, 5])
    assert first.ctypes.data == address and address % 64 == 0
    first[:] = 1
    model([3, 5])
    del model
    gc.collect()
    assert first.tolist() == [[1] * 5] * 3
    assert second.tolist() == [[7] * 5] * 3


def test_a_large_output_is_reused_only_once_it_is_dropped():
    model, sizes = filled(), [1000, 1000]
    held, dropped = model(sizes), model(sizes)
    addresses = {x.ctypes.data for x in dropped[:2]}
    del dropped
    others = [np.empty(sizes, np.uint8) for _ in range(4)]  # malloc would give them those blocks
    assert {x.ctypes.data for x in model(sizes)[:2]} == addresses
    assert addresses.isdisjoint(x.ctypes.data for x in (*held, *others))


@pytest.mark.parametrize("sizes", [(-1, 2), (2**40, 2**40), (2**25, 2**25), (0, -1)])
def test_an_absurd_size_is_an_error_that_names_the_node(sizes):
    model = filled()
    with pytest.raises(DlcompError, match=rf"'fill' \(Expand\): out of memory.*{sizes[0]}x"):
        model(sizes)
    assert model([0, 4])[0].shape == (0, 4)


def test_a_small_part_of_a_block_is_copied_out():
    body = """
        int64_t large = 1 << 20, small = 3;
        void *block = memset(dlcomp_rt_alloc(c, 0, 1, 1, &large), 7, small);
        dlcomp_rt_output(c, 0, block, block, 1, 1, &small);
        dlcomp_rt_output(c, 1, 0, &block, 8, 0, 0);"""
    part, address = load(program(body, [], [spec("part", "uint8", 3), spec("at", "int64")]))()
    assert part.tolist() == [7] * 3 and part.ctypes.data != address


def test_weights_are_at_their_offsets():
    body = "int64_t n = 130; dlcomp_rt_output(c, 0, 0, dlcomp_rt_weights(c), 1, 1, &n);"
    weights = [(0, np.uint8([1, 2])), (128, np.uint8([3, 4])), (192, np.ones(2 << 20, np.uint8))]
    block = load(program(body, [], [spec("w", "uint8", 130)], weights=weights))()
    assert block.tolist() == [1, 2, *[0] * 126, 3, 4]


@pytest.mark.parametrize("request_", ["workspace(c, bytes)", "scratch(c, bytes / 2, bytes / 2)"])
def test_an_area_is_kept_and_grows(request_):
    body = f"""
        int64_t bytes = *(int64_t *)in[0].data;
        void *workspace = memset(dlcomp_rt_{request_}, 0, bytes);
        dlcomp_rt_output(c, 0, 0, &workspace, 8, 0, 0);"""
    model = load(program(body, [spec("bytes", "int64")], [spec("at", "int64")]))
    assert model(0) != 0
    address = model(5 << 20)
    assert address % 64 == 0 and model(100) == address
    with pytest.raises(DlcompError, match="out of memory"):
        model(2**60)


def test_a_block_is_reused_only_after_its_last_release():
    body = """
        int64_t n = 1000, count = 3;
        void *at[3] = {dlcomp_rt_alloc(c, 0, 1, 1, &n)};
        dlcomp_rt_retain(c, at[0]), dlcomp_rt_retain(c, 0), dlcomp_rt_release(c, 0);
        for (int i = 1; i < 3; i++)
          dlcomp_rt_release(c, at[0]), at[i] = dlcomp_rt_alloc(c, 0, 1, 1, &n);
        dlcomp_rt_output(c, 0, 0, at, 8, 1, &count);"""
    first, while_held, after_release = load(program(body, [], [spec("at", "int64", 3)]))()
    assert while_held != first == after_release


def test_a_failure_frees_its_blocks_and_the_next_run_works():
    body = """
        int64_t n = 1 << 20, values[] = {*(int64_t *)in[0].data, 10};
        void *block = dlcomp_rt_alloc(c, 0, 1, 1, &n);
        if (values[0] >= 10) dlcomp_rt_fail(c, 0, 2, values);
        dlcomp_rt_output(c, 0, 0, &block, 8, 0, 0);"""
    sites = [FaultSite("node '{}' (Gather)", "index {} is not below {}")]
    model = load(program(body, [spec("i", "int64")], [spec("at", "int64")], sites=sites))
    address = model(1)
    with pytest.raises(DlcompError, match=r"^node '{}' \(Gather\): index 12 is not below 10$"):
        model(12)
    assert model(1) == address


@pytest.mark.parametrize("is_frugal", [False, True])
def test_a_frugal_model_keeps_nothing_between_runs(is_frugal):
    body = """
        int64_t n = 64 << 20;
        dlcomp_rt_workspace(c, n);
        dlcomp_rt_release(c, dlcomp_rt_alloc(c, 0, 1, 1, &n));
        void *block = dlcomp_rt_alloc(c, 0, 1, 1, &n);
        dlcomp_rt_output(c, 0, block, block, 1, 1, &n);"""
    model = load(program(body, [], [spec("y", "uint8", None)]))
    if is_frugal:
        model._be_frugal()
    before = allocated_bytes()
    model()
    assert (allocated_bytes() - before < 32 << 20) == is_frugal


class MallocInfo(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in _NAMES.split())


def allocated_bytes():
    """The size of the process would not show memory that an earlier test has freed."""
    info = ctypes.CFUNCTYPE(MallocInfo)(("mallinfo2", ctypes.CDLL(None)))()
    return info.uordblks + info.hblkhd


def test_growing_sizes_do_not_pile_up():
    body = """
        for (int64_t n = 1; n < 1 << 24; n += 1 << 14)
          dlcomp_rt_release(c, dlcomp_rt_alloc(c, 0, 1, 1, &n));"""
    model = load(program(body))

    before = allocated_bytes()
    model()
    assert allocated_bytes() - before < 8 << 24


def test_a_signal_stops_an_endless_loop():
    code = """
        import signal, standins
        model = standins.load(standins.program("for (;;) dlcomp_rt_poll(c);"))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for _ in range(2):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                model()
            except KeyboardInterrupt:
                print("stopped")"""
    assert run_python(code).split() == ["stopped"] * 2


@pytest.mark.parametrize("in_memory", [True, False])
def test_each_model_has_its_own_library_until_it_is_collected(in_memory, monkeypatch):
    if not in_memory:
        monkeypatch.delattr("os.memfd_create")
    gc.collect()
    before = Path("/proc/self/maps").read_text().count("dlcomp-")
    models = [load(constant(value)) for value in range(5)]
    assert [model() for model in models] == [0, 1, 2, 3, 4]
    assert Path("/proc/self/maps").read_text().count("dlcomp-") > before
    del models
    assert Path("/proc/self/maps").read_text().count("dlcomp-") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"machine": "riscv64"}, "compiled for riscv64"),
        ({"features": ["avx4096"]}, "a CPU with avx4096"),
        ({"library": b"no code"}, "cannot load the model's code"),
    ],
)
def test_code_that_cannot_run_here_is_refused(change, message):
    with pytest.raises(DlcompError, match=message):
        load(dataclasses.replace(constant(0), **change))()


def test_damage_anywhere_in_a_container_is_noticed(tmp_path):
    path = tmp_path / "model"
    write_container(path, echo(spec("x", "float32", 2)))
    whole = path.read_bytes()
    for at in [*range(24), *range(24, len(whole), 997)]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DlcompError):
                read_container(path)
