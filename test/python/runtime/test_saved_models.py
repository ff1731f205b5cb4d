"""`Model.save` and `dlcomp.load`."""

import dataclasses
import platform

import numpy as np
import pytest

import dlcomp
from dlcomp.dialects.core.functions import CURRENT_VERSION
from dlcomp.runtime.container import MAGIC, VERSION, write_container
from dlcomp.target.instruction_sets import runnable_targets
from networks import transformer
from places import RELEASED
from programs import run_python
from standins import constant

IDS = np.arange(13) % 9


@pytest.fixture(scope="module")
def model():
    return dlcomp.compile(transformer())


def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    model.save(path := tmp_path / "model.dlc")
    assert [*tmp_path.iterdir()] == [path]
    for loaded in (dlcomp.load(path), dlcomp.load(path.read_bytes(), threads=1)):
        assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)
        np.testing.assert_array_equal(loaded(IDS), model(IDS))
        with pytest.raises(dlcomp.DlcompError, match=r"'embed' \(Gather\): index 9"):
            loaded([9])


def test_a_model_can_be_saved_over_its_own_file(model, tmp_path):
    model.save(path := tmp_path / "model.dlc")
    (loaded := dlcomp.load(path)).save(path)
    np.testing.assert_array_equal(loaded(IDS), dlcomp.load(path)(IDS))


def test_loading_needs_no_compiler(model, tmp_path):
    model.save(tmp_path / "model.dlc")
    code = f"""
        import os, sys
        os.environ["PATH"] = ""
        import dlcomp
        print(dlcomp.load("{tmp_path}/model.dlc")([1, 2]).shape)
        print([x for x in ("mlir", "onnx", "dlcomp.compiler") if x in sys.modules])"""
    assert run_python(code) == "(2, 64)\n[]"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:5000], "damaged: it is truncated"),
        (lambda data: data[:5000] + b"??" + data[5002:], "damaged: its checksum is wrong"),
        (lambda data: MAGIC + bytes([VERSION + 1]) + data[9:], "reads none newer"),
        (lambda data: transformer().SerializeToString(), "not a compiled model"),
        (lambda data: b"", "not a compiled model"),
    ],
)
def test_a_bad_file_is_refused(model, tmp_path, spoil, message):
    model.save(path := tmp_path / "model.dlc")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(dlcomp.DlcompError, match=message):
        dlcomp.load(path)


def test_the_best_code_that_this_cpu_can_run_is_picked(tmp_path):
    common = {"x86_64": "sse4_1", "aarch64": "asimd"}[platform.machine()]
    needs = [[], [common, "avx4096"], [common]]
    programs = [dataclasses.replace(constant(n), features=x) for n, x in enumerate(needs)]
    write_container(tmp_path / "all", *programs)
    assert dlcomp.load(tmp_path / "all")() == 2
    write_container(tmp_path / "one", programs[1])
    with pytest.raises(dlcomp.DlcompError, match="a CPU with avx4096, which this one lacks"):
        dlcomp.load(tmp_path / "one")


def test_code_for_another_machine_can_be_saved_but_not_run(tmp_path):
    other = "x86-64" if platform.machine() == "aarch64" else "aarch64"
    model = dlcomp.compile(RELEASED / "model.onnxtxt", target=other)
    model.save(tmp_path / "model.dlc")
    for attempt in (lambda: model([0]), lambda: dlcomp.load(tmp_path / "model.dlc")):
        with pytest.raises(dlcomp.DlcompError, match="but this machine is"):
            attempt()


def check_released(model):
    assert [(x.name, x.shape) for x in model.inputs] == [("ids", ("n",)), ("bias", (2,))]
    ids = np.arange(40_000) % 3
    y, total, where = model(ids)
    np.testing.assert_array_equal(y, np.float32([[0, 17], [2, 25], [8, 33]])[ids])
    assert (total, where.tolist()) == (8, [np.flatnonzero(ids).tolist()])
    assert model([1], bias=[0, 0])[0].tolist() == [[12, 15]]
    with pytest.raises(dlcomp.DlcompError, match=r"'lookup' \(Gather\): index 3 is out of range"):
        model([3])


@pytest.mark.parametrize(("target", "version"), [("host", 1), ("cuda:sm_80", 3)])
def test_a_file_has_the_oldest_format_that_can_hold_it(tmp_path, target, version):
    dlcomp.compile(RELEASED / "model.onnxtxt", target=target).save(tmp_path / "model.dlc")
    assert (tmp_path / "model.dlc").read_bytes()[len(MAGIC)] == version


@pytest.mark.parametrize("version", [1, 2])
def test_each_released_format_still_runs(version):
    """These files are never made again. A new version adds one; `test_state.py` runs the third."""
    assert (RELEASED / f"format{VERSION}.dlc").read_bytes()[len(MAGIC)] == VERSION
    if version == 2 and "x86-64-v3" not in runnable_targets():
        pytest.skip("that file is for the GPU emulator, with AVX2")
    check_released(dlcomp.load(RELEASED / f"format{version}.dlc", threads=2))
    session = dlcomp.InferenceSession(RELEASED / f"format{version}.dlc")
    assert session.get_modelmeta().graph_name == "released"


@pytest.mark.parametrize("version", range(1, CURRENT_VERSION + 1))
def test_each_released_version_of_dlgraph_still_compiles(version):
    check_released(dlcomp.compile(RELEASED / f"dlgraph{version}.mlir"))
