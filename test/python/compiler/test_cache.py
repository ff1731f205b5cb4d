"""The compile cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp.compiler import driver
from dlcomp.compiler.cache import fingerprint, store
from dlcomp.compiler.workers import isolation
from dlcomp.dialects.io.files import write_module
from dlcomp.lowering.toolchain.units import FEWEST_KERNELS
from onnx_text import parse, save_with_external_data, scaling, with_initializers
from programs import eventually, run_python
from seeded import floats


@pytest.fixture(autouse=True)
def compiles(tmp_path, monkeypatch):
    """Has an item for each compile that the cache did not save."""
    seen, run = [], driver.run_job
    monkeypatch.setattr(driver, "run_job", lambda *job: seen.append(job) or run(*job))
    monkeypatch.setenv("DLCOMP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return seen


def constant(value):
    return parse(f"(float[n] x) => (y) <int64 y = {{{value}}}> {{}}").SerializeToString()


def value_of(value, **options):
    return dlcomp.compile(constant(value), **options)([0])


def files():
    return sorted(store.cache_folder().iterdir())


def test_only_what_changes_the_code_misses(compiles):
    assert value_of(1) == value_of(1, threads=1) == 1
    assert len(compiles) == 1
    assert value_of(2) == 2
    assert value_of(1, shapes={"x": [1]}) == value_of(1, cache=False) == 1
    assert (len(compiles), len(files())) == (4, 3)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names a target of x86")
def test_another_target_or_host_misses(compiles, monkeypatch):
    value_of(1)
    value_of(1, target="x86-64-v3")
    monkeypatch.setattr("dlcomp.runtime.host.identity", lambda: ["another CPU"])
    value_of(1)
    assert len(compiles) == 3


def test_a_hit_in_a_new_process_imports_neither_mlir_nor_onnx():
    onnx.save(scaling([2, 3]), "model.onnx")
    dlcomp.compile("model.onnx")
    code = """
        import sys, dlcomp
        loaded = {"mlir", "onnx", "dlcomp.compiler.workers.isolation"}
        print(dlcomp.compile("model.onnx")([1, 1]), loaded & {*sys.modules})"""
    assert run_python(code) == "[2. 3.] set()"


def test_a_file_counts_by_its_contents(compiles):
    onnx.save(scaling([2]), "model.onnx")
    assert dlcomp.compile("model.onnx")([1]) == 2
    assert dlcomp.compile(shutil.copy("model.onnx", "copy.onnx"))([1]) == 2
    assert len(compiles) == 1
    before = Path("model.onnx").stat()
    onnx.save(scaling([3]), "model.onnx")
    os.utime("model.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dlcomp.compile("model.onnx")([1]) == 3


def test_each_version_of_the_external_data_has_an_entry(compiles):
    for weight in (2, 3, 2, 3):
        path = save_with_external_data(scaling([weight]), Path("model.onnx"))
        assert dlcomp.compile(path)([1]) == weight
    assert len(compiles) == 2
    Path("weights.bin").unlink()
    with pytest.raises(dlcomp.DlcompError, match="is missing"):
        dlcomp.compile(path)


def test_the_weights_beside_an_mlir_file_count():
    write_module(dlcomp.lower(scaling(np.arange(100))), Path("model.mlir"))
    assert dlcomp.compile("model.mlir")(np.ones(100, np.float32))[-1] == 99
    Path("model.weights.npz").unlink()
    with pytest.raises(dlcomp.DlcompError, match="is missing"):
        dlcomp.compile("model.mlir")


def test_an_edited_plugin_misses(compiles):
    for text in ("# one", "# one", "# two"):
        Path("plugin.py").write_text(text)
        value_of(1, plugins=["plugin.py"])
    assert len(compiles) == 2


SCALE = """
from dlcomp.extend import Tensor, importer
{}
@importer("Scale", domain="local", since=1)
def scale(x: Tensor) -> Tensor:
    {}
"""


def scaled():
    model = parse("(float[1] x) => (y) { y = local.Scale(x) }")
    return dlcomp.compile(model, plugins=["plugin.py"])([1])


@pytest.mark.parametrize(
    ("above", "within"),
    [
        ("import middle", "return x * middle.FACTOR"),
        ("", "import settings; return x * settings.FACTOR"),
        ("import runpy", "return x * runpy.run_path('settings.py')['FACTOR']"),
    ],
    ids=["through another", "late", "by path"],
)
def test_what_a_plugin_imports_counts(compiles, monkeypatch, tmp_path, above, within):
    monkeypatch.syspath_prepend(tmp_path)
    Path("plugin.py").write_text(SCALE.format(above, within))
    Path("middle.py").write_text("from settings import FACTOR")
    for factor in (2, 2, 3):
        Path("settings.py").write_text(f"FACTOR = {factor}")
        assert scaled() == factor
    assert len(compiles) == 2


def test_it_counts_which_file_a_plugins_import_finds(monkeypatch, tmp_path):
    above = "try: from settings import FACTOR\nexcept ImportError: FACTOR = 1"
    Path("plugin.py").write_text(SCALE.format(above, "return x * FACTOR"))
    assert scaled() == 1
    for factor in (2, 3):
        (folder := tmp_path / str(factor)).mkdir()
        (folder / "settings.py").write_text(f"FACTOR = {factor}")
        monkeypatch.syspath_prepend(folder)
        assert scaled() == factor


def test_an_entry_is_private_in_a_folder_that_is_not():
    store.cache_folder().mkdir(0o755, parents=True)
    value_of(1)
    assert [path.stat().st_mode & 0o777 for path in files()] == [0o600]


def test_an_edited_compiler_misses(compiles, monkeypatch):
    digest = fingerprint.compiler_digest()
    monkeypatch.setattr(isolation, "compiler_digest", lambda: digest)  # keeps the worker warm
    monkeypatch.setattr(fingerprint, "PACKAGE", Path("package"))
    Path("package/passes").mkdir(parents=True)
    for text in ("# one", "# one", "# two"):
        Path("package/passes/fold.py").write_text(text)
        value_of(1)
    assert len(compiles) == 2


def test_the_versions_of_dependencies_are_found():
    assert f"onnx-{onnx.__version__}" in fingerprint._installed_dependencies().decode()


def test_a_model_that_is_edited_during_its_compile_is_not_kept(monkeypatch):
    def edit_first(*job, run=driver.run_job):
        onnx.save(scaling([3]), "model.onnx")
        return run(*job)

    onnx.save(scaling([2]), "model.onnx")
    monkeypatch.setattr(driver, "run_job", edit_first)
    dlcomp.compile("model.onnx")
    assert not store.cache_folder().exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"\xff"],
    ids=["emptied", "truncated", "changed"],
)
def test_a_damaged_entry_is_rebuilt(compiles, damage):
    model = save_with_external_data(scaling([2]), Path("model.onnx"))
    dlcomp.compile(model)
    for path in files():
        path.write_bytes(damage(path.read_bytes()))
        assert dlcomp.compile(model)([1]) == dlcomp.compile(model)([1]) == 2
    assert len(compiles) == 3


def test_a_model_that_waits_for_a_call_comes_wholly_from_the_cache(compiles):
    model = parse("(float[] x) => (y) { y = Neg(x) }")
    assert dlcomp.compile(model)([1]) == dlcomp.compile(model)([1]) == -1
    assert len(compiles) == 2
    for path in files():
        path.write_bytes(path.read_bytes()[:-1])
    assert dlcomp.compile(model)([1]) == -1
    assert len(compiles) == 4


def test_a_folder_that_cannot_be_made_only_costs_time(compiles):
    Path("cache").touch()
    assert value_of(1) == value_of(1) == 1
    assert len(compiles) == 2


def test_a_read_only_folder_still_hits(compiles, monkeypatch):
    def refuse(*arguments, **options):  # Permissions would not stop root.
        raise PermissionError

    value_of(1)
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(shutil, "move", refuse)
    assert [value_of(1), value_of(2)] == [1, 2]
    assert (len(compiles), len(files())) == (2, 1)


def test_old_entries_and_abandoned_files_are_evicted(compiles, monkeypatch):
    value_of(1)
    unused = dlcomp.compile(constant(2))
    monkeypatch.setattr(store, "MAX_BYTES", sum(path.stat().st_size for path in files()))
    (store.cache_folder() / ".killed.partial").touch()
    for path in files():
        os.utime(path, (0, 0))
    assert [value_of(1), value_of(3), value_of(1), unused([0])] == [1, 3, 1, 2]
    assert (len(compiles), len(files())) == (3, 2)


def test_processes_can_fill_and_evict_at_once():
    for value in range(3):
        Path(f"{value}.onnx").write_bytes(constant(value))
    code = (
        "import dlcomp.compiler.cache.store; dlcomp.compiler.cache.store.MAX_FILES = 2;"
        "assert all(dlcomp.compile(f'{n % 3}.onnx')([0]) == n % 3 for n in range(5))"
    )
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert 1 <= len(files()) <= 2


def test_a_process_that_is_killed_while_it_stores_leaves_no_entry(compiles, tmp_path):
    Path("model.onnx").write_bytes(constant(1))
    code = (
        "import dlcomp, os, shutil;"
        "shutil.move = lambda a, b: (b.write_bytes(a.read_bytes()[:99]), os.kill(os.getpid(), 9));"
        "dlcomp.compile('model.onnx')"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == -9
    assert eventually(lambda: not files())
    assert dlcomp.compile("model.onnx")([0]) == dlcomp.compile("model.onnx")([0]) == 1
    assert len(compiles) == 1


def layers(seed, count):
    steps = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(count))
    weights = {f"w{n}": floats(70 + n, 71 + n, seed=seed) / 8 for n in range(count)}
    model = with_initializers(parse(f"(float[n, 70] x0) => (x{count}) {{ {steps} }}"), **weights)
    return model, np.linalg.multi_dot([np.eye(70), *weights.values()])


def test_models_with_other_weights_share_their_kernels():
    def kernels_after(seed, count=FEWEST_KERNELS, **options):
        model, product = layers(seed, count)
        found = dlcomp.compile(model, **options)(np.eye(70, dtype=np.float32))
        np.testing.assert_allclose(found, product, 0, 1e-5 * np.abs(product).max())
        return {path: path.stat().st_ino for path in store.cache_folder("kernels").glob("*")}

    assert not kernels_after(1, cache=False)
    first = kernels_after(1)
    assert first and kernels_after(2) == first
    for path in first:
        path.write_bytes(path.read_bytes()[:-9])
    mended = kernels_after(3)
    assert mended.keys() == first.keys()
    assert len(kernels_after(4, FEWEST_KERNELS + 1).items() - mended.items()) == 1
