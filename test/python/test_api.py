"""`dlcomp.compile` and `dlcomp.lower`."""

import numpy as np
import onnx
import pytest

import dlcomp
from dlcomp.compiler.options import STAGES

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 20]>
    shift (float[n, 3] x) => (float[n, 3] y) <float[3] b = {1, 2, 3}> { y = Add(x, b) }""")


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
        ({"precision": "bf16"}, "precision must be 'f32'"),
        ({"target": None}, "target must be"),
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
