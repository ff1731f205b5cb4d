"""TOSA, against upstream's own lowering."""

import pytest
from upstream import check, function


def constant(name, value, to):
    return f'%{name} = "tosa.const"() <{{values = dense<{value}> : T({to})}}> : () -> T({to})\n'


def shape(name, *values):
    count = len(values)
    listed = f"dense<{[*values]}> : tensor<{count}xindex>"
    return f"%{name} = tosa.const_shape {{values = {listed}}} : () -> !tosa.shape<{count}>\n"


ZEROS = constant("z", 0.0, "1xf32") + constant("s", 0, "1xi8") + constant("q", -7, "1xi8")
WINDOW = "pad = array<i64: 1, 1, 1, 0>, stride = array<i64: 2, 1>"
CONV = f"{WINDOW}, dilation = array<i64: 1, 1>, acc_type"
Z = "T(1xf32), T(1xf32)"
CASES = [
    ("x: 2x?x8xf32, w: 2x8x4xf32", f"matmul %x, %w, %z, %z : (@, {Z})", "2x?x4xf32", "contract"),
    ("x: 1x3x8xi8, w: 1x8x4xi8", "matmul %x, %w, %q, %s : (@, T(1xi8), T(1xi8))", "1x3x4xi32", "contract"),
    ("x: 1x7x7x3xf32, w: 8x3x3x3xf32, b: 8xf32", f"conv2d %x, %w, %b, %z, %z {{{CONV} = f32}} : (@, {Z})", "1x4x6x8xf32", "conv"),
    ("x: 1x7x7x4xi8, w: 8x3x3x4xi8, b: 8xi32", f"conv2d %x, %w, %b, %q, %s {{{CONV} = i32}} : (@, T(1xi8), T(1xi8))", "1x4x6x8xi32", "conv"),
    ("x: 1x7x7x3xf32, w: 3x3x3x2xf32, b: 6xf32", f"depthwise_conv2d %x, %w, %b, %z, %z {{{CONV} = f32}} : (@, {Z})", "1x4x6x6xf32", "conv"),
    ("x: 1x7x7x3xf32", f"max_pool2d %x {{kernel = array<i64: 3, 3>, {WINDOW}}} : (@)", "1x4x6x3xf32", "window"),
    ("x: 1x7x7x3xf32", f"avg_pool2d %x, %z, %z {{kernel = array<i64: 3, 3>, {WINDOW}, acc_type = f32}} : (@, {Z})", "1x4x6x3xf32", "window"),
    ("x: ?x4xf32, y: ?x1xf32", "mul %x, %y, %s : (@, T(1xi8))", "?x4xf32", "mul"),
    ("x: 3x4xf32", "sigmoid %x : (@)", "3x4xf32", None),
    ("x: 3x4xf32", "cast %x : (@)", "3x4xi8", None),
    ("x: 3x4xf32", "reduce_max %x {axis = 1 : i32} : (@)", "3x1xf32", "reduce"),
    ("x: 3x4xf32", "argmax %x {axis = 1 : i32} : (@)", "3xi32", "script"),
    ("x: ?x4xf32", "reverse %x {axis = 0 : i32} : (@)", "?x4xf32", None),
    ("x: 3x4xf32", "transpose %x {perms = array<i32: 1, 0>} : (@)", "4x3xf32", "transpose"),
    ("x: 3x4xf32, y: 3x2xf32", "concat %x, %y {axis = 1 : i32} : (@)", "3x6xf32", None),
    ("x: 3x4xf32", (shape("a", 2, 3), "tile %x, %a : (@, !tosa.shape<2>)"), "6x12xf32", None),
    ("x: 3x4xf32", (shape("a", 1, 0, 2, 1), "pad %x, %a, %z : (@, !tosa.shape<4>, T(1xf32))"), "4x7xf32", "pad"),
    ("x: 1x4x3xf32", (constant("i", [[3, 0]], "1x2xi32"), "gather %x, %i : (@, T(1x2xi32))"), "1x2x3xf32", None),
    ("x: 1x3x3x2xf32", (shape("a", 4, 2, 4, 2) + shape("b", -1, -1) + shape("c", 1, 1),
        "resize %x, %a, %b, %c {mode = BILINEAR} : (@, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>)"), "1x6x6x2xf32", None),
    ("x: 40xi32", (constant("m", 1518500250, "1xi32") + constant("h", 30, "1xi8") + constant("o", 0, "1xi32"),
        "rescale %x, %m, %h, %o, %q {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, input_unsigned = false, output_unsigned = false}"
        " : (@, T(1xi32), T(1xi8), T(1xi32), T(1xi8))"), "40xi8", None),
]  # fmt: skip


@pytest.mark.parametrize(("ports", "op", "result", "has"), CASES, ids=range(len(CASES)))
def test_an_operator(ports, op, result, has, tmp_path):
    before, line = ("", op) if isinstance(op, str) else op
    types = ", ".join(f"T({port.split(': ')[1]})" for port in ports.split(", "))
    body = f"{ZEROS}{before}%r = tosa.{line.replace('@', types)} -> T({result})"
    check(function(ports, body, result), tmp_path, has=has)
