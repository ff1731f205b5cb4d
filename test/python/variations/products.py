"""Recipes for products, windows, resampling and recurrent layers."""

import numpy as np

from variations.draw import recipe
from variations.pointwise import named


def matrices(d):
    batch, (rows, depth, columns) = d.shape(0, 2), d.shape(3, 3)
    left = [depth] if d.chance(0.2) else [*d.narrowed(batch), rows, depth]
    return left, [depth] if d.chance(0.2) else [*d.narrowed(batch), depth, columns]


@recipe("MatMul")
def matmul(d):
    return named(d, *map(d.tensor, matrices(d)))


@recipe("MatMulInteger")
def matmul_integer(d):
    (left, right), other = matrices(d), d.choice(["i1", "u1"])
    columns = d.choice([[], right[-1:]]) if len(right) == 2 else []
    zeros = d.maybe(d.tensor([])), d.maybe(d.tensor(columns, other))
    return named(d, d.wild(left), d.tensor(right, other), *zeros)


@recipe("Gemm")
def gemm(d):
    (rows, depth, columns), flips = d.shape(3, 3), d.ints(2, 0, 1)
    a, b = d.tensor([rows, depth]), d.tensor([depth, columns])
    a, b = (x.T.copy() if flip else x for x, flip in zip((a, b), flips))
    c = d.tensor(d.narrowed([rows, columns])) if d.opset < 11 or d.chance() else None
    factors = {name: d.maybe(0.0, 2.0, 3.0) for name in ("alpha", "beta")}
    return named(d, a, b, c, transA=flips[0], transB=flips[1], **factors)


@recipe("Einsum")
def einsum(d):
    extents, batch = {label: d.size() for label in "abCd"}, d.shape(0, 2)
    terms = ["".join(d.choices("abCd", k=d.randint(0, 3))) for _ in range(d.randint(1, 3))]
    dots = d.choice(["", "..."])
    inputs = [d.tensor(batch * bool(dots) + [extents[x] for x in term]) for term in terms]
    used = sorted(set("".join(terms)))
    result = "->" + dots + "".join(d.sample(used, d.randint(0, len(used))))
    equation = ",".join(dots + term for term in terms) + d.choice(["", result, result])
    return named(d, inputs, equation=equation or "->")


def window(d, rank, can_dilate=True):
    """The attributes of a sliding window, and spatial sizes that hold it."""
    kernel, auto_pad = d.ints(rank, 1, 4), d.maybe(None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    can_dilate &= "dilations" in d.schema.attributes and "SAME" not in (auto_pad or "")
    dilations = d.maybe(d.ints(rank, 1, 3)) if can_dilate else None
    spans = [(width - 1) * gap + 1 for width, gap in zip(kernel, dilations or [1] * rank)]
    pads = None if auto_pad else d.maybe([d.randrange(width) for width in kernel * 2])
    attributes = {"kernel_shape": kernel, "auto_pad": auto_pad, "dilations": dilations}
    attributes |= {"pads": pads, "strides": d.maybe(d.ints(rank, 1, 3))}
    return attributes, [span + d.randint(0, 12 // rank) for span in spans]


@recipe("Conv ConvInteger ConvTranspose")
def convolution(d):
    rank, groups, depth, features = d.choice([1, 2, 2, 3]), d.randint(1, 3), d.size(1), d.size(1)
    attributes, space = window(d, rank)
    kernel, x = (
        attributes["kernel_shape"],
        d.tensor([d.choice([0, 1, 1, 2]), depth * groups, *space]),
    )
    attributes |= {"kernel_shape": d.maybe(kernel), "group": groups}
    w, bias = d.tensor([features * groups, depth, *kernel]), d.maybe(d.tensor([features * groups]))
    if d.operator == "ConvInteger":
        return named(d, x, w, d.maybe(d.tensor([])), d.maybe(d.tensor([])), **attributes)
    if d.operator == "ConvTranspose":
        w, strides = d.tensor([depth * groups, features, *kernel]), attributes["strides"]
        attributes["output_padding"] = strides and d.maybe([d.randrange(n) for n in strides])
        if any(step > width for step, width in zip(strides or (), kernel)):
            attributes["auto_pad"] = None  # SAME would need less than no padding.
        if d.chance(0.25):
            steps = zip(space, strides or [1] * rank, kernel)
            wanted = [max((n - 1) * step + width - d.randint(0, 3), 1) for n, step, width in steps]
            attributes |= {"output_shape": wanted, "pads": None}
    return named(d, x, w, bias, **attributes)


@recipe("MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool GlobalLpPool")
def pooling(d):
    attributes, space = window(d, d.choice([1, 2, 2, 3]))
    attributes |= {name: d.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
    x = d.tensor([d.size(), d.size(1), *space])
    return named(d, x, **attributes, p=d.maybe(1, 3), outputs=d.randint(1, 2))


@recipe("Resize Upsample")
def resize(d):
    x = d.tensor([d.randint(1, 2), d.randint(1, 3), *d.ints(2, 1, 9)])
    modes = ["nearest", "linear", "cubic"][: 2 + (d.opset >= 11)]
    mode = d.choice(modes) if d.dtype.kind == "f" else "nearest"  # ONNX does not say how to round.
    least = 1 if d.operator == "Upsample" else 0
    scales = [1, 1, *(max(d.choice([0.4, 0.5, 0.75, 1, 1.5, 1.7, 2, 3]), least) for _ in "hw")]
    values = {"X": x, "mode": mode, "scales": np.float32(scales)}
    if d.opset < 11:
        return values
    mappings = ["pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    mapping = d.maybe(*mappings, *["half_pixel_symmetric"] * (d.opset >= 19))
    absent = np.float32([]) if d.opset < 13 or d.chance(0.3) else None
    corners = [0, 0, d.uniform(-0.2, 0.4), d.uniform(0, 0.4), 1, 1, d.uniform(0.6, 1.2), 0.9]
    if d.chance():
        values |= {"scales": absent, "sizes": [*x.shape[:2], *d.ints(2, 1, 12)]}
    return values | {
        "roi": np.float32(corners) if mapping == "tf_crop_and_resize" else absent,
        "coordinate_transformation_mode": mapping,
        "nearest_mode": d.maybe("round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": d.maybe(-0.5),
        "exclude_outside": d.flag() if mode == "cubic" else None,
        "antialias": None if mode == "nearest" else d.flag(),
        "extrapolation_value": d.maybe(3.0),
    }


@recipe("GridSample")
def grid_sample(d):
    d.dtype = d.type_of(1)
    rank, batch = d.choice([2, 2, 3]) if d.opset >= 20 else 2, d.randint(1, 2)
    x = d.tensor([batch, d.size(1), *d.ints(rank, 1, 6)])
    grid = d.tensor([batch, *d.ints(rank, 1, 4), rank])
    modes = ["linear", "cubic"] if d.opset >= 20 else ["bilinear", "bicubic"]
    mode, padding = d.maybe("nearest", *modes[: 4 - rank]), d.maybe("border", "reflection")
    return named(d, x, grid, mode=mode, padding_mode=padding, align_corners=d.flag())


@recipe("RoiAlign")
def roi_align(d):
    x, count = d.tensor([2, d.size(1), *d.ints(2, 1, 9)]), d.size()
    corner = d.tensor([count, 2]) * 2 + 2
    boxes = np.concatenate([corner, corner + d.positive([count, 2]) * 3], 1)
    attributes = {name: d.maybe(2, 3) for name in ("output_height", "output_width")}
    attributes |= {"sampling_ratio": d.maybe(1, 2), "spatial_scale": d.maybe(0.5)}
    attributes["coordinate_transformation_mode"] = d.maybe("output_half_pixel")
    return named(d, x, boxes, d.ints(count, 0, 1), mode=d.maybe("max"), **attributes)


@recipe("NonMaxSuppression")
def suppression(d):
    batch, classes, count = d.randint(1, 2), d.randint(1, 3), d.size()
    limits = d.maybe([0], [2], [99]), d.maybe(np.float32([0.2])), d.maybe(np.float32([0.1]))
    centred = d.flag()
    boxes = (d.positive if centred else d.tensor)([batch, count, 4])
    return named(d, boxes, d.tensor([batch, classes, count]), *limits, center_point_box=centred)


@recipe("Det")
def determinant(d):
    return named(d, d.tensor([*d.shape(0, 2), *[d.randint(1, 5)] * 2]))


@recipe("DFT")
def fourier(d):
    is_onesided, shape = d.flag(), d.shape(2, 3, least=1)
    x = d.tensor([*shape, 1 if is_onesided else d.randint(1, 2)])
    length, axis = d.maybe(np.int64(d.size(1))), d.maybe(np.int64(d.randint(1, len(shape) - 1)))
    inverse = None if is_onesided else d.flag()
    return named(d, x, length, axis=axis, onesided=is_onesided, inverse=inverse)


@recipe("STFT")
def short_time_fourier(d):
    length, is_onesided = d.size(1), d.randrange(2)
    x = d.tensor([d.size(1), length + d.randint(0, 20), 1 if is_onesided else d.randint(1, 2)])
    inputs = x, np.int64(d.size(1)), d.maybe(d.tensor([length])), np.int64(length)
    return named(d, *inputs, onesided=is_onesided)


@recipe("RNN GRU LSTM")
def recurrent(d):
    d.dtype = d.choice(["f4", "f2"])  # ONNX Runtime has no doubles; the reference ignores lengths.
    time, batch, features, hidden = d.ints(4, 1, 5)
    direction = d.maybe("reverse", "bidirectional")
    count, width = (
        1 + (direction == "bidirectional"),
        {"R": 1, "G": 3, "L": 4}[d.operator[0]] * hidden,
    )
    inputs = [d.tensor([time, batch, features])]
    inputs += [d.tensor([count, width, depth]) / 2 for depth in (features, hidden)]
    optional = [d.tensor([count, 2 * width]), np.int32(d.ints(batch, 0, time))]
    optional += [d.tensor([count, batch, hidden]) for _ in "hc"] + [d.tensor([count, 3 * hidden])]
    attributes = {"hidden_size": hidden, "direction": direction, "clip": d.maybe(None, 0.8)}
    attributes |= {"linear_before_reset": d.flag(), "input_forget": d.flag()}
    return named(d, *inputs, *map(d.maybe, optional), **attributes, outputs=d.randint(1, 3))


@recipe("Attention")
def attention(d):
    batch, shared, ratio = d.ints(3, 1, 2)
    queries, keys, depth, width, past = *d.shape(4, 4, least=1), d.maybe(d.size())
    shapes = [(shared * ratio, queries, depth), (shared, keys, depth), (shared, keys, width)]
    values = {"is_causal": d.flag(), "scale": d.maybe(0.5), "softcap": d.maybe(None, 2.0)}
    if d.chance():
        inputs = [d.tensor([batch, length, heads * size]) for heads, length, size in shapes]
        values |= {"q_num_heads": shared * ratio, "kv_num_heads": shared}
    else:
        inputs = [d.tensor([batch, *shape]) for shape in shapes]
    mask = [*d.narrowed([batch, shared * ratio]), queries, keys + (past or 0)]
    inputs.append(d.maybe(d.tensor(mask), d.tensor(mask, "?")))
    if past is not None:
        inputs += [d.tensor([batch, shared, past, size]) for size in (depth, width)]
        values |= {"outputs": d.randint(3, 4), "qk_matmul_output_mode": d.randrange(4)}
    return named(d, *inputs, **values)


@recipe("RotaryEmbedding")
def rotary(d):
    batch, heads, length, half = d.ints(4, 1, 4)
    turned, positions = d.randint(1, half), d.maybe(d.numbers.integers(0, 9, [batch, length]))
    x = d.tensor(d.choice([[batch, heads, length, 2 * half], [batch, length, heads * 2 * half]]))
    table = [batch, length, turned] if positions is None else [9, turned]
    inputs = x, d.tensor(table), d.tensor(table), positions
    return named(d, *inputs, interleaved=d.flag(), num_heads=heads, rotary_embedding_dim=2 * turned)
