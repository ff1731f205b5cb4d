"""linalg, tensor, arith and math, against upstream's own lowering."""

import numpy as np
import pytest
from upstream import check, compiled, function, generic

from dlcomp import DlcompError

STEPS = "{{strides = dense<{}> : tensor<2xi64>, dilations = dense<{}> : tensor<2xi64>}}".format
NAMED = [
    ("matmul", "?x7xf32", "7x9xf32", "?x9xf32", "contract"),
    ("matmul", "6x7xi8", "7x9xi8", "6x9xi32", "contract"),
    ("batch_matmul", "2x?x7xf32", "2x7x?xf32", "2x?x?xf32", "contract"),
    ("batch_reduce_matmul", "2x3x7xf32", "2x7x4xf32", "3x4xf32", "contract"),
    ("matvec", "3x7xf32", "7xf32", "3xf32", "contract"),
    ("mmt4d", "2x3x4x2xf32", "5x3x8x2xf32", "2x5x4x8xf32", "contract"),
    (f"conv_2d_nchw_fchw {STEPS(2, 1)}", "?x3x10x9xf32", "8x3x3x3xf32", "?x8x4x4xf32", "conv"),
    (f"conv_2d_nhwc_hwcf {STEPS(1, 2)}", "1x9x9x3xf32", "3x2x3x8xf32", "1x4x7x8xf32", "conv"),
    (f"conv_2d_nhwc_fhwc {STEPS(1, 1)}", "1x5x5x4xi8", "6x3x3x4xi8", "1x3x3x6xi32", "conv"),
    (f"conv_2d_ngchw_gfchw {STEPS(1, 1)}", "1x2x3x5x5xf32", "2x4x3x3x3xf32", "1x2x4x3x3xf32", "conv"),
    (f"depthwise_conv_2d_nhwc_hwcm {STEPS(2, 1)}", "2x7x7x3xf32", "3x3x3x2xf32", "2x3x3x3x2xf32", "conv"),
    ("conv_1d", "9xf32", "3xf32", "7xf32", "conv"),
    (f"pooling_nhwc_max {STEPS(2, 1)}", "1x8x7x3xf32", "3x2xf32", "1x3x3x3xf32", "window"),
    (f"pooling_nchw_sum {STEPS(1, 2)}", "?x3x7x7xf32", "2x2xf32", "?x3x5x5xf32", "window"),
    ("sub", "?x3xf32", "?x3xf32", "?x3xf32", "sub"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "x", "w", "out", "has"), NAMED)
def test_a_named_op(name, x, w, out, has, tmp_path):
    body = f"%r = linalg.{name} ins(%x, %w : T({x}), T({w})) outs(%e : T({out})) -> T({out})"
    check(function(f"x: {x}, w: {w}, e: {out}", body, out), tmp_path, has=has)


PRODUCT = "%p = arith.mulf %a, %b : f32\n%v = arith.addf %o, %p : f32"
SUM = "%v = arith.addf %a, %o : f32"
GENERIC = [
    ("k,n,m -> k,m; n,k; n,m", ["4x3", "5x4"], "5x3", "k", PRODUCT, "contract"),
    ("i,k -> i,k; k; i", ["3x4", "4"], "3", "k", "%v = math.fma %a, %b, %o : f32", "contract"),
    ("p,c,r -> r+p*3+1,c; c,r; p", ["15x2", "2x3"], "4", "cr", PRODUCT, "conv"),
    ("i,j -> i,j; i,0", ["?x4"], "?x1", "j", SUM, "reduce"),
    ("i,j -> i,j; j", ["3x4"], "4", "i", "%v = arith.subf %o, %a : f32", "script"),
    ("i,j -> i,j; j", ["?x?"], "?", "i", "%v = arith.maxnumf %o, %a : f32", "script"),
    ("i -> i,i; i", ["4x4"], "4", "", SUM, None),
    ("i -> i floordiv 4, i mod 4; i", ["3x4"], "12", "", SUM, None),
    ("i -> 6-i; i", ["7"], "7", "", SUM, None),
    ("i,j -> 2*j+1,2; j,i", ["9x3"], "4x2", "", SUM, None),
    ("p,r -> p+r; p,r", ["6"], "4x3", "", SUM, None),
]  # fmt: skip


@pytest.mark.parametrize(("maps", "ins", "out", "reduces", "body", "has"), GENERIC)
def test_a_generic_op_is_read_by_its_maps(maps, ins, out, reduces, body, has, tmp_path):
    given = {f"%{name}": f"{shape}xf32" for name, shape in zip("xy", ins)}
    ports = ", ".join(f"{name[1:]}: {shape}" for name, shape in given.items())
    text = generic(maps, given, f"{out}xf32", body, reduces=reduces)
    check(function(f"{ports}, e: {out}xf32", text, f"{out}xf32"), tmp_path, has=has)


def stacked(element, result, lines):
    """Each line computes one row of the result from %x and %y."""
    steps = [f"%v{n} = {line}".replace("@", f"T(40x{element})") for n, line in enumerate(lines)]
    if result == "i1":
        steps = [
            x.replace("%v", "%f") + f"\n%v{n} = arith.extui %f{n} : T(40xi1) to T(40xi8)"
            for n, x in enumerate(steps)
        ]
        result = "i8"
    rows = ", ".join(f"%v{n}" for n in range(len(lines)))
    types, whole = ", ".join([f"T(40x{result})"] * len(lines)), f"{40 * len(lines)}x{result}"
    steps.append(f"%r = tensor.concat dim(0) {rows} : ({types}) -> T({whole})")
    return function(f"x: 40x{element}, y: 40x{element}", "\n".join(steps), whole)


SPECIAL = np.array([0, 0.5, -0.5, 1, -1.5, 2.5, np.inf, np.nan], np.float32)
FLOATS = [np.resize(SPECIAL, 40), np.repeat(SPECIAL[[1, 3, 4, 6, 7]], 8)]


def test_operations_on_floats(tmp_path):
    unary = """absf exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf tanh sin cos tan asin acos
        atan sinh cosh asinh acosh atanh floor ceil round roundeven trunc"""
    binary = """arith.addf arith.subf arith.divf arith.remf arith.maximumf arith.minimumf
        arith.maxnumf arith.minnumf math.powf math.atan2 math.copysign"""
    lines = [f"math.{x} %x : @" for x in unary.split()] + [
        f"{x} %x, %y : @" for x in binary.split()
    ]
    check(stacked("f32", "f32", lines), tmp_path, inputs=FLOATS)


def test_comparisons(tmp_path):
    names = [x + y for x in "ou" for y in ("eq", "ne", "lt", "le", "gt", "ge")] + ["ord", "uno"]
    check(
        stacked("f32", "i1", [f"arith.cmpf {x}, %x, %y : @" for x in names]),
        tmp_path,
        inputs=FLOATS,
    )
    names = [x + y for x in "su" for y in ("lt", "le", "gt", "ge")] + ["eq", "ne"]
    lines = [f"arith.cmpi {x}, %x, %y : @" for x in names] + ["arith.trunci %x : @ to T(40xi1)"]
    check(stacked("i8", "i1", lines), tmp_path)


def test_integers_have_the_sign_that_each_op_says(tmp_path):
    names = """addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui maxsi maxui
        minsi minui andi ori xori"""
    x = np.arange(-120, 120, 6, np.int8)
    inputs = [x, np.resize(np.array([3, -7, 100, -128, 1], np.int8), 40)]
    check(
        stacked("i8", "i8", [f"arith.{x} %x, %y : @" for x in names.split()]),
        tmp_path,
        inputs=inputs,
    )
    shifts = stacked("i8", "i8", [f"arith.{x} %x, %y : @" for x in ("shli", "shrsi", "shrui")])
    check(shifts, tmp_path, inputs=[x, np.arange(40, dtype=np.int8) % 8])
    check(stacked("i8", "f32", [f"arith.{x}itofp %x : @ to T(40xf32)" for x in "su"]), tmp_path)
    check(stacked("i8", "i32", [f"arith.ext{x}i %x : @ to T(40xi32)" for x in "su"]), tmp_path)


N = "%c0 = arith.constant 0 : index\n%n = tensor.dim %x, %c0 : T(?x6xf32)\n%z = arith.constant 1.5 : f32\n"
TENSORS = [
    ("%r = tensor.collapse_shape %x [[0, 1]] : @ into T(?xf32)", "?"),
    ("%r = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 3] : @ into T(?x2x3xf32)", "?x2x3"),
    ("%r = tensor.extract_slice %x[0, 4] [%n, 1] [1, 1] : @ to T(?xf32)", "?"),
    ("%r = tensor.extract_slice %x[1, 1] [2, 3] [2, 2] : @ to T(2x3xf32)", "2x3"),
    ("%r = tensor.insert_slice %y into %x[1, 0] [2, 3] [2, 2] : T(2x3xf32) into @", "?x6"),
    ("%w = tensor.collapse_shape %y [[0, 1]] : T(2x3xf32) into T(6xf32)\n"
     "%r = tensor.insert_slice %w into %x[3, 0] [1, 6] [1, 1] : T(6xf32) into @", "?x6"),
    ("%w = tensor.splat %z[%n] : @\n"
     "%r = tensor.insert_slice %y into %w[1, 2] [2, 3] [1, 1] : T(2x3xf32) into @", "?x6"),
    ("%w = tensor.extract %y[%c0, %c0] : T(2x3xf32)\n%r = tensor.insert %w into %x[%c0, %c0] : @", "?x6"),
    ("%r = tensor.pad %x low[%n, 1] high[0, 2] {\n^bb0(%i: index, %j: index):\n"
     "tensor.yield %z : f32\n} : @ to T(?x9xf32)", "?x9"),
    ("%e = tensor.empty(%n) : T(6x?xf32)\n"
     "%r = linalg.transpose ins(%x : @) outs(%e : T(6x?xf32)) permutation = [1, 0]", "6x?"),
    ("%e = tensor.splat %z[%n] : T(?xf32)\n"
     "%r = linalg.reduce { arith.mulf } ins(%x : @) outs(%e : T(?xf32)) dimensions = [1]", "?"),
    ("%r = linalg.map { math.exp } ins(%x : @) outs(%x : @)", "?x6"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "out"), TENSORS)
def test_an_op_on_tensors_of_a_dynamic_size(body, out, tmp_path):
    text = function("x: ?x6xf32, y: 2x3xf32", N + body.replace("@", "T(?x6xf32)"), f"{out}xf32")
    check(text, tmp_path)


def test_an_embedding_is_a_gather_whose_indices_are_checked(tmp_path):
    body = """%i = arith.index_cast %a : i64 to index
        %j = linalg.index 1 : index
        %v = tensor.extract %w[%i, %j] : T(9x4xf32)"""
    rows = generic("i,j -> i; i,j", {"%x": "3xi64"}, "3x4xf32", body)
    text = function("x: 3xi64, w: 9x4xf32, e: 3x4xf32", rows, "3x4xf32")
    inputs = [np.array([8, 0, 3]), np.arange(36, dtype="f").reshape(9, 4), np.zeros((3, 4), "f")]
    check(text, tmp_path, inputs=inputs, has="gather")
    with pytest.raises(DlcompError, match="index 9 is out of range"):
        compiled(text, tmp_path)(inputs[0] + 1, *inputs[1:])


def test_softmax_pack_and_unpack(tmp_path):
    tiles = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2]"
    body = f"""%z = arith.constant 7.0 : f32
        %s = linalg.softmax dimension(0) ins(%x : T(5x6xf32)) outs(%x : T(5x6xf32)) -> T(5x6xf32)
        %r = linalg.pack %s padding_value(%z : f32) {tiles} into %p : T(5x6xf32) -> T(2x3x4x2xf32)"""
    x, p = np.sin(np.arange(30, dtype="f")).reshape(5, 6), np.zeros((2, 3, 4, 2), "f")
    packed = compiled(function("x: 5x6xf32, p: 2x3x4x2xf32", body, "2x3x4x2xf32"), tmp_path)(x, p)
    expected = np.exp(x) / np.exp(x).sum(0)
    padded = np.pad(expected, [(0, 1), (0, 2)], constant_values=7)
    np.testing.assert_allclose(packed, padded.reshape(3, 2, 2, 4).transpose(2, 0, 3, 1), rtol=1e-5)
    body = f"%r = linalg.unpack %p {tiles} into %x : T(2x3x4x2xf32) -> T(5x6xf32)"
    unpack = compiled(function("x: 5x6xf32, p: 2x3x4x2xf32", body, "5x6xf32"), tmp_path)
    np.testing.assert_allclose(unpack(x, packed), expected, rtol=1e-5)
