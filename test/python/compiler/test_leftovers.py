"""What stays on disk after a signal or a fault of the compiler."""

import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import dlcomp
from dlcomp.support import folders
from onnx_text import parse, with_initializers
from programs import eventually, script

BROKEN = """
from dlcomp.extend import register_pass
register_pass("broken", before="fuse")(lambda root: 1 / 0)
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("DLCOMP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_temporary_file(number):
    code = f"""
import os, pathlib
from dlcomp.support import atomic, folders
with folders.scratch_folder() as folder, atomic.replacing(pathlib.Path("m")) as draft:
    (folder / "weights").write_text("secret"), draft.write_text("secret")
    os.killpg(0, {number})"""
    done = subprocess.run([sys.executable, "-c", code], start_new_session=True)
    assert done.returncode == -number
    assert eventually(lambda: not any(Path().iterdir()))


def test_an_abandoned_folder_is_deleted_but_not_one_in_use():
    (abandoned := Path(f"{folders._SCRATCH}old")).mkdir()
    (abandoned / "weights").touch()
    with folders.scratch_folder() as used:
        (used / "weights").touch()
        with folders.scratch_folder():
            assert (abandoned.exists(), (used / "weights").exists()) == (False, True)


@pytest.mark.parametrize("asked", [False, True])
def test_a_reproducer_repeats_the_fault_and_has_the_weights_only_if_asked(asked, monkeypatch):
    monkeypatch.setenv("DLCOMP_REPRODUCER_WEIGHTS", str(int(asked)))
    Path("plugin.py").write_text(BROKEN)
    large, default = np.random.default_rng(1).standard_normal((2, 100, 2), np.float32)
    model = parse("""(float[1, 100] x, float[100, 2] d) => (y, d) <float[2] b = {1234.5, 6}> {
        p = MatMul(x, w)
        y = Add(p, b) }""")
    with pytest.raises(dlcomp.CompilerFault, match="pass 'broken' failed") as fault:
        dlcomp.compile(with_initializers(model, w=large, d=default), plugins=["plugin.py"])
    kept = b"".join(x.read_bytes() for x in Path().rglob("*") if x.is_file())
    secrets = [large[0].tobytes(), default[0].tobytes(), b"1.234500e+03"]
    assert [secret in kept for secret in secrets] == [asked] * 3
    command, *words = shlex.split(fault.value.hint.splitlines()[-1])
    again = subprocess.run([script(command), *words], capture_output=True, text=True)
    assert (again.returncode, "ZeroDivisionError" in again.stderr) == (70, True)
