"""Fourier transforms, and the tables that go with them.

A complex number is a last axis of size 2, and a real one of size 1.
"""

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, FLOAT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import checked_shape, expect_shape, shape_of
from dlcomp.frontend.nn.fourier import fourier
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer
from dlcomp.frontend.onnx.values.static import static_int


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
    given = x.shape[axis]
    length = 2 * (given - 1) if inverse and onesided else given
    length = length if dft_length is None else build.item(dft_length)
    y = fourier(x, axis, length, inverse=inverse, onesided=onesided)
    return y / length if inverse else y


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
    samples = shape_of(signal, "signal", 3)[1]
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
    return fourier(frames, 2, length, onesided=onesided)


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
