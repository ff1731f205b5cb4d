"""Fourier transforms, as matmuls, and the tables that go with them.

A complex number is a last axis of size 2, and a real one of size 1.
"""

import math

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape, expect_shape, shape_of
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.onnx.values.static import static_int

_LONGEST_DIRECT = 512
"""A longer transform is split into two shorter ones, if its length is known and has a factor."""


@importer("DFT", since=17)
@in_working_type
def dft_along_attribute(
    x: Tensor,
    dft_length: Tensor | None = None,
    *,
    axis: int = 1,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    if build.axis_index(axis, x.rank) == x.rank - 1:
        raise DlcompError("axis cannot be the last, which holds the real and imaginary parts")
    signals = arrays.move_axis(x, axis, -2)
    *outer, given, parts = signals.shape
    is_half_spectrum = inverse and onesided
    length = 2 * (given - 1) if is_half_spectrum else given
    length = length if dft_length is None else build.item(dft_length)
    signals = build.reshape(signals, [sizes.product(outer), given, parts])

    if is_half_spectrum:
        # Each frequency stands for its mirror image too, unless it is its own.
        index = arrays.arange(sizes.minimum(given, sizes.maximum(length // 2 + 1, 0)))
        is_own = build.equal(build.rem(2 * index, length), 0)
        weights = build.select(is_own, build.scalar(1, x.dtype), 2)
        doubled = build.narrow(signals, 1, 0, index.shape[0]) * arrays.along(weights, 1, 3)
        y = build.narrow(_fourier(doubled, length, 1), 2, 0, 1)
    else:
        y = _fourier(signals, length, 1 if inverse else -1, onesided=onesided)
    y = build.reshape(y / length if inverse else y, [*outer, *y.shape[1:]])
    return arrays.move_axis(y, -2, axis)


@importer("DFT", since=20)
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    index = -2 if axis is None else static_int(axis, "axis")
    return dft_along_attribute(x, dft_length, axis=index, inverse=inverse, onesided=onesided)


@importer("STFT", since=17)
@in_working_type
def stft(
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: bool = True,
) -> Tensor:
    if signal.rank == 2:  # PyTorch exports a real signal so, and ONNX Runtime takes it.
        signal = build.unsqueeze(signal, [2])
    batch, samples, parts = shape_of(signal, "signal", 3)
    length = samples if window is None else shape_of(window, "window", 1)[0]
    length, step = (
        length if frame_length is None else build.item(frame_length),
        build.item(frame_step),
    )
    build.check(sizes.less_equal(1, step), "frame_step must be positive, but is {}", step)
    message = "a frame of {} samples is longer than the signal of {}"
    build.check(sizes.less_equal(length, samples), message, length, samples)

    count = sizes.floordiv(samples - length, step) + 1
    frames = arrays.take(signal, build.iota([count, 1]) * step + arrays.arange(length), 1)
    if window is not None:
        frames *= arrays.along(expect_shape(window, "window", length), 2, 4)
    frames = build.reshape(frames, [batch * count, length, parts])
    spectra = _fourier(frames, length, -1, onesided=onesided)
    return build.reshape(spectra, [batch, count, *spectra.shape[1:]])


def _fourier(x: Tensor, length: Size, sign: int, *, onesided: bool = False) -> Tensor:
    """`sum(x[:, j] * exp(sign * 2πi * j * k / length))` over `j` below `length`, for each `k`."""
    batch, given, parts = x.shape
    build.check(sizes.less_equal(1, length), "cannot transform a signal of length {}", length)
    is_number = sizes.less_equal(1, parts) * sizes.less_equal(parts, 2)
    build.check(is_number, "the last axis must have size 1 or 2, but has {}", parts)
    _, bins = checked_shape([batch, length // 2 + 1 if onesided else length])
    rows = _balanced_factor(length) if isinstance(length, int) and length > _LONGEST_DIRECT else 1
    if rows == 1:
        x = build.narrow(x, 1, 0, sizes.minimum(given, length))
        turns = _rotations(x.shape[1], parts, bins, length, sign, x.dtype)
        return build.contract("bjc,jckd->bkd", x, turns)

    # Cooley and Tukey: transform the columns of a matrix, turn each element, transform the rows.
    columns = length // rows
    matrix = build.reshape(arrays.pad_end(x, 1, length), [batch, rows, columns, parts])
    matrix = build.reshape(arrays.move_axis(matrix, 2, 1), [batch * columns, rows, parts])
    matrix = build.reshape(_fourier(matrix, rows, sign), [batch, columns, rows, 2])
    turns = _rotations(columns, 2, rows, length, sign, x.dtype)
    matrix = build.contract("bjkc,jckd->bkjd", matrix, turns)
    matrix = _fourier(build.reshape(matrix, [batch * rows, columns, 2]), columns, sign)
    matrix = arrays.move_axis(build.reshape(matrix, [batch, rows, columns, 2]), 2, 1)
    return build.narrow(build.reshape(matrix, [batch, length, 2]), 1, 0, bins)


def _balanced_factor(number: int) -> int:
    return next(
        x for x in range(min(math.isqrt(number), _LONGEST_DIRECT), 0, -1) if number % x == 0
    )


def _rotations(
    count: Size, parts: Size, bins: Size, length: Size, sign: int, dtype: DType
) -> Tensor:
    """[j, c, k, d]: what part `c` of a number gives to part `d` when turned by `j * k / length`."""
    j, c, k, d = (build.iota([count, parts, bins, 2], axis) for axis in range(4))
    # Angles are whole multiples of a quarter step, so they lose nothing however large they grow.
    circle = 4 * length
    cosines = build.cos(arrays.arange(circle, FLOAT64) * math.tau / circle)
    angles = build.rem(build.absolute(4 * sign * j * k + (c - d) * length), circle)
    return arrays.take(build.cast(cosines, dtype), angles)


@importer("MelWeightMatrix", since=17)
def mel_weight_matrix(
    num_mel_bins: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge_hertz: Tensor,
    upper_edge_hertz: Tensor,
    *,
    output_datatype: DType = FLOAT32,
) -> Tensor:
    bands, length = checked_shape([build.item(num_mel_bins), build.item(dft_length)])
    rate, lowest, highest = (
        build.cast(build.reshape(x, ()), FLOAT64)
        for x in (sample_rate, lower_edge_hertz, upper_edge_hertz)
    )
    low, high = build.log1p(lowest / 700), build.log1p(highest / 700)
    mels = low + arrays.arange(bands + 2, FLOAT64) * (high - low) / (bands + 2)
    edges = build.floor((length + 1) * 700 * build.expm1(mels) / rate)
    fits = build.reduce(arrays.in_range(edges, 0, length // 2 + 1), "min", None)
    build.check(build.item(fits), "the bands must lie between 0 and half the sample rate")

    left, peak, right = (build.narrow(edges, 0, start, bands) for start in range(3))
    index = build.cast(build.iota([length // 2 + 1, 1]), FLOAT64)
    rising = (index - peak) / build.maximum(peak - left, 1)
    falling = (peak - index) / build.maximum(right - peak, 1)
    return build.cast(build.maximum(1 + build.minimum(rising, falling), 0), output_datatype)
