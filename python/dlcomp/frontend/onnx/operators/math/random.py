"""Operators that draw random numbers."""

from dataclasses import dataclass
from functools import partial

from dlcomp.dialects.core import DType, Sizes, Tensor
from dlcomp.dialects.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.nn import arrays, random
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, Node, importer


@dataclass(frozen=True, kw_only=True)
class Uniform(AttributeGroup):
    low: float = 0.0
    high: float = 1.0
    seed: float | None = None

    def draw(self, shape: Sizes, dtype: DType) -> Tensor:
        unit = random.uniform(shape, dtype, self.seed)
        return build.cast(self.low + (self.high - self.low) * unit, dtype)


@dataclass(frozen=True, kw_only=True)
class Normal(AttributeGroup):
    mean: float = 0.0
    scale: float = 1.0
    seed: float | None = None

    def draw(self, shape: Sizes, dtype: DType) -> Tensor:
        return build.cast(self.mean + self.scale * random.normal(shape, dtype, self.seed), dtype)


@importer("RandomUniform")
def random_uniform(*, shape: Ints, dtype: DType = FLOAT32, source: Uniform) -> Tensor:
    return source.draw(shape, dtype)


@importer("RandomUniformLike")
def random_uniform_like(x: Tensor, *, dtype: DType | None = None, source: Uniform) -> Tensor:
    return source.draw(x.shape, dtype or x.dtype)


@importer("RandomNormal")
def random_normal(*, shape: Ints, dtype: DType = FLOAT32, source: Normal) -> Tensor:
    return source.draw(shape, dtype)


@importer("RandomNormalLike")
def random_normal_like(x: Tensor, *, dtype: DType | None = None, source: Normal) -> Tensor:
    return source.draw(x.shape, dtype or x.dtype)


@importer("Bernoulli", since=15)
def bernoulli(x: Tensor, *, dtype: DType | None = None, seed: float | None = None) -> Tensor:
    chances = widen(x)
    return build.cast(
        build.less(random.uniform(x.shape, chances.dtype, seed), chances), dtype or x.dtype
    )


@importer("Multinomial", since=7)
def multinomial(
    x: Tensor, *, dtype: DType = INT32, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    batch, classes = arrays.shape_of(x, "the input", 2)
    build.check(sizes.less_equal(1, classes), "there are no classes to choose from")
    logits = build.cast(x, FLOAT64)
    odds = build.exp(logits - build.reduce(logits, "max", [1], keepdims=True))
    bounds = build.unsqueeze(build.cumulative(odds, "sum", 1), [1])
    points = random.uniform((batch, sample_size, 1), FLOAT64, seed) * build.narrow(
        bounds, 2, classes - 1, 1
    )
    return build.reduce(build.cast(build.less_equal(bounds, points), dtype), "sum", [2])


@importer("Dropout", since=7)
def dropout_in_inference(x: Tensor, *, node: Node, ratio: float = 0.5) -> list[Tensor]:
    return [x, build.full(x.shape, 1, BOOL if node.opset >= 10 else x.dtype)]


@importer("Dropout", since=12)
def dropout(
    x: Tensor,
    ratio: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> list[Tensor]:
    drop = partial(random.dropout, x, ratio, seed)
    is_training = 0 if training_mode is None else build.item(training_mode)
    return control.cond(is_training, drop, lambda: [x, build.full(x.shape, True, BOOL)])
