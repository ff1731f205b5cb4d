"""Code for other CPUs, run under qemu-user."""

import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
import programs
from dlcomp.cli.demo import build_cnn
from dlcomp.lowering.toolchain.tools import c_compiler, llvm_tool
from dlcomp.runtime.comparison import TOLERANCE, relative_error
from networks import convolution, transformer
from onnx_text import parse, with_initializers
from programs import require, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the guests are for x86")
RANDOM = np.random.default_rng(0)
UNSUPPORTED_CPU = 6
ARM_LIBRARIES = "/usr/aarch64-linux-gnu"
ARM_EXTENSIONS = {
    "aarch64+asimddp": "neoverse-n1",
}
"""Each with a CPU that has it."""


def integer_product():
    model = parse("(uint8[n, 70] x) => (y) <uint8 zero = {3}> { y = MatMulInteger(x, w, zero) }")
    weights = np.random.default_rng(0).integers(-128, 128, (70, 37), np.int8)
    return with_initializers(model, w=weights)


def block_products():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1]>
        g (float[n, 64] x) => (y) {
        a = com.microsoft.MatMulNBits<K = 64, N = 40, block_size = 32, accuracy_level = 4>(x, w4, s)
        b = com.microsoft.MatMulNBits<K = 64, N = 40, block_size = 32, accuracy_level = 4, bits = 8>
            (x, w8, s)
        y = Add(a, b) }""")
    random = np.random.default_rng(0)
    weights = {f"w{bits}": random.integers(0, 256, (40, 2, 4 * bits), np.uint8) for bits in (4, 8)}
    return with_initializers(model, s=random.random(80, np.float32), **weights)


def narrow_floats():
    return parse("""(float16[n] x) => (y) {
        a = Tanh(x)  b = Cast<to = 16>(a)  c = Mul(b, b)  d = Cast<to = 11>(c)  y = Sin(d) }""")


CASES = {
    "cnn": (build_cnn, RANDOM.standard_normal((1, 3, 32, 32), np.float32)),
    "transformer": (transformer, RANDOM.integers(0, 9, 45)),
    "winograd": (convolution, RANDOM.standard_normal((1, 64, 48, 48), np.float32)),
    "int8": (integer_product, RANDOM.integers(0, 256, (19, 70), np.uint8)),
    "blocks": (block_products, RANDOM.standard_normal((9, 64), np.float32)),
    "float16": (narrow_floats, np.linspace(-2, 2, 23, dtype=np.float16)),
}


def build(folder, model, target, machine):
    onnx.save(model, folder / "model.onnx")
    flags = ["--emit", "c-library", "-o", "libmodel.a", "--target", target]
    programs.dlcomp("compile", "model.onnx", *flags, cwd=folder)
    source = Path(__file__).with_name("through_files.c")
    flags = ["-O1", "-I.", "libmodel.a", "-lm", "-pthread", "-o", "program"]
    run(*c_compiler(machine), source, *flags, cwd=folder)
    return folder / "program"


def emulate(emulator, program, x):
    command = [*emulator, program, *map(str, x.shape)]
    return subprocess.run(command, input=x.tobytes(), capture_output=True, timeout=300)


def assert_agrees(done, model, x):
    assert done.returncode == 0, done.stderr
    expected = dlcomp.compile(model)(x)
    actual = np.frombuffer(done.stdout, expected.dtype).reshape(expected.shape)
    assert relative_error(actual, expected) <= TOLERANCE


def arm_emulator(cpu):
    if not Path(ARM_LIBRARIES, "lib/libc.so.6").exists():
        programs.missing("libc6-arm64-cross")
    return [require("qemu-aarch64"), "-L", ARM_LIBRARIES, "-cpu", cpu]


@pytest.mark.parametrize("case", CASES)
def test_arm_agrees_with_the_host(case, tmp_path):
    emulator, (make, x) = arm_emulator("cortex-a53"), CASES[case]
    assert_agrees(emulate(emulator, build(tmp_path, make(), "aarch64", "aarch64"), x), make(), x)


@pytest.mark.parametrize("target", ARM_EXTENSIONS)
def test_an_arm_extension_runs_only_where_the_cpu_has_it(target, tmp_path):
    with_it, without = map(arm_emulator, (ARM_EXTENSIONS[target], "cortex-a53"))
    for make, x in (CASES["blocks"], CASES["int8"]):
        program = build(tmp_path, make(), target, "aarch64")
        assert_agrees(emulate(with_it, program, x), make(), x)
    assert emulate(without, program, x).returncode == UNSUPPORTED_CPU
    program = build(tmp_path, make(), f"aarch64,{target}", "aarch64")
    assert_agrees(emulate(without, program, x), make(), x)


@pytest.mark.parametrize("case", ["transformer", "float16"])
def test_our_linker_serves_arm(case, tmp_path, monkeypatch):
    """The model of a C library is linked as a saved one is, and the program loads that."""
    emulator, (make, x) = arm_emulator("cortex-a53"), CASES[case]
    build(tmp_path, make(), "aarch64", "aarch64")
    (program,) = dlcomp.compile(make(), target="aarch64")._container.programs
    (tmp_path / "libours.so").write_bytes(program.library)
    run(llvm_tool("llvm-ar"), "x", "libmodel.a", cwd=tmp_path)
    objects = [path for path in tmp_path.glob("*.o") if not path.name.startswith("variant")]
    for path in objects:
        listing = run(llvm_tool("llvm-nm"), "-gj", path).split()
        names = {old: old.rpartition(".")[2] for old in listing if "." in old}
        renames = [f"--redefine-sym={old}={new}" for old, new in names.items()]
        run(
            llvm_tool("llvm-objcopy"),
            *renames,
            "--set-symbol-visibility=*dlcomp_*=default",
            "-w",
            path,
        )
    source, flags = (
        Path(__file__).with_name("through_files.c"),
        ["-I.", "-rdynamic", "-lm", "-pthread"],
    )
    run(
        *c_compiler("aarch64"), source, *objects, "./libours.so", *flags, "-o", "ours", cwd=tmp_path
    )
    monkeypatch.chdir(tmp_path)
    assert_agrees(emulate([*emulator, "-E", "LD_LIBRARY_PATH=."], "ours", x), make(), x)


def test_a_library_of_several_levels_runs_on_each_and_refuses_an_older_cpu(tmp_path):
    emulator, (make, x) = require("qemu-x86_64"), CASES["transformer"]
    program = build(tmp_path, make(), "x86-64-v2,x86-64-v4,x86-64-v3", "x86_64")
    for prefix in ([], [emulator, "-cpu", "Nehalem"], [emulator, "-cpu", "Haswell"]):
        assert_agrees(emulate(prefix, program, x), make(), x)
    assert emulate([emulator, "-cpu", "core2duo"], program, x).returncode == UNSUPPORTED_CPU


def test_a_saved_model_runs_on_an_older_cpu_only_if_it_has_code_for_it(tmp_path):
    emulator, model = require("qemu-x86_64"), integer_product()
    dlcomp.compile(model, target=["x86-64-v3", "x86-64-v2"]).save(tmp_path / "both.dlc")
    dlcomp.compile(model, target="x86-64-v3").save(tmp_path / "new.dlc")
    code = """if True:
        import dlcomp
        print(dlcomp.load("both.dlc")([[4] * 70]).sum())
        try:
            dlcomp.load("new.dlc")
        except dlcomp.DlcompError as error:
            print(error)"""
    printed = run(emulator, "-cpu", "SandyBridge", sys.executable, "-c", code, cwd=tmp_path)
    total, refusal, _ = printed.splitlines()
    assert int(total) == onnx.numpy_helper.to_array(model.graph.initializer[-1]).sum()
    assert "avx2" in refusal
