"""A time limit or a signal stops any long run. Each of these would take hours if it did not."""

import numpy as np
import pytest

import dlcomp
from onnx_text import parse
from programs import run_python
from standins import load, program, spec

TERA = 2**40


def napping(threads):
    """napping(threads)(regions, count) sleeps once for each index, and says how often it did."""
    helpers = """
        static void nap(void *naps, int64_t begin, int64_t end, int64_t thread) {
          for (; begin < end; begin++) usleep(10), ++*(_Atomic int64_t *)naps;
        }"""
    body = """
        int64_t naps = 0;
        for (int64_t i = 0; i < *(int64_t *)in[0].data; i++)
          dlcomp_rt_parallel(c, nap, &naps, *(int64_t *)in[1].data);
        dlcomp_rt_output(c, 0, 0, &naps, 8, 0, 0);"""
    inputs = [spec("regions", "int64"), spec("count", "int64")]
    return load(program(body, inputs, [spec("naps", "int64")], helpers=helpers), threads)


def stops(model, *inputs):
    with pytest.raises(dlcomp.RunTimeout):
        model.run({x.name: y for x, y in zip(model.inputs, inputs, strict=True)}, timeout=0)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("regions", "count"), [(TERA, 1), (TERA, 5), (1, TERA)])
def test_between_kernels_and_within_one(threads, regions, count):
    model = napping(threads)
    stops(model, regions, count)
    assert model(3, 100) == 300


def test_a_signal_stops_a_kernel_and_its_handler_may_run_a_model():
    code = """
        import signal, test_interruption as t
        model = t.napping(2)
        def handle(*_):
            raise KeyboardInterrupt(int(model(2, 3)))
        signal.signal(signal.SIGALRM, handle)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            model(1, t.TERA)
        except KeyboardInterrupt as stopped:
            print(stopped, model(4, 5))"""
    assert run_python(code) == "6 20"


def test_a_reduction_that_runs_on_one_thread():
    text = """(int64 n) => (y) <int64 zero = {0}, int64 one = {1}, int64 m = {1021}> {
        i = Range(zero, n, one)  r = Mod(i, m)  y = ReduceSum<keepdims = 0>(r) }"""
    model = dlcomp.compile(parse(text))
    stops(model, 2**46)
    assert model(n := 3_000_001) == (np.arange(n) % 1021).sum()
