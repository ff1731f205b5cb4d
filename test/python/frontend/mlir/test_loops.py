"""Loops, buffers, vectors and transform schedules."""

import numpy as np
import pytest
from upstream import check, compiled, examples, function, generic, raised

from dlcomp import DlcompError

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 4))
MATMUL = function(
    "x: 32x24xf32, w: 24x32xf32, c: 32x32xf32",
    "%r = linalg.matmul ins(%x, %w : T(32x24xf32), T(24x32xf32)) outs(%c : T(32x32xf32)) -> T(32x32xf32)",
    "32x32xf32",
)
ANY = "!transform.any_op"
TILE = f"%t, %l:3 = transform.structured.tile_using_for %m tile_sizes [4, 16, 8] : ({ANY}) -> ({ANY}, {ANY}, {ANY}, {ANY})"
SCHEDULES = [
    f"{TILE}\ntransform.structured.vectorize %t : {ANY}",
    f"{TILE.replace('4, 16, 8', '5, 7, 9')}\ntransform.structured.vectorize %t vector_sizes [5, 7, 9] : {ANY}",
    f"%t, %l = transform.structured.tile_using_forall %m tile_sizes [5, 16] : ({ANY}) -> ({ANY}, {ANY})",
]  # fmt: skip


def scheduled(steps):
    return f"""module attributes {{transform.with_named_sequence}} {{
    {MATMUL}
    transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}}) {{
      %m = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({ANY}) -> {ANY}
      {steps}
      transform.yield
    }}}}"""


@pytest.mark.parametrize("steps", SCHEDULES, ids=["vectors", "masks", "threads"])
def test_a_transform_schedule_is_applied(steps, tmp_path):
    x, w, c = examples(MATMUL)
    given = c.copy()
    found = compiled(scheduled(steps), tmp_path)(x, w, given)
    np.testing.assert_allclose(found, x @ w + c, atol=1e-4)
    assert (given == c).all()
    assert ("vector." if "vectorize" in steps else "scf.forall") in raised(
        scheduled(steps), tmp_path
    )


def test_a_schedule_that_fails_is_an_error_with_its_line(tmp_path):
    with pytest.raises(DlcompError, match=r"model.mlir:\d+:\d+: "):
        compiled(scheduled(TILE.replace("%m ", "%root ")), tmp_path)


def test_a_loop_over_whole_tensors_keeps_the_fast_kernels(tmp_path):
    body = f"""{CONSTANTS}%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%h = %x) -> T(8x8xf32) {{
          %l = tensor.extract_slice %w[%i, 0, 0] [1, 8, 8] [1, 1, 1] : T(4x8x8xf32) to T(8x8xf32)
          %p = linalg.matmul ins(%h, %l : T(8x8xf32), T(8x8xf32)) outs(%x : T(8x8xf32)) -> T(8x8xf32)
          %t = math.tanh %p : T(8x8xf32)
          scf.yield %t : T(8x8xf32)
        }}"""
    check(function("x: 8x8xf32, w: 4x8x8xf32", body, "8x8xf32"), tmp_path, has="contract")


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_a_loop_over_elements_among_other_ops(element, tmp_path):
    body = f"""{CONSTANTS}%n = tensor.dim %x, %c0 : @
        %y = arith.mulf %x, %x : @
        %s = scf.for %i = %c1 to %n step %c1 iter_args(%t = %y) -> @ {{
          %j = arith.subi %i, %c1 : index
          %a = tensor.extract %t[%j] : @
          %b = tensor.extract %t[%i] : @
          %m = arith.maximumf %a, %b : {element}
          %u = tensor.insert %m into %t[%i] : @
          scf.yield %u : @
        }}
        %r = arith.subf %s, %x : @""".replace("@", f"T(?x{element})")
    model = compiled(function(f"x: ?x{element}", body, f"?x{element}"), tmp_path)
    x = np.array([1, -3, 2, 4, 0.5], f"float{element[1:]}")
    np.testing.assert_array_equal(model(x), np.maximum.accumulate(x * x) - x)


BUFFERS = """
memref.global "private" constant @scale : memref<2xf32> = dense<[2.0, 3.0]>
func.func private @row(%a: memref<?x4xf32>, %b: memref<4x?xf32>, %i: index) {
  %g = memref.get_global @scale : memref<2xf32>
  %view = memref.subview %a[%i, 0] [1, 4] [1, 1] : memref<?x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  affine.for %j = 0 to 4 {
    %x = affine.load %view[%j] : memref<4xf32, strided<[1], offset: ?>>
    %s = affine.load %g[%j mod 2] : memref<2xf32>
    %y = arith.mulf %x, %s : f32
    memref.store %y, %b[%j, %i] : memref<4x?xf32>
  }
  return
}
func.func @main(%a: memref<?x4xf32>, %b: memref<4x?xf32>, %n: index) {
  affine.for %i = 0 to %n {
    func.call @row(%a, %b, %i) : (memref<?x4xf32>, memref<4x?xf32>, index) -> ()
  }
  return
}"""


def test_buffers_are_written_in_place_and_never_outside(tmp_path):
    model = compiled(BUFFERS, tmp_path)
    a, b = np.arange(12, dtype="f").reshape(3, 4), np.zeros((4, 3), "f")
    model(a, b, np.int64(3))
    np.testing.assert_array_equal(b, (a * [2, 3, 2, 3]).T)
    with pytest.raises(DlcompError, match=r"model.mlir:.*out.of.bounds"):
        model(a, b, np.int64(10**9))


def test_a_vector_past_the_end_and_a_division_by_zero_are_errors(tmp_path):
    body = """%p = ub.poison : i32
        %k = tensor.extract %i[] : T(i64)
        %j = arith.index_cast %k : i64 to index
        %v = vector.transfer_read %x[%j], %p {in_bounds = [true]} : T(8xi32), vector<4xi32>
        %c = arith.constant dense<60> : vector<4xi32>
        %q = arith.divsi %c, %v : vector<4xi32>
        %r = vector.transfer_write %q, %x[%j] : vector<4xi32>, T(8xi32)"""
    model, x = (
        compiled(function("x: 8xi32, i: i64", body, "8xi32"), tmp_path),
        np.arange(8, dtype="i"),
    )
    assert model(x, np.int64(2)).tolist() == [0, 1, 30, 20, 15, 12, 6, 7]
    for start, cause in ((5, "out-of-bounds"), (-1, "out-of-bounds"), (0, "division by zero")):
        with pytest.raises(DlcompError, match=cause):
            model(x, np.int64(start))


def test_booleans_in_loops(tmp_path):
    parity = generic(
        "i,j -> i,j; i", {"%x": "2x3xi1"}, "2xi1", "%v = arith.xori %a, %o : i1", reduces="j"
    )
    model = compiled(function("x: 2x3xi1, e: 2xi1", parity, "2xi1"), tmp_path)
    assert model(np.array([[1, 1, 0], [1, 0, 0]], bool), np.ones(2, bool)).tolist() == [True, False]


def test_branches_between_blocks_and_scalars(tmp_path):
    text = """func.func @collatz(%n: i64) -> i32 {
      %zero = arith.constant 0 : i32
      cf.br ^test(%n, %zero : i64, i32)
    ^test(%x: i64, %count: i32):
      %one = arith.constant 1 : i64
      %done = arith.cmpi sle, %x, %one : i64
      cf.cond_br %done, ^end, ^step
    ^step:
      %odd = arith.trunci %x : i64 to i1
      %twice = arith.addi %x, %x : i64
      %thrice = arith.addi %twice, %x : i64
      %up = arith.addi %thrice, %one : i64
      %down = arith.shrui %x, %one : i64
      %next = arith.select %odd, %up, %down : i64
      %unit = arith.constant 1 : i32
      %more = arith.addi %count, %unit : i32
      cf.br ^test(%next, %more : i64, i32)
    ^end:
      return %count : i32
    }"""
    assert compiled(text, tmp_path)(np.int64(27)) == 111
