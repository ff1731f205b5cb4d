"""Small modules of upstream's dialects, and upstream's own JIT as the oracle for them."""

import ctypes
import re

import numpy as np
from mlir import ir, runtime
from mlir.execution_engine import ExecutionEngine
from mlir.passmanager import PassManager

import dlcomp
from dlcomp.dialects.core import dtypes

TO_LLVM = """builtin.module(
  tosa-to-scf, func.func(tosa-optional-decompositions, tosa-to-linalg-named, tosa-to-linalg,
  tosa-to-arith{include-apply-rescale=true}), tosa-to-tensor, convert-elementwise-to-linalg,
  linalg-fuse-elementwise-ops,
  one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
    copy-before-write function-boundary-type-conversion=identity-layout-map},
  func.func(lower-vector-multi-reduction), convert-vector-to-scf, convert-linalg-to-loops)"""
REST = """builtin.module(convert-linalg-to-loops, scf-forall-to-for, expand-strided-metadata,
  lower-affine, arith-expand, convert-scf-to-cf, convert-vector-to-llvm, convert-math-to-llvm,
  convert-math-to-libm, convert-to-llvm, reconcile-unrealized-casts)"""


def function(ports, body, result):
    """`ports` is like "x: 4x?xf32, n: i64". `body` ends by defining %r, and T(4xf32) is a tensor."""
    pairs = (port.split(": ") for port in ports.split(", "))
    arguments = ", ".join(f"%{name}: T({shape})" for name, shape in pairs)
    text = f"func.func @main({arguments}) -> T({result}) {{\n{body}\nreturn %r : T({result})\n}}"
    return re.sub(r"T\(([^)]*)\)", r"tensor<\1>", text)


def generic(maps, ins, out, body, *, initial="%e", name="%r", reduces=""):
    """`maps` is like "i,j -> i,j; j; i", whose last is the output's. Its elements are %a, %b, %o."""
    loops, listed = maps.split(" -> ")
    affine = ", ".join(f"affine_map<({loops}) -> ({x})>" for x in listed.split(";"))
    kinds = ", ".join('"reduction"' if x in reduces else '"parallel"' for x in loops.split(","))
    elements = [*zip("abc", ins.values()), ("o", out)]
    block = ", ".join(f"%{x}: {y.split('x')[-1]}" for x, y in elements)
    given = f"ins({', '.join(ins)} : {', '.join(f'T({x})' for x in ins.values())})" * bool(ins)
    return (
        f"{name} = linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}} {given}"
        f" outs({initial} : T({out})) {{\n^bb0({block}):\n{body}\n"
        f"linalg.yield %v : {out.split('x')[-1]}\n}} -> T({out})\n"
    )


def examples(text, size=5):
    random = np.random.default_rng(0)
    with ir.Context():
        (main,) = [x for x in ir.Module.parse(text).body if x.name.value == "main"]
        types = [(x.shape, dtypes.from_mlir(x.element_type)) for x in main.type.inputs]
    shapes = [([size if n < 0 else n for n in shape], dtype) for shape, dtype in types]
    return [
        (
            random.normal(size=shape) if dtype.kind == "f" else random.integers(-99, 99, shape)
        ).astype(dtype)
        for shape, dtype in shapes
    ]


def upstream_result(text, inputs, like):
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        for member in module.body:
            member.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        PassManager.parse(TO_LLVM).run(module.operation)
        # The JIT has no library for copies.
        as_loops = re.sub(
            r"memref.copy (\S+), (\S+) : (.*) to (.*)",
            r"linalg.copy ins(\1: \3) outs(\2: \4)",
            str(module),
        )
        PassManager.parse(REST).run((module := ir.Module.parse(as_loops)).operation)
        arrays = [np.array(x) for x in (like, *inputs)]
        given = [
            ctypes.pointer(ctypes.pointer(runtime.get_ranked_memref_descriptor(x))) for x in arrays
        ]
        (engine := ExecutionEngine(module, opt_level=0)).invoke("main", *given)
        result = runtime.ranked_memref_to_numpy(given[0][0]).copy()
        del engine
        return result


def compiled(text, folder, **options):
    (path := folder / "model.mlir").write_text(text)
    return dlcomp.compile(path, **options)


def raised(text, folder):
    (path := folder / "raised.mlir").write_text(text)
    return str(dlcomp.lower(path))


def check(text, folder, *, inputs=None, has=None):
    """`has` is an op that it must become. Only with "script" may there be loops of upstream's."""
    inputs = examples(text) if inputs is None else inputs
    found = compiled(text, folder)(*inputs)
    expected = upstream_result(text, inputs, found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-5)
    else:
        np.testing.assert_array_equal(found, expected)
    graph = raised(text, folder)
    assert ("dlcomp.script" in graph) == (has == "script")
    assert has in (None, "script") or f'"dlgraph.{has}"' in graph
