"""A model owns its weights, whatever happens to the files that it came from."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import dlcomp
from onnx_text import parse, save_with_external_data, scaling, with_initializers


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def of_any_rank(weight):
    """It is compiled when it is called, and until then its weights are not read."""
    return with_initializers(parse("(float[] x) => (y) { y = Mul(x, w) }"), w=np.float32([weight]))


@pytest.mark.parametrize("cache", [True, False])
def test_a_model_that_is_compiled_late_outlives_its_files(cache):
    path = save_with_external_data(of_any_rank(2), Path("model.onnx"))
    model = dlcomp.compile(path, cache=cache)
    Path("weights.bin").write_bytes(np.float32(3).tobytes())
    assert dlcomp.compile(path, cache=cache)([1]) == 3
    assert model([1]) == 2
    path.unlink()
    Path("weights.bin").unlink()
    assert pickle.loads(pickle.dumps(model))([[1]]) == 2


def test_a_late_compile_refuses_another_plugin():
    Path("plugin.py").write_text("# one")
    model = dlcomp.compile(of_any_rank(2), plugins=["plugin.py"])
    Path("plugin.py").write_text("# two")
    with pytest.raises(dlcomp.DlcompError, match=r"plugin\.py has changed"):
        model([1])


def test_an_imported_model_outlives_its_external_data():
    imported = dlcomp.import_onnx(save_with_external_data(scaling([2]), Path("model.onnx")))
    Path("weights.bin").write_bytes(np.float32(3).tobytes())
    assert dlcomp.jit(lambda x: imported(x))(np.float32([1])) == 2


def test_a_loaded_model_is_not_changed_by_writing_into_its_file():
    x = np.ones(1 << 19, np.float32)
    onnx.save(scaling(np.arange(x.size)), "model.onnx")
    dlcomp.compile("model.onnx").save(path := Path("model.dlc"))
    model = dlcomp.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(model(x), np.arange(x.size))
