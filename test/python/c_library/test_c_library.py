"""`dlcomp compile --emit c-library`."""

import os
import re
from pathlib import Path

import onnx
import pytest

from dlcomp.lowering.toolchain.tools import llvm_tool
from networks import endless
from places import EXAMPLES, RELEASED
from programs import dlcomp, require, run, script

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    onnx.save(endless(), folder / "endless.onnx")
    for model in (RELEASED / "model.onnxtxt", "endless.onnx"):
        dlcomp("compile", model, "--emit", "c-library", "-o", ".", cwd=folder)
    return folder


@pytest.mark.parametrize("kind", ["a", "so"])
def test_two_models_serve_one_program_without_leaks(folder, kind):
    libraries = [
        f"libmodel.{kind}",
        f"libendless.{kind}",
        "-lm",
        "-pthread",
        f"-Wl,-rpath,{folder}",
    ]
    flags = [*STRICT, "-std=c99", "-Wno-missing-field-initializers", "-fsanitize=address"]
    run("cc", *flags, HERE / "c_interface.c", *libraries, "-o", kind, cwd=folder)
    assert run(folder / kind) == ""


def test_a_shared_library_exports_only_its_interface_and_needs_only_the_system(folder):
    listing = run(llvm_tool("llvm-nm"), "-D", "--defined-only", "-j", folder / "libmodel.so")
    declared = re.findall(r"\b(model_\w+)\(", (folder / "model.h").read_text())
    assert sorted(listing.split()) == sorted(declared)
    needed = re.findall(
        r"NEEDED +(\w+)", run(llvm_tool("llvm-objdump"), "-p", folder / "libmodel.so")
    )
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread"}


def test_names_stay_text(tmp_path):
    names = ['a"; */ #error \\', "??/\n$(touch x) %s ${name}", "COUNT", "count", "é"]
    ports = [onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [x]) for x in names]
    node = onnx.helper.make_node("Sum", names, ["/*"], name=names[0])
    graph = onnx.helper.make_graph([node], names[1], ports, [onnx.ValueInfoProto(name="/*")])
    onnx.save(onnx.helper.make_model(graph), tmp_path / "1 $(odd);.onnx")
    dlcomp("compile", "1 $(odd);.onnx", "--emit", "c-library", "-o", "out", cwd=tmp_path)
    (tmp_path / "main.c").write_text("""#include <stdio.h>
        #include "out/model_1_odd.h"
        int main(void) {
          for (int i = 0; i < MODEL_1_ODD_INPUT_COUNT; i++) puts(model_1_odd_inputs()[i].name);
        }""")
    for compiler in (["cc", "-std=c11"], [require("c++"), "-xc++"]):
        libraries = ["-xnone", "out/libmodel_1_odd.a", "-lm", "-pthread"]
        run(*compiler, *STRICT, "main.c", *libraries, cwd=tmp_path)
        assert run(tmp_path / "a.out") == "\n".join(names) + "\n"


def test_the_example_builds_with_cmake_and_runs_under_a_leak_checker(tmp_path):
    cmake, example = require("cmake"), EXAMPLES / "c"
    flags = [f"-DDLCOMP={script('dlcomp')}", "-DCMAKE_C_FLAGS=-fsanitize=address"]
    run(cmake, "-S", example, "-B", tmp_path, *flags)
    run(cmake, "--build", tmp_path)
    printed = run(
        tmp_path / "nearest", "0", "1", "2", env=os.environ | {"ASAN_OPTIONS": "detect_leaks=1"}
    )
    assert printed.splitlines() == [f"word {n} is nearest to topic {n % 2}" for n in range(3)]
