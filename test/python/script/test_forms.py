"""`dlcomp-opt --emit=python` and `--emit=cps` print programs that compute what native code does."""

import ast
import runpy

import numpy as np
import pytest

import dlcomp
import programs
from both_modes import assert_same
from dlcomp import ops
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.io.files import write_module
from dlcomp.script import parse
from formulas import ANY, BITS, edges, over_pairs
from networks import with_weights
from onnx_text import parse as parse_onnx
from seeded import floats

FORMS = ["python", "cps"]
SWAPS = parse("""
    def f(a, n):
        x, y, z = a[0], a[1], a[2]
        for i in range(n):
            x, y, z = y, z, x
            previous = x
            while y > x:
                x, y = y, x - 1
            a[i % 3] += previous
        return x * 100 + y * 10 + z
""")
BLOCKS = """
func.func @lost_copy(%n: i8 {dlcomp.name = "n"}) -> (i8, i8) {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %fifty = arith.constant 50 : i8
  cf.br ^loop(%zero, %one, %fifty : i8, i8, i8)
^loop(%i: i8, %x: i8, %y: i8):
  %next = arith.addi %i, %one : i8
  %sum = arith.addi %x, %fifty : i8
  %more = arith.cmpi ult, %next, %n : i8
  cf.cond_br %more, ^loop(%next, %y, %sum : i8, i8, i8), ^done
^done:
  return %i, %x : i8, i8
}
"""


def emitted(path, form):
    text = programs.run(programs.script("dlcomp-opt"), path, f"--emit={form}")
    exec(text, namespace := {})
    return namespace, text


def as_python(module, form, folder):
    write_module(module, folder / "module.mlir")
    return emitted(folder / "module.mlir", form)[0]["main"]


@pytest.mark.parametrize("form", FORMS)
def test_values_that_swap_around_loops(form, tmp_path):
    a = np.int32([1, 5, 3])
    main, native = as_python(SWAPS.lower(a, 1), form, tmp_path), SWAPS.compile(a, 1).model
    for n in (0, 1, 2, 7, 3000):
        assert_same([*map(np.asarray, main(a, np.array(n)))], native(a, n))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32"])
def test_arithmetic(form, dtype, tmp_path):
    formulas = [*ANY, "int16(x)", "float32(x)", "uint32(x)"]
    formulas += (
        [*BITS, "popcount(x)", "x ** y", "x // 7"] if "int" in dtype else ["sqrt(x)", "round(x)"]
    )
    f, x = over_pairs(formulas), edges(dtype)
    assert_same(as_python(f.lower(x, x), form, tmp_path)(x, x), f.compile(x, x)(x, x), 0)


@pytest.mark.parametrize("form", FORMS)
def test_blocks(form, tmp_path):
    (tmp_path / "blocks.mlir").write_text(BLOCKS)
    function = emitted(tmp_path / "blocks.mlir", form)[0]["lost_copy"]
    assert [function(n) for n in (1, 2, 3, 7)] == [(0, 1), (1, 50), (2, 51), (6, 151 - 256)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("stage", ["dlgraph", "dltensor"])
def test_a_model(form, stage, tmp_path):
    text = """(float[n, 12] x) => (y) {
        a = MatMul(x, w)  b = Softmax(a)  c = Concat<axis = 0>(b, a)  y = Transpose(c) }"""
    model, x = with_weights(parse_onnx(text), w=(12, 8)), floats(3, 12)
    assert_same(as_python(dlcomp.lower(model, stage), form, tmp_path)(x), dlcomp.compile(model)(x))


def test_each_step_of_the_normal_form_has_a_name(tmp_path):
    write_module(SWAPS.lower(np.int32([1, 5, 3]), 1), tmp_path / "module.mlir")
    tree = ast.parse(emitted(tmp_path / "module.mlir", "python")[1])
    (script,) = (x for x in tree.body if getattr(x, "name", "").startswith("f_"))
    sums = [x for x in ast.walk(script) if isinstance(x, ast.BinOp)]
    assert sums
    assert not any(isinstance(side, ast.BinOp) for x in sums for side in (x.left, x.right))


def test_a_buffer_may_be_named_like_the_file_of_weights():
    f, a = parse("def f(own_weights):\n  return own_weights[1]"), floats(3)
    assert interpret(f.lower(a), [a]) == [a[1]]


def test_the_interpreter_runs_scripts_and_their_checks():
    f, a = parse("def f(a, at):\n  return a[at[0]]"), floats(3)
    assert interpret(f.lower(a, np.int8([0])), [a, np.int8([2])]) == [a[2]]
    with pytest.raises(dlcomp.DlcompError, match=":2:10: index 3 is out of range"):
        interpret(f.lower(a, np.int8([0])), [a, np.int8([3])])


@dlcomp.jit(dynamic={"x": {0: "n"}, "y": {0: "n"}})
def recursive(x, y, k):
    z = ops.fori_loop(0, k, lambda i, x: x * np.linspace(0, 1, 70) + i, x + y)
    return ops.cond(k < 1, lambda: z[1:], lambda: recursive(z, x, k - 1) - 0.5)


@pytest.mark.parametrize("form", FORMS)
def test_loops_calls_and_recursion_run_and_are_read_back(form, tmp_path):
    given = floats(3, 70).astype(float), np.ones((3, 70)), np.int64(3)
    write_module(recursive.lower(*given), tmp_path / "first.mlir")
    opt = programs.script("dlcomp-opt")
    programs.run(opt, tmp_path / "first.mlir", f"--emit={form}", "-o", tmp_path / "form.py")
    programs.run(opt, tmp_path / "form.py", "-o", tmp_path / "again.mlir")
    expected = recursive(*given)
    assert_same(runpy.run_path(tmp_path / "form.py")["main"](*given), expected)
    assert_same((again := dlcomp.compile(tmp_path / "again.mlir"))(*given), expected)
    assert [x.shape for x in again.inputs] == [("n", 70), ("n", 70), ()]
