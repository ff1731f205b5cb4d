"""Programs with state and with several entries: compiled, saved, and as C libraries."""

import pickle
import re

import numpy as np
import onnx
import pytest

import dlcomp
import native
import programs
from dlcomp import DlcompError
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.core import functions
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from looping import repeat
from native import floats
from onnx_text import parse
from places import RELEASED

IN_PLACE = {
    "elementwise": lambda a, b, x: (a - x * 0.1, b, x + 1),
    "scatter": lambda a, b, x: (
        y := build.scatter(a, build.constant([1]), build.narrow(x, 0, 0, 1)),
        b,
        y * 2,
    ),
    "read first": lambda a, b, x: (build.matmul(a, x), b, build.matmul(x, x))[::-1],
}
COPIED = {
    "swap": lambda a, b, x: (b, a, x + 1),
    "old value returned": lambda a, b, x: (a + x, b, a),
    "old value read later": lambda a, b, x: (y := a + x, b, build.matmul(y, a)),
    "transpose": lambda a, b, x: (build.transpose(a, [1, 0]), build.matmul(b, a), b),
    "one value for all": lambda a, b, x: (y := a * b, y, y),
    "an input": lambda a, b, x: (x, a + b, b),
    "loop": lambda a, b, x: (repeat(3, lambda _, y: [build.matmul(y, b)], a)[0], a, x),
}


@pytest.mark.parametrize("name", IN_PLACE | COPIED)
def test_a_run_leaves_the_next_values_in_the_callers_arrays(name):
    inputs = [floats(4, 4) for _ in range(3)]
    module = native.trace((IN_PLACE | COPIED)[name], inputs)
    expected = [x.copy() for x in interpret(module, inputs)]
    with module.context:
        functions.mark_state(functions.entry(module.operation), {0: 0, 1: 1})
    assert ("memref.copy" in str(native.lower(module, "memref"))) or name not in (
        "swap",
        "transpose",
    )
    if name in IN_PLACE:
        assert str(module).count("memref.copy") <= (name == "scatter")  # That one takes a row of x.
    before = inputs[2].copy()
    model = native.load(module, "memref")
    outputs = model.run({spec.name: x for spec, x in zip(model.inputs, inputs)}).values()
    native.assert_agree([*inputs[:2], *outputs, inputs[2]], [*expected, before])


def running_sum(**options):
    text = "(float[n] total, float[m] x) => (next, y) { next = Add(total, x)  y = Neg(next) }"
    return dlcomp.compile(parse(text), state={"total": "next"}, **options)


def test_an_input_of_a_file_becomes_state_and_stays_so_when_saved(tmp_path):
    running_sum().save(tmp_path / "model.dlc")
    model, total = dlcomp.load(tmp_path / "model.dlc"), np.zeros(3, np.float32)
    assert [x.is_state for x in model.inputs] == [True, False]
    assert model(total, [1, 2, 3]).tolist() == [-1, -2, -3]
    assert model.run({"total": total, "x": [1]})["y"].tolist() == [-2, -3, -4]
    assert total.tolist() == [2, 3, 4]


def test_state_that_a_run_could_not_update_is_refused():
    model, x = running_sum(), np.ones(4, np.float32)
    for total in (
        [0.0] * 4,
        np.zeros(8, np.float32)[::2],
        np.frombuffer(bytes(16), np.float32),
        x.astype(">f4"),
    ):
        with pytest.raises(
            DlcompError, match="'total' is updated in place, so it must be a writable"
        ):
            model(total, x)
    with pytest.raises(DlcompError, match="shares memory with the input 'x'"):
        model(x[:3], x[1:])
    with pytest.raises(DlcompError, match="axis 0 of the state 'total' and of its next value"):
        model(np.zeros(1, np.float32), x)
    with pytest.raises(DlcompError, match="for a CPU"):
        running_sum(target="gpu-emulator")
    with pytest.raises(DlcompError, match="no output is the tensor 'z': 'y'"):
        dlcomp.compile(parse("(float[2] x) => (y) { y = Neg(x) }"), state={"x": "z"})


def test_a_past_and_its_present_are_one_buffer_that_is_never_copied():
    text = """<ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1]>
        g (float[b, n, 32] q, float[b, n, 16] k, float[b, n, 16] v, float[b, 2, room, 8] past_k,
           float[b, 2, room, 8] past_v, int32[b] last, int32 total) => (y, present_k, present_v) {
        y, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2>(q, k, v, past_k, past_v, last, total) }"""
    source, state = onnx.parser.parse_model(text), {"past_k": "present_k", "past_v": "present_v"}
    plain, in_place = dlcomp.compile(source), dlcomp.compile(source, state=state)
    copied, kept = ([np.zeros((2, 2, 9, 8), np.float32) for _ in state] for _ in range(2))
    for count, last in ((5, [4, 2]), (1, [5, 3]), (1, [6, 4])):
        new, lengths = [floats(2, count, n) for n in (32, 16, 16)], [last, last[0] + 1]
        y, *copied = plain(*new, *copied, *lengths)
        native.assert_agree([in_place(*new, *kept, *lengths), *kept], [y, *copied])
    with pytest.raises(DlcompError, match="10 tokens do not fit in a cache of 9"):
        in_place(*new, *kept, [9, 5], 10)
    module = Pipeline.of(Options(state=state), end="memref").lower(source.SerializeToString())
    assert not re.search(r"memref\.copy.*x2x\?x8xf32", str(module))


def test_entries_share_a_file_and_its_weights():
    model = pickle.loads(pickle.dumps(dlcomp.compile(RELEASED / "entries1.mlir")))
    for ours in (model, dlcomp.load(RELEASED / "format3.dlc")):
        total, add = np.ones(3, np.float32), pickle.loads(pickle.dumps(ours.entry("accumulate")))
        assert ours.entries == ["accumulate"] and ours([1, 1, 2]).tolist() == [1, 2, 6]
        assert add(total) == () and total.tolist() == [2, 3, 4]
    with pytest.raises(DlcompError, match="no entry 'other'; it has 'accumulate'"):
        model.entry("other")


def test_a_c_library_has_each_entry_and_its_state(tmp_path):
    flags = ["--emit", "c-library", "-o", "libm2.so"]
    programs.dlcomp("compile", RELEASED / "entries1.mlir", *flags, cwd=tmp_path)
    assert ' *   state  "total"' in (tmp_path / "m2.h").read_text()
    (tmp_path / "main.c").write_text("""#include <stdio.h>
        #include "m2.h"
        int main(void) {
          float total[] = {1, 1, 1};
          const dlcomp_port *port = &m2_accumulate_inputs()[M2_ACCUMULATE_INPUT_TOTAL];
          dlcomp_tensor input = {total, 1, port->shape}, y;
          m2_context *add, *scale;
          if (m2_accumulate_context_new(1, &add) || m2_context_new(1, &scale)) return 1;
          if (m2_run(add, &input, NULL) || m2_run(scale, &input, &y)) return 2;
          printf("%g %g", total[2], ((const float *)y.data)[2]);
        }""")
    programs.run("cc", "main.c", "./libm2.so", f"-Wl,-rpath,{tmp_path}", cwd=tmp_path)
    assert programs.run(tmp_path / "a.out") == "4 12"
