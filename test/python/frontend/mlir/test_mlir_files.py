"""Text, bytecode and modules in memory; constants; and what is refused."""

import ml_dtypes
import numpy as np
import pytest
from mlir import ir
from upstream import compiled, function, raised

import dlcomp
from dlcomp import DlcompError

W = np.arange(200, dtype=np.float32).reshape(20, 10)
BODY = """%w = arith.constant dense_resource<torch_tensor_20_10> : T(20x10xf32)
    %z = arith.constant dense<0.0> : T(1x10xf32)
    %r = linalg.matmul ins(%x, %w : T(1x20xf32), T(20x10xf32)) outs(%z : T(1x10xf32)) -> T(1x10xf32)"""
ELIDED = function("x: 1x20xf32", BODY, "1x10xf32").replace("@main", "@forward")
BLOB = f'{{-# dialect_resources: {{ builtin: {{ torch_tensor_20_10: "0x04000000{W.tobytes().hex()}" }} }} #-}}'


def test_resources_in_text_in_bytecode_and_in_memory(tmp_path):
    module, x = ir.Module.parse(f"{ELIDED}\n{BLOB}", ir.Context()), np.ones((1, 20), np.float32)
    (tmp_path / "a.mlir").write_text(f"\ufeff{ELIDED}\r\n{BLOB}")
    with (tmp_path / "b.mlirbc").open("wb") as file:
        module.operation.write_bytecode(file)
    for source in (tmp_path / "a.mlir", tmp_path / "b.mlirbc", module):
        np.testing.assert_array_equal(dlcomp.compile(source)(x), x @ W)
    assert "dlgraph.weight" in raised(f"{ELIDED}\n{BLOB}", tmp_path)


@pytest.mark.parametrize("count", [3, 301])
def test_constants_of_types_that_numpy_lacks(count, tmp_path):
    flags, halves = np.arange(count) % 3 == 0, np.arange(count).astype(ml_dtypes.bfloat16)
    listed = str([*map(float, halves)]).replace("1.0,", "0x7F80,", 1)
    halves[1] = np.inf
    body = f"""%f = arith.constant dense<{str(flags.tolist()).lower()}> : T({count}xi1)
        %h = arith.constant dense<{listed}> : T({count}xbf16)
        %r = arith.select %f, %x, %h : T({count}xi1), T({count}xbf16)"""
    model = compiled(function(f"x: {count}xbf16", body, f"{count}xbf16"), tmp_path)
    np.testing.assert_array_equal(model(-halves), np.where(flags, -halves, halves))


def test_sizes_and_assertions_are_checked_when_it_runs(tmp_path):
    body = """%c0 = arith.constant 0 : index
        %n = tensor.dim %x, %c0 : T(?xf32)
        %some = arith.cmpi sgt, %n, %c0 : index
        cf.assert %some, "x is {} empty"
        %r = linalg.add ins(%x, %y : T(?xf32), T(?xf32)) outs(%x : T(?xf32)) -> T(?xf32)"""
    model = compiled(function("x: ?xf32, y: ?xf32", body, "?xf32"), tmp_path)
    for sizes, cause in (((0, 0), "model.mlir:5.*empty"), ((1, 3), "model.mlir:6.*must be equal")):
        with pytest.raises(DlcompError, match=cause):
            model(*(np.ones(n, np.float32) for n in sizes))


REFUSED = [
    (ELIDED, r":2:\d+: the file does not hold the resource torch_tensor_20_10"),
    (function("x: 4xf32", "%r = call @f(%x) : (T(4xf32)) -> T(4xf32)", "4xf32")
     + "func.func private @f(tensor<4xf32>) -> tensor<4xf32>", r":2:\d+: cannot call @f"),
    (function("x: 4xf32", '%r = tosa.custom %x {operator_name = "a", domain_name = "b", implementation_attrs = ""} : (T(4xf32)) -> T(4xf32)', "4xf32"), r":2:\d+: .*tosa.custom"),
    (function("x: 4xcomplex<f32>", "%r = tensor.cast %x : T(4xcomplex<f32>) to T(?xcomplex<f32>)", "?xcomplex<f32>"), r":2:\d+: .*complex<f32>"),
    (function("x: *xf32", "%r = math.exp %x : T(*xf32)", "*xf32"), "must have a rank"),
    (function("x: 4xf32", '%r = "stablehlo.abs"(%x) : (T(4xf32)) -> T(4xf32)', "4xf32"), r":2:\d+: .*stablehlo"),
    ("func.func @main(%x: memref<4xf32, strided<[2]>>) {\nreturn\n}", "default layout"),
    ("func.func @main(%x: f32) {\nvector.print %x : f32\nreturn\n}", r":2:\d+: cannot compile vector.print"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_what_cannot_be_compiled_is_named_with_its_place(text, cause, tmp_path):
    with pytest.raises(DlcompError, match=cause) as refusal:
        compiled(text, tmp_path)
    assert not isinstance(refusal.value, dlcomp.CompilerFault)
