"""The host's side: saved models, DLPack, and a driver that is absent or refuses."""

import copy
import ctypes
import gc
import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
import programs
from dlcomp.compiler import tuning_log
from dlcomp.lowering.gpu.emulation.conversion import SOURCES
from dlcomp.runtime import cuda
from dlcomp.runtime.cuda import arrays
from dlcomp.runtime.cuda.model import _CALLED_BY_THE_MODEL
from networks import compiled_late, with_weights
from onnx_text import parse
from places import BENCH, ROOT

MODEL = with_weights(parse("(float[n, 16] x) => (y) { a = MatMul(x, w)  y = Relu(a) }"), w=(16, 16))
X = np.random.default_rng(0).standard_normal((20, 16), np.float32)
W = onnx.numpy_helper.to_array(MODEL.graph.initializer[0])


def layer(x):
    return np.maximum(x @ W, 0)


@pytest.fixture(scope="module")
def model():
    return dlcomp.compile(MODEL, target="gpu-emulator")


class Foreign:
    """Another library's tensor."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_tensors_stay_on_the_device_from_one_call_to_the_next(model):
    y = model(Foreign(model(model.to_device(X))))
    assert isinstance(y, arrays.DeviceArray)
    np.testing.assert_allclose(y.numpy(), layer(layer(X)), atol=1e-5)
    taken = np.from_dlpack(y)
    y.__dlpack__()  # never taken
    lent = weakref.ref(y)
    del y
    gc.collect()
    np.testing.assert_allclose(taken, layer(layer(X)), atol=1e-5)
    del taken
    assert lent() is None


def test_the_memory_of_an_output_is_used_again_only_once_it_is_dropped(model):
    kept = [model(model.to_device(X * n)) for n in range(4)]
    assert len({x.address for x in kept}) == 4
    address = kept.pop().address
    again = model(model.to_device(-X))
    assert again.address == address
    np.testing.assert_allclose(again.numpy(), layer(-X), atol=1e-5)
    del again
    np.testing.assert_allclose(model(model.to_device(X[:1])).numpy(), layer(X[:1]), atol=1e-5)
    for n, y in enumerate(kept):
        np.testing.assert_allclose(y.numpy(), layer(X * n), atol=1e-5)


def test_a_shallow_copy_keeps_the_memory_of_an_output(model):
    kept = copy.copy(model(model.to_device(X)))
    model(model.to_device(-X))
    np.testing.assert_allclose(kept.numpy(), layer(X), atol=1e-5)


def test_a_tensor_need_not_be_aligned(model):
    shifted = model.to_device(np.append(np.float32(7), X))
    shifted.shape, shifted.address = X.shape, shifted.address + 4
    np.testing.assert_allclose(model(Foreign(shifted)).numpy(), layer(X), atol=1e-5)


@pytest.mark.parametrize("lend", [np.from_dlpack, lambda x: x.__dlpack__()])
def test_an_exception_survives_the_end_of_a_loan(model, lend):
    with pytest.raises(ZeroDivisionError):
        [lend(model.to_device(X)), 1 / 0]


def test_a_timeout_stops_a_run_between_launches():
    text = "(float[n, n] x0) => (x99) {"
    text += " ".join(f"x{i + 1} = MatMul(x{i}, x{i})" for i in range(99)) + "}"
    model = dlcomp.compile(parse(text), target="gpu-emulator")
    with pytest.raises(dlcomp.RunTimeout):
        model.run({"x0": np.eye(256, dtype=np.float32)}, timeout=0)
    assert model(np.ones((1, 1), np.float32)) == 1


def counting(model, name):
    """From now on, notes each call that the model's code makes of that function of the driver."""
    opened, calls = model._device.open(), []

    @ctypes.CFUNCTYPE(ctypes.c_int, *cuda.SIGNATURES[name])
    def counted(*arguments):
        calls.append(counted)  # It must live as long as the list.
        return getattr(opened.driver.library, name)(*arguments)

    calls.append(counted)
    place = _CALLED_BY_THE_MODEL.index(name)
    opened.device.functions[place] = ctypes.cast(counted, ctypes.c_void_p).value
    return lambda: len(calls) - 1


def test_runs_that_are_alike_go_as_one_graph_which_follows_their_tensors():
    text = "(float[n, 16] x0) => (x12) {"
    text += " ".join(f"y{i} = MatMul(x{i}, w) x{i + 1} = Tanh(y{i})" for i in range(12)) + "}"
    source = with_weights(parse(text), w=(16, 16))
    cpu, gpu = (dlcomp.compile(source, target=x) for x in ("host", "gpu-emulator"))
    graphs, built = counting(gpu, "cuGraphLaunch"), counting(gpu, "cuGraphCreate")
    kept, counts = [], []
    for n, rows in enumerate((20, 20, 20, 3, 20, 7, 7, 0)):
        kept.append((x := X[:rows] * n, there := gpu.to_device(x), gpu(there)))
        counts.append(graphs())
    assert (counts, built()) == ([0, 1, 2, 2, 2, 2, 3, 3], 1)
    for x, _, y in kept:
        np.testing.assert_allclose(y.numpy(), cpu(x), atol=1e-4)


def test_a_loop_of_more_launches_than_a_graph_holds():
    text = """(int64 n, float[3] x) => (y) <bool go = {1}> {
        y = Loop<body = body (int64 i, bool c, float[3] a) => (bool c2, float[3] b) {
            c2 = Identity(c)  b = Add(a, x) }>(n, go, x) }"""
    gpu = dlcomp.compile(parse(text), target="gpu-emulator")
    for n in (2500, 2500, 2500, 2100, 5, 5):
        np.testing.assert_array_equal(gpu(n, x := np.float32([1, n, 2])), (n + 1) * x)


def test_a_child_forked_during_a_run_does_not_wait_for_it():
    code = """
        import os, threading, dlcomp, networks
        model = dlcomp.compile(networks.endless(), target="gpu-emulator")
        wanted = model(3)
        running = threading.Event()
        threading.Thread(target=model._execute, args=([2**62], running.set), daemon=True).start()
        running.wait()
        if not (child := os.fork()):
            os._exit(7 if model(3) == wanted else 1)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        os._exit(0)"""
    assert programs.run_python(code) == "7"


@pytest.mark.parametrize(
    ("array", "message"),
    [(X.astype(np.float64), "has dtype float64"), (X[:, :3].copy(), "has shape 20x3")],
)
def test_a_tensor_on_the_device_is_checked(model, array, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        model(model.to_device(array))


def test_a_tensor_with_strides_is_refused(model):
    transposed = np.from_dlpack(model.to_device(X[:16])).T

    class Strided:
        __dlpack_device__ = staticmethod(transposed.__dlpack_device__)
        __dlpack__ = staticmethod(lambda stream: transposed.copy(order="F").__dlpack__())

    with pytest.raises(dlcomp.DlcompError, match="must be contiguous"):
        model(Strided())


def test_a_model_that_waits_for_a_call_has_no_device_yet():
    late = dlcomp.compile(compiled_late(), target="gpu-emulator")
    with pytest.raises(dlcomp.DlcompError, match=r"(?s)ahead of a call.*make that input a const"):
        late.to_device(X)


def test_threads_take_turns(model):
    inputs = [X[:n] for n in range(20)]
    for x, y in zip(inputs, ThreadPoolExecutor(4).map(model, inputs)):
        np.testing.assert_allclose(y, layer(x), atol=1e-5)


def test_loops_and_sizes_that_depend_on_data():
    text = """(int64 n, float[k] x) => (y, z) <bool go = {1}> {
        y = Loop<body = body (int64 i, bool c, float[m] a) => (bool c2, float[p] b) {
            c2 = Identity(c)  s = Sin(a)  b = Concat<axis = 0>(s, x) }>(n, go, x)
        z = NonZero(x) }"""
    cpu, gpu = (dlcomp.compile(parse(text), target=x) for x in ("host", "gpu-emulator"))
    for n in (0, 5, 1):
        for got, wanted in zip(gpu(n, x := np.float32([1, 0, 2])), cpu(n, x), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-6)


def test_a_saved_model_needs_no_compiler(model, tmp_path):
    model.save(tmp_path / "model.dlc")
    code = """import sys; sys.modules["mlir"] = sys.modules["onnx"] = None
import dlcomp; print(dlcomp.load("model.dlc")([[1.0] * 16]).sum())"""
    printed = programs.run(sys.executable, "-c", code, cwd=tmp_path, env={"PATH": ""})
    assert float(printed) == pytest.approx(layer(np.ones(16)).sum(), abs=1e-4)


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """Makes the driver a library whose functions do as they are told, or else nothing."""

    def install(**bodies):
        usual = dict.fromkeys(cuda.SIGNATURES, "() { return 0; }")
        usual["cuDeviceGetAttribute"] = (
            "(int *n, int which) { *n = which == 75 ? 8 : 6; return 0; }"
        )
        usual["cuGetErrorString"] = '(int _, char **text) { *text = "no luck"; return 0; }'
        source = "\n".join(f"int {name}{body}" for name, body in (usual | bodies).items())
        (tmp_path / "driver.c").write_text(f"#include <string.h>\n{source}")
        programs.run("cc", "-shared", "-fPIC", "driver.c", "-o", "driver.so", cwd=tmp_path)

    monkeypatch.setattr(cuda, "LIBRARY", str(tmp_path / "driver.so"))
    cuda.system_driver.cache_clear()
    yield install
    cuda.system_driver.cache_clear()


BLACKWELL = {"cuDeviceGetAttribute": "(int *n, int which) { *n = which == 75 ? 10 : 0; return 0; }"}
BAD_PTX = """(void *module, char *ptx, int count, int *options, char **values) {
  strncpy(values[0], strstr(ptx, ".target"), 13); return 218; }"""


@pytest.mark.parametrize(
    ("target", "bodies", "message"),
    [
        ("cuda:sm_80", None, "there is no CUDA driver"),
        ("cuda:sm_80", {"cuInit": "() { return 100; }"}, "there is no CUDA device"),
        (
            "cuda:sm_80",
            {"cuMemAlloc_v2": "() { return 2; }"},
            "out of memory: cannot allocate 1024 bytes",
        ),
        (
            "cuda:sm_80",
            {"cuLaunchKernel": "() { return 700; }"},
            "CUDA error 700 in the run: no luck",
        ),
        ("cuda:sm_80", {"cuModuleLoadDataEx": BAD_PTX}, "(?s)CUDA error 218.*hint: .target sm_80"),
        ("cuda:sm_90", {}, "compiled for sm_90, but the device is sm_86"),
        ("cuda:sm_90a", BLACKWELL, "compiled for sm_90a, but the device is sm_100"),
    ],
)
def test_compiling_needs_no_device_and_running_says_what_is_wrong(driver, target, bodies, message):
    if bodies is not None:
        driver(**bodies)
    model = dlcomp.compile(MODEL, target=target)
    with pytest.raises(dlcomp.DlcompError, match=message):
        model(X)


def test_a_tensor_is_limited_by_the_devices_memory_and_not_the_hosts(driver):
    driver(cuDeviceTotalMem_v2="(unsigned long *n) { *n = 1ul << 40; return 0; }")
    text = """(float[n, 1] a, float[1, n] b) => (y) {
        [outer] c = MatMul(a, b)  d = MatMul(c, c)  y = ReduceMax(d) }"""
    model = dlcomp.compile(parse(text), target="cuda:sm_80")
    column = np.zeros((2**20, 1), np.float32)
    assert model(column[: 2**18], column[: 2**18].T).shape == (1, 1)
    with pytest.raises(dlcomp.DlcompError, match=r"node .*out of memory"):
        model(column, column.T)


def test_memory_is_freed_only_when_no_stream_can_use_it(driver):
    driver(
        cuMemAlloc_v2="(long *p) { *p = 256; return 0; } int busy, frees, early_frees;",
        cuCtxSynchronize="() { extern int busy; return busy = 0; }",
        cuMemFree_v2="() { return frees++, early_frees += busy, 0; }",
    )
    model = dlcomp.compile(MODEL, target="cuda:sm_80")
    lent = model.to_device(X).__dlpack__(stream=7)
    busy, frees, early_frees = (
        ctypes.c_int.in_dll(cuda.system_driver().library, x)
        for x in ("busy", "frees", "early_frees")
    )
    busy.value = 1  # The other library has launched a kernel that reads it.
    del lent
    assert (frees.value, early_frees.value) == (1, 0)


def test_a_kernel_with_much_shared_memory_asks_for_it(driver):
    driver(
        cuDeviceGetAttribute="(int *n, int which) { *n = which == 75 ? 9 : 0; return 0; }",
        cuFuncSetAttribute="(long f, int which, int n) { extern int most; return most = n, 0; }",
        cuLaunchKernel="""(long f, int a, int b, int c, int x, int y, int z, int n) {
            extern int most; return n != most; } int most;""",
    )
    text = "(float[2048, 256] x, float[256, 2048] w) => (y) { y = MatMul(x, w) }"
    model = dlcomp.compile(parse(text), target="cuda")
    model(*(np.zeros(x.shape, x.dtype) for x in model.inputs))
    assert ctypes.c_int.in_dll(cuda.system_driver().library, "most").value > 48 * 1024


def test_cuda_is_the_best_target_of_the_present_device(driver):
    with pytest.raises(dlcomp.DlcompError, match="there is no CUDA driver"):
        dlcomp.compile(MODEL, target="cuda")
    driver()
    assert dlcomp.compile(MODEL, target="cuda")._container.programs[0].device.target == "cuda:sm_80"


def test_the_calls_of_the_driver_are_as_nvidias_header_declares_them(tmp_path):
    package = importlib.util.find_spec("nvidia")
    headers = [
        x
        for y in (package.submodule_search_locations if package else ())
        for x in Path(y).glob("*/include/cuda.h")
    ]
    header = headers[0] if headers else programs.missing("cuda.h")
    numbers = {
        "CUDA_ERROR_OUT_OF_MEMORY": cuda.OUT_OF_MEMORY,
        "CUDA_ERROR_NO_DEVICE": cuda.NO_DEVICE,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": cuda._MAJOR,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": cuda._MINOR,
        "CU_STREAM_NON_BLOCKING": cuda._NON_BLOCKING,
        "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": cuda._MOST_DYNAMIC_SHARED,
        "CU_JIT_ERROR_LOG_BUFFER": cuda._ERROR_LOG,
        "CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES": cuda._ERROR_LOG_BYTES,
    }
    lines = [
        f'#include "{SOURCES["driver"]}"',
        *(f'_Static_assert({x} == {y}, "");' for x, y in numbers.items()),
    ]
    lines += [f'#include "{ROOT}/runtime/device.h"', "#define NODE CUDA_KERNEL_NODE_PARAMS"]
    lines.append('_Static_assert(sizeof(NODE) == sizeof(dlcomp_kernel_node), "");')
    lines += [
        f'_Static_assert(offsetof(NODE, {x}) == offsetof(dlcomp_kernel_node, {y}), "");'
        for x, y in (
            ("gridDimX", "sizes"),
            ("sharedMemBytes", "shared_bytes"),
            ("kernelParams", "parameters"),
        )
    ]
    for name, arguments in cuda.SIGNATURES.items():
        # The header's plain name must stand for the version that is called.
        plain = name.removesuffix("_v2").removesuffix("WithFlags")
        lines.append(f"#define IS_{name} 1\n#define IS(x) JOIN(IS_, x)\n#define JOIN(a, b) a##b")
        lines.append(f'_Static_assert(IS({plain}), "");')
        listed = re.search(rf"CUDAAPI {plain}\((.*?)\);", header.read_text(), re.DOTALL)[1]
        declared = [] if listed == "void" else listed.split(",")
        assert len(declared) == len(arguments), name
        lines += [
            f'_Static_assert(sizeof(struct {{ {x}; }}) == {ctypes.sizeof(y)}, "");'
            for x, y in zip(declared, arguments)
        ]
    (tmp_path / "calls.c").write_text("\n".join(lines))
    flags = ["-fsyntax-only", "-Werror", "-DNVIDIAS_HEADER", f"-I{header.parent}"]
    programs.run("cc", *flags, "calls.c", cwd=tmp_path)


def test_the_kit_for_a_device_runs_on_the_emulator_and_writes_a_tuning_log(tmp_path):
    pytest.importorskip("torch")
    names = ["elementwise", "matmul-float16", "resnet50"]
    programs.run(
        sys.executable, BENCH / "gpu.py", "prepare", tmp_path, *names, "--target=gpu-emulator"
    )
    (tmp_path / "emulator/elementwise.0.xz").write_bytes(b"damaged")
    # Without `site`, the installed dlcomp is out of reach.
    packages = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    command = [sys.executable, "-S", tmp_path / "run.py", "--emulator"]
    assert subprocess.run(command, env=packages, check=False).returncode == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert "LZMAError" in report.pop("elementwise")["messages"]
    assert [x["is_right"] for case in report.values() for x in case["variants"]] == [True] * 4

    first, _ = tuning_log.read(log := tmp_path / "tuning.jsonl")
    prepared = json.loads((tmp_path / "emulator/cases.json").read_text())
    ((name, winner),) = prepared["matmul-float16"]["schedules"][1].items()
    tuning_log.append(log, [replace(first, winners={name: winner}, time=first.time + 1)])
    traced = dlcomp.jit(lambda a, b: a @ b).lower(*[np.ones((40, 40), np.float16)] * 2)
    usual, tuned = (
        str(dlcomp.lower(traced, "memref", target="gpu-emulator", tuning=x)) for x in (None, log)
    )
    assert re.findall(r"dlcomp.schedule = .*", usual) != re.findall(r"dlcomp.schedule = .*", tuned)
