"""Linear quantization, and quantized matmuls and convolutions, which accumulate in int32."""

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT32, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape
from dlcomp.frontend.nn.conversion import convert, is_integer, round_and_saturate
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.operators.layers.convolution import ConvAttributes, conv
from dlcomp.frontend.onnx.registry import importer


@importer("QuantizeLinear", since=10)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: bool = True,
) -> Tensor:
    dtype = (output_dtype or UINT8) if zero_point is None else zero_point.dtype
    if output_dtype is not None and output_dtype != dtype:
        raise DlcompError(f"output_dtype is {output_dtype}, but the zero point is of {dtype}")
    precision = precision or (scale.dtype if dtypes.kind(scale.dtype) == "float" else FLOAT32)
    if dtypes.kind(precision) != "float":
        raise DlcompError(f"a precision of {precision} is not supported")
    scaled = convert(x, precision) / _spread(
        convert(scale, precision), "the scale", x, axis, block_size
    )
    if zero_point is not None:
        zero_point = _spread(convert(zero_point, FLOAT32), "the zero point", x, axis, block_size)
    return _quantize(build.cast(scaled, FLOAT32), zero_point, dtype, saturate=saturate)


@importer("DequantizeLinear", since=10)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    if zero_point is not None:
        zero_point = _spread(zero_point, "the zero point", x, axis, block_size)
    multiplier = _spread(convert(scale, FLOAT32), "the scale", x, axis, block_size)
    return convert(
        build.cast(_centre(x, zero_point), FLOAT32) * multiplier, output_dtype or scale.dtype
    )


@importer("DynamicQuantizeLinear", since=11)
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    lowest = build.minimum(build.reduce(x, "min", None), 0)
    highest = build.maximum(build.reduce(x, "max", None), 0)
    scale = build.select(build.equal(lowest, highest), 1, (highest - lowest) / 255)
    zero_point = round_and_saturate(-lowest / scale, UINT8)
    return quantize_linear(x, scale, zero_point), scale, zero_point


def _quantize(
    x: Tensor, zero_point: Tensor | None, dtype: DType, *, saturate: bool = True
) -> Tensor:
    offset = None if zero_point is None else convert(zero_point, x.dtype)
    if is_integer(dtype):
        return round_and_saturate(x, dtype, offset)
    # Subtracting from 0 twice keeps the sign of a zero, which adding 0 would lose.
    return convert(x if offset is None else x - (0 - offset), dtype, saturate=saturate)


def _centre(x: Tensor, zero_point: Tensor | None) -> Tensor:
    """`x - zero_point`, in a type that holds it exactly."""
    wide = INT32 if is_integer(x.dtype) else FLOAT32
    if zero_point is None:
        return convert(x, wide)
    return convert(x, wide) - build.broadcast(convert(zero_point, wide), x.shape)


def _spread(values: Tensor, what: str, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """One value for all of `x`, for each index of `axis` or for each block, shaped to broadcast."""
    if sizes.product(values.shape) == 1 and not block_size:
        return build.reshape(values, ())
    if not block_size:
        if values.rank > 1:
            raise DlcompError(f"{what} has rank {values.rank}, which needs a block_size")
        if x.rank <= 1 and axis == 1:
            return build.reshape(values, ())
        return arrays.along(build.broadcast(values, [x.shape[axis]]), axis, x.rank)
    axis = build.axis_index(axis, x.rank)
    blocks = arrays.with_size(x.shape, axis, sizes.ceildiv(x.shape[axis], block_size))
    repeated = arrays.repeat_each(expect_shape(values, what, *blocks), axis, block_size)
    return build.narrow(repeated, axis, 0, x.shape[axis])


@importer("MatMulInteger", since=10)
def matmul_integer(
    a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    a_zero_point = None if a_zero_point is None else _by_row(a_zero_point, a)
    b_zero_point = None if b_zero_point is None else _by_column(b_zero_point, b)
    lhs, rhs = _centre(a, a_zero_point), _centre(b, b_zero_point)
    wide = lhs.dtype if lhs.dtype == rhs.dtype else FLOAT32
    return build.matmul(build.cast(lhs, wide), build.cast(rhs, wide))


@importer("QLinearMatMul", since=10)
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    sums = build.cast(matmul_integer(a, b, a_zero_point, b_zero_point), FLOAT32)
    if min(a.rank, b.rank) == 1:
        a_scale, b_scale = (arrays.flatten(x) if x.rank <= 2 else x for x in (a_scale, b_scale))
    else:
        a_scale = _by_row(a_scale, a)
    y_scale, y_zero_point = (_by_row(x, sums) for x in (y_scale, y_zero_point))
    multiplier = widen(a_scale) * widen(b_scale) / widen(y_scale)
    return _quantize(
        sums * build.broadcast(multiplier, sums.shape), y_zero_point, y_zero_point.dtype
    )


def _by_row(values: Tensor, matrix: Tensor) -> Tensor:
    if matrix.rank <= 1 or sizes.product(values.shape) == 1:
        return build.reshape(values, ())
    return values if values.rank > 1 else build.unsqueeze(values, [1])


def _by_column(values: Tensor, matrix: Tensor) -> Tensor:
    return build.reshape(values, ()) if matrix.rank <= 1 else values


@importer("ConvInteger", since=10)
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero_point: Tensor | None = None,
    w_zero_point: Tensor | None = None,
    *,
    window: ConvAttributes,
) -> Tensor:
    return conv(
        _centre(x, None if x_zero_point is None else build.reshape(x_zero_point, ())),
        _centre(w, None if w_zero_point is None else _spread(w_zero_point, "w_zero_point", w, 0)),
        window=window,
    )


@importer("QLinearConv", since=10)
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
    *,
    window: ConvAttributes,
) -> Tensor:
    sums = conv_integer(x, w, x_zero_point, w_zero_point, window=window)
    if bias is not None:
        sums += arrays.along(expect_shape(bias, "B", sums.shape[1]), 1, sums.rank)
    x_scale, y_scale, y_zero_point = (
        build.reshape(s, ()) for s in (x_scale, y_scale, y_zero_point)
    )
    multiplier = x_scale * _spread(w_scale, "w_scale", sums, 1) / y_scale
    return _quantize(build.cast(sums, FLOAT32) * multiplier, y_zero_point, y_zero_point.dtype)
