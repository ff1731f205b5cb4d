"""`dlcomp.compile` and `dlcomp.lower`."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp.c_library.library import write_library
from dlcomp.compiler.options import STAGES, Options
from dlcomp.compiler.workers import isolation
from networks import biased, convolution
from programs import eventually, script

MODEL = biased()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": 3}, "must be a path, bytes or an onnx.ModelProto"),
        ({"model": "absent.onnx"}, "No such file"),
        ({"model": "."}, "it is a folder"),
        ({"shapes": (1, 3)}, "shapes must map"),
        ({"shapes": {"x": (-1, 3)}}, "shape of 'x'"),
        ({"shapes": {"x": (1.5, 3)}}, "shape of 'x'"),
        ({"threads": 0}, "threads must be"),
        ({"threads": True}, "threads must be"),
        ({"precision": "f8"}, "precision must be"),
        ({"target": None}, "target must be"),
        ({"winograd": 0}, "winograd must be"),
        ({"cache": "no"}, "cache must be"),
        ({"plugins": "one.py"}, "plugins must be a list"),
        ({"plugins": ["absent.py"]}, "cannot read the plugin"),
    ],
)
def test_a_bad_argument_is_refused(arguments, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        dlcomp.compile(**({"model": MODEL} | arguments))


def test_lower_refuses_an_unknown_stage():
    with pytest.raises(dlcomp.DlcompError, match="to must be 'dlgraph' or"):
        dlcomp.lower(MODEL, to="ptx")


def test_compile_takes_a_path_bytes_or_a_proto(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    for source in (tmp_path / "model.onnx", MODEL.SerializeToString(), MODEL):
        model = dlcomp.compile(source)
        assert model.inputs[0].shape == ("n", 3)
        assert model(np.ones((2, 3), np.float32)).tolist() == [[2, 3, 4]] * 2


def test_compile_fixes_the_given_shapes():
    assert dlcomp.compile(MODEL, shapes={"x": [5, 3]}).inputs[0].shape == (5, 3)


@pytest.mark.parametrize("stage", STAGES)
def test_compile_stops_at_a_stage(stage):
    module = dlcomp.lower(MODEL, to=stage)
    assert module.operation.verify()
    assert f"{stage}." in str(module)


def test_with_or_without_winograd_a_nan_reaches_only_its_neighbours():
    x = np.ones((1, 64, 48, 48), np.float32)
    x[0, 0, 20, 20] = np.nan
    assert np.isnan(dlcomp.compile(convolution())(x)[0, 0]).sum() == 9
    assert np.isnan(dlcomp.compile(convolution(), winograd=False)(x)[0, 0]).sum() == 9


def test_only_a_c_library_needs_a_c_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    monkeypatch.setenv("PATH", "")
    dlcomp.compile(MODEL, cache=False, target=["host", "aarch64"]).save(tmp_path / "model.dlc")
    assert dlcomp.load(tmp_path / "model.dlc")([[0, 0, 0]]).tolist() == [[1, 2, 3]]
    with pytest.raises(dlcomp.DlcompError, match=r"no C compiler was found.*\nhint: install gcc"):
        write_library(MODEL.SerializeToString(), [Options()], tmp_path / "libmodel.so")


def test_an_unwritable_cache_is_said_once(monkeypatch, tmp_path, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DLCOMP_CACHE_DIR", str(tmp_path / "file"))
    for _ in range(2):
        assert dlcomp.compile(MODEL)([[0, 0, 0]]).tolist() == [[1, 2, 3]]
    assert capsys.readouterr().err.count("cannot write to its cache") == 1


def test_an_idle_compiler_ends(monkeypatch):
    monkeypatch.setattr(isolation, "IDLE_SECONDS", 0.05)
    dlcomp.compile(MODEL, cache=False)
    worker = isolation._idle[-1]
    assert eventually(lambda: not worker.is_idle())
    assert dlcomp.compile(MODEL, cache=False)([[0, 0, 0]]).tolist() == [[1, 2, 3]]
    isolation.stop_idle_workers()  # That one is as impatient, and would end amid the next test.


def test_a_pass_that_aborts_gives_an_error_and_the_caller_lives(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "import os\n"
        "from dlcomp.passes.infra.registry import register_pass\n"
        "register_pass('give-up', after='simplify')(lambda root: os.abort())\n"
    )
    with pytest.raises(dlcomp.CompilerFault, match=r"crashed during give-up \(Abort") as fault:
        dlcomp.compile(MODEL, plugins=[plugin])
    tool, *arguments = shlex.split(fault.value.hint.splitlines()[-1])
    repeated = subprocess.run([script(tool), *arguments], capture_output=True, text=True)
    assert repeated.returncode == 70 and "give-up" in repeated.stderr
    assert "dlgraph.add" in Path(arguments[0]).read_text()
    assert dlcomp.compile(MODEL, cache=False)([[0, 0, 0]]).tolist() == [[1, 2, 3]]
