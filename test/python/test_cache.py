"""The cache, with a stand-in for the compiler."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp.compiler import cache, driver, fingerprint, jobs
from dlcomp.runtime.container import write_container
from standins import echo, run_python, spec


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """The sources that were compiled and not found in the cache."""
    seen = []

    def build(job, options):
        source, _, path, _ = job.args
        seen.append(source)
        names = jobs.other_files(source)
        sources = {name: fingerprint.file_digest(source.parent / name) for name in names}
        write_container(path, echo(spec("x", "int64")), sources)

    monkeypatch.setattr(driver, "_run", build)
    monkeypatch.setenv("DLCOMP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return seen


def entries():
    return sorted(cache.cache_folder().iterdir())


def test_only_what_changes_the_code_misses(compiles):
    dlcomp.compile(b"a")
    assert dlcomp.compile(b"a", threads=1)(5) == 5
    assert len(compiles) == 1
    dlcomp.compile(b"b")
    dlcomp.compile(b"a", shapes={"x": ()})
    dlcomp.compile(b"a", target="x86-64-v3")
    dlcomp.compile(b"a", cache=False)
    assert (len(compiles), len(entries())) == (5, 4)


def test_a_hit_imports_neither_mlir_nor_onnx(compiles):
    dlcomp.compile(b"a")
    code = "import sys, dlcomp; print(dlcomp.compile(b'a')(5), {'mlir', 'onnx'} & {*sys.modules})"
    assert run_python(code) == "5 set()"


@pytest.mark.parametrize("edited", ["model.onnx", "weights.bin", "plugin.py", "package/pass.py"])
def test_an_edit_misses(compiles, edited, monkeypatch):
    weight = onnx.numpy_helper.from_array(np.ones(1000, np.float32), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weight]))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("package").mkdir()
    monkeypatch.setattr(fingerprint, "PACKAGE", Path("package"))
    Path("plugin.py").touch()
    for count in (1, 2):
        for _ in range(2):
            dlcomp.compile("model.onnx", plugins=["plugin.py"])
        assert len(compiles) == count
        Path(edited).write_text("edited")


def test_the_weights_beside_an_mlir_file_count(compiles):
    Path("model.mlir").touch()
    dlcomp.compile("model.mlir")
    Path(*jobs.other_files(Path("model.mlir"))).touch()
    dlcomp.compile("model.mlir")
    assert len(compiles) == 2


def test_a_damaged_entry_is_rebuilt(compiles):
    dlcomp.compile(b"a")
    os.truncate(*entries(), 5000)
    assert dlcomp.compile(b"a")(5) == dlcomp.compile(b"a")(5) == 5
    assert len(compiles) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(compiles):
    Path("cache").touch()
    assert dlcomp.compile(b"a")(5) == dlcomp.compile(b"a")(5) == 5
    assert len(compiles) == 2


def test_old_entries_and_abandoned_files_are_evicted(compiles, monkeypatch):
    dlcomp.compile(b"used")
    dlcomp.compile(b"unused")
    monkeypatch.setattr(cache, "MAX_BYTES", sum(path.stat().st_size for path in entries()))
    (cache.cache_folder() / ".killed.partial").touch()
    for path in entries():
        os.utime(path, (0, 0))
    dlcomp.compile(b"used")
    dlcomp.compile(b"new")
    assert len(entries()) == 2
    dlcomp.compile(b"used")
    assert compiles == [b"used", b"unused", b"new"]
