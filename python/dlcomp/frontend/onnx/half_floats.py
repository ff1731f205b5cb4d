"""Keeps what a float16 or bfloat16 model computes in float32 from one operator to the next.

A CPU has no arithmetic on half floats, so rounding after each operator would cost time as well as
accuracy. Any operator that is not listed here sees rounded values: casts, comparisons and steps do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlcomp.dialects.core import DType, Tensor, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Constant
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.values.kinds import Value

_ARITHMETIC = """
    Abs Add AveragePool BatchNormalization BiasGelu Celu Clip Conv ConvTranspose Cos Div Einsum Elu
    Erf Exp FastGelu Gelu Gemm GlobalAveragePool GlobalMaxPool GroupNormalization HardSigmoid
    HardSwish InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax LpNormalization
    MatMul Max MaxPool Mean Min Mish Mul Neg Pow PRelu QuickGelu Reciprocal ReduceL1 ReduceL2
    ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu Resize Selu Sigmoid
    SimplifiedLayerNormalization Sin SkipLayerNormalization SkipSimplifiedLayerNormalization Softmax
    Softplus Softsign Sqrt Sub Sum Swish Tanh
""".split()  # noqa: SIM905
"""Their one result has the type of their first float operand."""
_MOVING = """
    Concat DepthToSpace Expand Flatten Gather GatherElements Identity Pad Reshape Slice SpaceToDepth
    Split Squeeze Tile Transpose Unsqueeze Where
""".split()  # noqa: SIM905
"""These leave tables and caches narrow: they widen nothing but small constants."""


@dataclass(frozen=True)
class Unrounded:
    """Stands for a tensor of half floats."""

    wide: Tensor
    dtype: DType


Held = Value | Unrounded | None


def rounded(value: Held) -> Value | None:
    return build.cast(value.wide, value.dtype) if isinstance(value, Unrounded) else value


def _is_half(value: Held) -> bool:
    is_tensor = isinstance(value, Tensor | Unrounded)
    return is_tensor and dtypes.working_type(value.dtype) != value.dtype  # type: ignore[union-attr]


def in_float32(
    operator: str,
    output_count: int,
    inputs: Sequence[Held],
    compute: Callable[[list[Value | None]], Sequence[Held]],
) -> Sequence[Held] | None:
    """The node's results, unless it has to be computed on rounded values."""
    floats = [
        x for x in inputs if isinstance(x, Tensor | Unrounded) and dtypes.kind(x.dtype) == "float"
    ]
    halves = [*filter(_is_half, floats)]
    if not floats or not _is_half(floats[0]) or len({x.dtype for x in halves}) > 1:
        return None
    if operator in _MOVING:
        stored = [x for x in halves if isinstance(x, Tensor)]
        if stored == halves or not all(producer(x, Constant) for x in stored):
            return None
    elif operator not in _ARITHMETIC or output_count > 1:
        return None
    if len(halves) < len(floats) and operator not in ("Pow", "Resize"):
        return None  # The operator's importer decides whether the types may differ.
    wide = [
        x.wide if isinstance(x, Unrounded) else widen(x) if isinstance(x, Tensor) else x
        for x in inputs
    ]
    return [Unrounded(x, floats[0].dtype) if isinstance(x, Tensor) else x for x in compute(wide)]
