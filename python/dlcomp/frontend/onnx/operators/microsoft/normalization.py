"""Layer normalization, together with the sums that come before it in a transformer."""

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import FLOAT32, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.nn.normalization import inverse_root_mean_square, standardize
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.operators.layers.normalization import NormAttributes, rms_normalization
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import importer


@importer("SkipLayerNormalization", domain=DOMAIN)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = _sum(x, skip, bias)
    mean = build.exact_mean(total, [-1], keepdims=True)
    inverse = inverse_root_mean_square(total - mean, -1, epsilon)
    statistics = build.cast(mean, FLOAT32), build.cast(inverse, FLOAT32)
    y = _normalize(total, gamma, beta, epsilon)
    return build.cast(y, x.dtype), *statistics, build.cast(total, x.dtype)


@importer("SkipSimplifiedLayerNormalization", domain=DOMAIN)
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = _sum(x, skip, bias)
    y, inverse = simplified_layer_normalization(
        total, widen(gamma), epsilon=epsilon, stash_type=total.dtype
    )
    mean = build.full(inverse.shape, 0, FLOAT32)
    return build.cast(y, x.dtype), mean, build.cast(inverse, FLOAT32), build.cast(total, x.dtype)


@importer("SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: DType = FLOAT32
) -> tuple[Tensor, Tensor]:
    """ONNX Runtime puts it in the default domain."""
    y = rms_normalization(x, scale, norm=NormAttributes(axis=axis, epsilon=epsilon))
    return y, build.cast(inverse_root_mean_square(widen(x), axis, epsilon), stash_type)


@importer("EmbedLayerNormalization", domain=DOMAIN)
def embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    """`mask_index_type` only tells shape inference whether there is a second output."""
    batch, length = shape_of(input_ids, "input_ids", 2)
    hidden = shape_of(word_embedding, "word_embedding", 2)[1]

    def embed(table: Tensor, ids: Tensor, what: str) -> Tensor:
        table = expect_shape(table, f"the {what} embedding", None, hidden)
        ids = arrays.check_within(ids, f"the {what} ids", 0, table.shape[0] - 1)
        return build.broadcast(widen(arrays.take(table, ids)), [batch, length, hidden])

    positions = arrays.arange(length) if position_ids is None else position_ids
    total = embed(word_embedding, input_ids, "word") + embed(
        position_embedding, positions, "position"
    )
    if segment_ids is not None and segment_embedding is not None:
        total += embed(segment_embedding, segment_ids, "segment")
    elif segment_ids is not None or segment_embedding is not None:
        raise DlcompError("segment_ids and segment_embedding must be given together")
    mask = build.full([batch, length], 0, INT32) if mask is None else mask
    flags = build.cast(build.equal(expect_shape(mask, "mask", batch, length), 1), INT32)
    y, dtype = _normalize(total, gamma, beta, epsilon), word_embedding.dtype
    return build.cast(y, dtype), build.reduce(flags, "sum", [1]), build.cast(total, dtype)


def _sum(x: Tensor, *others: Tensor | None) -> Tensor:
    addends = [build.broadcast(widen(other), x.shape) for other in others if other is not None]
    return arrays.total([widen(x), *addends])


def _normalize(x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    y = standardize(x, x.rank - 1, epsilon) * widen(expect_shape(gamma, "gamma", x.shape[-1]))
    return y if beta is None else y + widen(expect_shape(beta, "beta", x.shape[-1]))
