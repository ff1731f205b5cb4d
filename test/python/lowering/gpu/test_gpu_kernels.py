"""Kernels for a GPU: right on the emulator, and fit for ptxas."""

import re
import subprocess
from random import Random

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import dlcomp
from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.sequential import Argsort, Cumulative
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.symbolic.size_ir import SizeWriter
from dlcomp.lowering.emit import branch, compare, op
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.heuristics import plan_schedule
from dlcomp.lowering.gpu.nvvm import toolkit_file
from dlcomp.lowering.schedule.kernel import read_parts
from dlcomp.lowering.schedule.steps import to_attribute
from dlcomp.support.choices import Chooser, departures
from dlcomp.target.cpu import find_target
from dlcomp.target.gpus import GPUS
from native import Dice, assert_agree, check, floats, load, lower, run, trace
from networks import transformer
from onnx_text import parse
from programs import missing

EMULATOR = "gpu-emulator"
FILTERS, GROUPED, DEPTHWISE = floats(24, 10, 3, 3), floats(40, 12, 2, 1), floats(40, 1, 3, 3)


def convolutions(x):
    x = build.conv(x, build.constant(FILTERS), [2, 1], [1, 1], 1)
    x = build.conv(build.tanh(x * 0.1), build.constant(GROUPED), [1, 1], [1, 1], 2)
    return build.conv(x, build.constant(DEPTHWISE), [1, 1], [1, 1], 40)


def attention(q, k, v):
    return build.matmul(Softmax(build.contract("hmd,hnd->hmn", q, k) * 0.2, 2).build(), v)


def rows(x):
    sums = [build.reduce(x, kind, [axis]) for kind in ("sum", "max") for axis in (0, 1)]
    return *sums, Softmax(x, 1).build(), Cumulative(x, "sum", 1).build()


def integers(*shape, dtype):
    return (floats(*shape) * 50).astype(dtype)


def product(x, y):
    return build.matmul(x, y) + 1


def narrow(dtype):
    return product, [floats(70, 50, dtype=dtype), floats(50, 90, dtype=dtype)]


CASES = {
    "product": (product, [floats(3, 70, 50), floats(3, 50, 90)]),
    "float64": (product, [floats(33, 17, dtype=np.float64), floats(17, 20, dtype=np.float64)]),
    "int32": (product, [integers(20, 31, dtype=np.int32), integers(31, 9, dtype=np.int32)]),
    "float16": narrow(np.float16),
    "bfloat16": narrow(ml_dtypes.bfloat16),
    "convolutions": (convolutions, [floats(2, 10, 13, 11)]),
    "attention": (attention, [floats(2, 37, 16), floats(2, 45, 16), floats(2, 45, 24)]),
    "rows": (rows, [floats(3, 2500)]),
    "rows of int64": (lambda x: build.reduce(x, "sum", [1]), [integers(5, 70, dtype=np.int64)]),
    "long rows": (lambda x: rows(x)[:-1], [floats(2, 70_004)]),
    "long columns": (lambda x: rows(x)[:-1], [floats(3001, 48)]),
    "transposed": (lambda x: build.transpose(x, [0, 2, 1]) + 1, [floats(2, 70, 52)]),
    "a factor of the size of its sum": (
        lambda x, y: build.reduce(x * build.tanh(y), "sum", [1]),
        [floats(2, 40), floats(2, 1)],
    ),
    "sorted and scattered": (
        lambda x, at: build.scatter(x, at, build.gather(x, Argsort(at, (300,), 0).build()), "sum"),
        [floats(300, 2), integers(300, dtype=np.int64)],
    ),
    "libdevice": (lambda x: build.log(x * x + 1), [floats(5, 3)]),
}


@pytest.mark.parametrize("name", CASES)
def test_on_the_emulator(name):
    check(*CASES[name], target=EMULATOR, tolerance=1e-5)


def test_dynamic_sizes():
    sizes = [(3, 70, 50, 90), (1, 1, 1, 1), (2, 9, 0, 5), (0, 4, 4, 4), (1, 130, 9, 3)]
    runs = [[floats(b, m, k), floats(b, k, n)] for b, m, k, n in sizes]
    check(product, *runs, dynamic=[[*"bmk"], [*"bkn"]], target=EMULATOR, tolerance=1e-5)
    runs = [[floats(2, m, 16), floats(2, n, 16), floats(2, n, 8)] for m, n in ((37, 45), (1, 3))]
    axes = [[None, "m", None], [None, "n", None], [None, "n", None]]
    check(attention, *runs, dynamic=axes, target=EMULATOR, tolerance=1e-5)


def test_a_transformer_layer_agrees_with_the_cpu_and_checks_its_indices():
    cpu, gpu = (dlcomp.compile(transformer(), target=x) for x in ("host", EMULATOR))
    assert_agree([gpu(ids := np.arange(40) % 9)], [cpu(ids)], 1e-5)
    with pytest.raises(dlcomp.DlcompError, match=r"'embed'.*9"):
        gpu(np.array([1, 9]))
    assert_agree([gpu(ids[:3])], [cpu(ids[:3])], 1e-5)


@pytest.mark.parametrize("name", ["product", "float16", "convolutions", "rows", "long columns"])
def test_anywhere_in_the_tuning_space(name):
    function, inputs = CASES[name]
    module, choose = trace(function, inputs), Chooser(Dice(Random(name), [1, 8, 13, 32, 50, 256]))
    expected = interpret(module, inputs)
    Pipeline.of(Options(target=EMULATOR), end="memref")[:-1].run(module)
    with module.context, ir.Location.unknown():
        for kernel in functions.kernels(module.operation):
            if parts := read_parts(kernel):
                steps = plan_schedule(parts, find_target(EMULATOR), choose)
                kernel.attributes[SCHEDULE] = to_attribute(steps)
        module.context.analysis.clear()
    assert departures(choose.decisions)
    assert_agree(run(load(module, "memref", EMULATOR), inputs), expected, 1e-5)


def tampered(name, change):
    """Runs a case after `change` has had the module, with its barriers in place."""
    function, inputs = CASES[name]
    head, tail = Pipeline.of(Options(target=EMULATOR)).split("outline-launches")
    module = head.run(trace(function, inputs))
    with module.context, ir.Location.unknown():
        change(module.operation)
    tail.run(module)
    run(load(module, "llvm", EMULATOR), inputs)


@pytest.mark.parametrize(("name", "number"), [("product", 0), ("attention", 1), ("rows", 0)])
def test_a_barrier_that_is_removed_is_reported(name, number):
    with pytest.raises(
        dlcomp.DlcompError, match=r"race: thread \d+ (reads|writes) element \d+ of shared"
    ):
        tampered(name, lambda root: walk.nested(root, "gpu.barrier")[number].erase())


@pytest.mark.parametrize(
    ("name", "report"), [("gpu.barrier", "divergent barrier"), ("gpu.shuffle", "divergent warp")]
)
def test_threads_that_part_ways_are_reported(name, report):
    def on_some_threads(root):
        first = walk.nested(root, name)[0]
        with ir.InsertionPoint(first):
            is_early = compare("ult", grid.position("thread_id"), 5)
            old, others = list(first.results)[:1], list(first.operands)[:1]
            new = branch(
                SizeWriter(),
                is_early,
                [x.type for x in old],
                lambda: list(first.clone().results)[:1],
                lambda: others,
            )
        for before, after in zip(old, new):
            before.replace_all_uses_with(after)
            first.erase()

    with pytest.raises(dlcomp.DlcompError, match=report):
        tampered("rows", on_some_threads)


@pytest.mark.parametrize(
    ("factor", "report"),
    [
        (2, r"out of range: thread \d+ writes element 16 .* which has 15"),
        (0, "race: thread 1 writes element 0 .* thread 0 has written"),
    ],
)
def test_a_wrong_address_is_reported(factor, report):
    def scale_address(root):
        (store,) = walk.nested(root, "memref.store")
        with ir.InsertionPoint(store):
            store.operands[2] = op("arith.muli", store.operands[2], factor)

    with pytest.raises(dlcomp.DlcompError, match=report):
        tampered("libdevice", scale_address)


@pytest.mark.parametrize("chip", GPUS)
def test_ptxas_assembles_every_kind_of_kernel_without_spills(chip, tmp_path):
    ptxas, target = toolkit_file("bin/ptxas") or missing("ptxas"), f"cuda:{chip}"
    large = [np.empty((2048, 2048), x) for x in (np.float32, np.float16, ml_dtypes.bfloat16)]
    cases = [*CASES.values(), *((product, [x, x]) for x in large)]

    def all_of(*given):
        each = iter(given)
        results = (function(*(next(each) for _ in inputs)) for function, inputs in cases)
        return [y for x in results for y in (x if isinstance(x, tuple) else [x])]

    module = trace(all_of, [x for _, inputs in cases for x in inputs])
    device = (
        generate_code(lower(module, "llvm", target=target), Options(target=target)).link().device
    )
    (tmp_path / "all.ptx").write_bytes(device.code)
    command = [ptxas, "-v", f"-arch={chip}", "all.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(\d+) bytes spill stores", done.stderr) == ["0"] * len(device.kernels)
    assert "warpgroup.wait is injected" not in done.stderr
    assert "serialized" not in done.stderr
    kinds = {b"f16", b"bf16"} if GPUS[chip].has_mma else set()
    kinds |= {b"tf32"} if GPUS[chip].has_wgmma else set()
    assert set(re.findall(rb"mma\S*?\.f32\.(\w+)", device.code)) == kinds


def test_no_store_narrows_a_register():
    """If it were a float's, ptxas would store its value as an integer, in place of its low bits."""
    text = """(float[7] x) => (y, z) <float s = {0.5}, int8 a = {0}, int16 b = {0}> {
        y = QuantizeLinear(x, s, a)  z = QuantizeLinear(x, s, b) }"""
    model = dlcomp.compile(parse(text, 21), target="cuda:sm_80")
    ptx = bytes(model._container.programs[0].device.code).decode()
    stored = re.findall(r"cvt\.u(\d+)\.u32 (\w+), %r\d+; st\.global\.b\1\s+\[.*\], \2;", ptx)
    assert sorted(bits for bits, _ in stored) == ["16", "8"]
    assert not re.search(r"st\.global\.b(8|16)\s+\[.*\], %r", ptx)


def test_a_piece_is_computed_in_its_place_only_if_that_is_aligned():
    text = """(float[3] a, float[8, 8] x) => (y) <int64[1] flat = {64}> {
        n = Neg(a)  p = MatMul(x, x)  f = Reshape(p, flat)  y = Concat<axis = 0>(n, f) }"""
    cpu, gpu = (dlcomp.compile(parse(text), target=x) for x in ("host", EMULATOR))
    inputs = floats(3), floats(8, 8)
    assert_agree([gpu(*inputs)], [cpu(*inputs)])
