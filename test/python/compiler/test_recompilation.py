"""`compile(recompile=...)`: shapes that are seen often get code of their own."""

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp.compiler import driver
from dlcomp.compiler.recompilation import CALLS_BEFORE_RECOMPILING
from onnx_text import parse, with_initializers
from seeded import floats


def scaled(factor=2):
    model = parse("(float[n, 3] x, int64[1] at) => (y) { z = Mul(x, w)  y = Gather(z, at) }")
    return with_initializers(model, w=np.float32(factor))


@pytest.fixture
def shapes_compiled(monkeypatch):
    seen, compile = [], driver.compile_for_targets

    def recording(source, targets, **options):
        seen.append(targets[0].shapes.get("x"))
        return compile(source, targets, **options)

    monkeypatch.setattr(driver, "compile_for_targets", recording)
    return seen


def use(model, rows, times=CALLS_BEFORE_RECOMPILING):
    for _ in range(times):
        assert np.array_equal(model(x := floats(rows, 3), np.array([-1])), 2 * x[-1:])
    if model._background:
        model._background.join()


def test_only_frequent_shapes_are_compiled_and_only_so_many(shapes_compiled):
    model = dlcomp.compile(scaled(), recompile=2)
    use(model, 1, CALLS_BEFORE_RECOMPILING - 1)
    for rows in (4, 4, 5, 6):
        use(model, rows)
    assert shapes_compiled == [None, (4, 3), (5, 3)]


def test_a_variant_runs_in_place_of_the_general_code_and_checks_as_it_does(monkeypatch):
    use(model := dlcomp.compile(scaled(), recompile=1), 4)
    (variant,), calls = model._variants.values(), []
    execute = variant._execute
    monkeypatch.setattr(variant, "_execute", lambda *given: calls.append(1) or execute(*given))
    use(model, 4, 1)
    use(model, 7, 1)
    assert len(calls) == 1
    assert model([[1, 2, 3]] * 4, [0]).tolist() == [[2, 4, 6]]
    with pytest.raises(dlcomp.DlcompError, match="index 4 is out of range"):
        model(floats(4, 3), np.array([4]))


def test_a_file_that_has_changed_is_not_mixed_in(tmp_path, capsys):
    onnx.save(scaled(), path := tmp_path / "model.onnx")
    model = dlcomp.compile(path, recompile=1)
    onnx.save(scaled(5), path)
    use(model, 4)
    use(model, 4)
    assert "its files have changed" in capsys.readouterr().err


def test_a_proto_that_is_changed_afterwards_is_not_mixed_in():
    model = dlcomp.compile(proto := scaled(), recompile=1)
    proto.CopyFrom(scaled(5))
    use(model, 4)
    use(model, 4)
    assert model._variants


def test_the_saved_model_is_the_general_one(tmp_path):
    use(model := dlcomp.compile(scaled(), recompile=1), 4)
    model.save(tmp_path / "model.dlc")
    assert dlcomp.load(tmp_path / "model.dlc").inputs[0].shape[0] == "n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recompile": 65}, "from 0 to 64, not 65"),
        ({"recompile": "yes"}, "from 0 to 64, not 'yes'"),
        ({"recompile": 1, "target": "gpu-emulator"}, "recompile"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        dlcomp.compile(scaled(), **options)
