"""What is written replaces only what it was meant to, and keeps that file's permissions."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dlcomp
from onnx_text import save_with_external_data, scaling
from programs import invoke, script

X = np.ones(100, np.float32)


@pytest.fixture(autouse=True)
def folder_with_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_with_external_data(scaling(np.arange(100)), Path("model.onnx"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "run model.onnx -o ./set/../model.onnx",
        "run model.onnx -o link",
        "run model.onnx -o twin",
        "run model.onnx --input x=x.npy -o x.npy",
        "run model.onnx --input set -o set/input_0.pb",
        "run model.onnx --plugin plugin.py -o plugin.py",
        "run model.onnx --tuning log -o log",
        "compile model.onnx -o weights.bin",
        "import model.onnx -o weights.bin",
        "explain model.onnx --html model.onnx",
        "explain model.onnx --trace weights.bin",
        "explain model.onnx --html page --trace page",
        "tune model.onnx --cost-model analytic --plot link.svg",
        "tune model.onnx --input x.npy -o x.npy",
        "tune model.onnx -o log.svg --plot log.svg",
        "superopt code.mlir -o code.mlir",
    ],
)
def test_no_output_replaces_an_input_or_another_output(line):
    Path("set").mkdir()
    for name in ("x.npy", "set/input_0.pb", "plugin.py", "log", "code.mlir"):
        Path(name).write_text("\n")
    Path("link").symlink_to("model.onnx")
    Path("link.svg").symlink_to("weights.bin")
    Path("twin").hardlink_to("weights.bin")
    before = contents()
    assert "would " in invoke(line, status=1).stderr
    assert contents() == before


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize("cache", [True, False])
def test_a_model_is_not_saved_over_its_source(name, cache):
    with pytest.raises(dlcomp.DlcompError, match="would replace the model"):
        dlcomp.compile("model.onnx", cache=cache).save(name)


@pytest.mark.parametrize(
    ("line", "own"),
    [
        ("compile model.onnx --emit c-library -o libmodel.a", "model.h"),
        ("compile model.onnx --emit c-library -o .", "libmodel.so"),
        ("import model.onnx -o model.mlir", "model.weights.npz"),
    ],
)
def test_a_side_file_replaces_only_an_earlier_one(line, own):
    with Path(own).open("wb") as file:
        np.savez(file, kernel=X)
    before = contents()
    assert "which dlcomp did not write" in invoke(line, status=1).stderr
    assert contents() == before
    Path(own).unlink()
    invoke(line)
    invoke(line)


def test_dlcomp_opt_spares_its_input_and_the_weights_of_that():
    def opt(*words):
        return subprocess.run([script("dlcomp-opt"), "model.mlir", *words]).returncode

    invoke("import model.onnx -o model.mlir")
    before = contents()
    assert [opt("-o", "model.mlir"), opt("-o", "model.weights.npz")] == [1, 1]
    assert opt("--emit=python", "-o", "model.py") == 0
    save_with_external_data(scaling(-np.arange(100)), Path("other.onnx"), "other.bin")
    assert "model.mlir needs" in invoke("import other.onnx -o model.txt", status=1).stderr
    assert before.items() <= contents().items()


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_files_that_are_replaced_keep_their_permissions(mode):
    names = ["m.dlc", "y.npz", "m.mlir", "m.weights.npz"]
    lines = ["compile model.onnx -o m.dlc", "run m.dlc -o y.npz", "import model.onnx -o m.mlir"]
    for line in lines:
        invoke(line)
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    for name in names:
        os.chown(name, *owner)
        Path(name).chmod(mode)
        os.utime(name, (0, 0))
    for line in lines:
        invoke(line)
    for status in map(os.stat, names):
        assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (mode, *owner)
        assert status.st_mtime > 0


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX", "m.onnx.1", "m.onnxtxt", "m.mlir"])
def test_a_file_that_is_named_as_data_is_never_native_code(name):
    (model := dlcomp.compile("model.onnx")).save("m.onnx.dlc")
    dlcomp.load("m.onnx.dlc")
    Path("m.onnx.dlc").rename(name)
    for attempt in (dlcomp.load, dlcomp.InferenceSession, dlcomp.compile, model.save):
        with pytest.raises(dlcomp.DlcompError, match="is named as data"):
            attempt(name)
    for command in ("run", "bench"):
        assert "is named as data" in invoke(f"{command} {name}", status=1).stderr
