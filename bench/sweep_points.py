"""The sweep's points: models of one operator, in usual sizes and in awkward ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dlcomp.cli.check.compare import Arrays

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Point:
    operator: str
    inputs: Sequence[Shape]
    constants: Sequence[Shape | list[float] | None] = ()
    """The operands after the inputs: the shape of seeded weights, values, or a gap."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fixed_axes: Sequence[int] = (1,)
    """Those that stay fixed in the dynamic form."""

    def __str__(self) -> str:
        operands = ["x".join(map(str, x)) for x in (*self.inputs, *self.constants) if x]
        attributes = [f"{name}={value}" for name, value in self.attributes.items()]
        return " ".join([self.operator, *operands, *(x.replace(" ", "") for x in attributes)])

    def feed(self) -> Arrays:
        random = np.random.default_rng(0)
        return {f"x{n}": random.standard_normal(x, np.float32) for n, x in enumerate(self.inputs)}

    def model(self, *, is_dynamic: bool) -> onnx.ModelProto:
        def port(name: str, shape: Shape) -> onnx.ValueInfoProto:
            fixed = {axis % len(shape) for axis in self.fixed_axes}
            axes = [f"s{n}" if is_dynamic and n not in fixed else x for n, x in enumerate(shape)]
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, axes)

        def constant(name: str, given: Shape | list[float]) -> onnx.TensorProto:
            if isinstance(given, tuple):
                weights = np.random.default_rng(1).standard_normal(given, np.float32)
                return numpy_helper.from_array(weights / math.sqrt(weights[0].size), name)
            return numpy_helper.from_array(np.array(given, np.float32), name)

        ports = [port(f"x{n}", shape) for n, shape in enumerate(self.inputs)]
        names = [f"c{n}" if x else "" for n, x in enumerate(self.constants)]
        constants = [constant(name, x) for name, x in zip(names, self.constants) if x]
        operands = [*(x.name for x in ports), *names]
        node = helper.make_node(self.operator, operands, ["y"], **self.attributes)
        result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph([node], "point", ports, [result], constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def conv(
    channels: int,
    features: int,
    window: Shape,
    space: Shape,
    stride: int = 1,
    group: int = 1,
    dilation: int = 1,
) -> Point:
    rank, pads = len(space), [dilation * (taps - 1) // 2 for taps in window]
    given = {"strides": [stride] * rank, "dilations": [dilation] * rank}
    attributes: dict[str, object] = {name: x for name, x in given.items() if x[0] > 1}
    attributes |= {"group": group} if group > 1 else {}
    attributes |= {"pads": 2 * pads} if any(pads) and stride < max(window) else {}
    weights = features, channels // group, *window
    return Point("Conv", [(1, channels, *space)], [weights, (features,)], attributes)


def convolutions() -> Iterator[Point]:
    yield conv(320, 256, (3, 3), (33, 33), dilation=18)
    for channels, features in (1, 1), (1, 8), (3, 16), (8, 3), (12, 24), (17, 33), (32, 1):
        yield conv(channels, features, (3, 3), (160, 200))
    for channels, features, side in (3, 32, 320), (16, 32, 160), (24, 40, 112), (128, 256, 28):
        yield conv(channels, features, (3, 3), (side, side), stride=2)
    for channels, side in (64, 56), (256, 14), (512, 7):
        yield conv(channels, channels, (3, 3), (side, side))
    for channels, features, side in (4, 4, 200), (24, 144, 56), (100, 50, 38), (960, 160, 7):
        yield conv(channels, features, (1, 1), (side, side))
    yield conv(256, 512, (1, 1), (28, 28), stride=2)
    yield conv(24, 12, (2, 2), (160, 200))
    yield conv(32, 32, (5, 5), (40, 40))
    yield conv(3, 64, (7, 7), (224, 224), stride=2)
    yield conv(64, 64, (1, 7), (17, 17))
    yield conv(64, 64, (7, 1), (17, 17))
    for channels, features, taps, side in (3, 96, 4, 224), (3, 192, 16, 224), (96, 192, 2, 56):
        yield conv(channels, features, (taps, taps), (side, side), stride=taps)
    for dilation in 2, 12:
        yield conv(64, 64, (3, 3), (33, 33), dilation=dilation)
    for channels, taps, side, stride in (3, 3, 200, 1), (32, 3, 112, 1), (72, 5, 56, 2):
        yield conv(channels, channels, (taps, taps), (side, side), stride, group=channels)
    yield conv(384, 384, (7, 7), (14, 14), group=384)
    yield conv(96, 96, (3, 3), (33, 33), group=96, dilation=4)
    yield conv(16, 32, (3, 3), (56, 56), group=16)
    for channels, group in (64, 2), (96, 4), (128, 16), (128, 32), (64, 32):
        yield conv(channels, channels, (3, 3), (28, 28), group=group)
    yield conv(120, 240, (1, 1), (28, 28), group=3)
    yield conv(1, 256, (10,), (16000,), stride=5)
    yield conv(80, 256, (3,), (500,))
    yield conv(256, 256, (3,), (1000,), stride=2)
    yield conv(64, 64, (7,), (2000,), dilation=3)
    yield conv(256, 256, (31,), (300,), group=256)
    yield conv(384, 384, (64,), (100,), group=8)
    yield conv(8, 16, (3, 3, 3), (8, 32, 32))


def transposed_convolutions() -> Iterator[Point]:
    for channels, features, taps, side in (64, 32, 2, 56), (24, 1, 2, 160), (64, 64, 4, 28):
        attributes = {"strides": [2, 2], "pads": [taps // 2 - 1] * 4}
        weights = channels, features, taps, taps
        yield Point("ConvTranspose", [(1, channels, side, side)], [weights], attributes)
    yield Point("ConvTranspose", [(1, 128, 200)], [(128, 64, 16)], {"strides": [8], "pads": [4, 4]})


def matmuls() -> Iterator[Point]:
    for rows, depth, columns in (
        *((1, 768, 3072), (1, 2048, 10), (3, 384, 384), (7, 1024, 1024), (49, 768, 768)),
        *((197, 192, 577), (1000, 17, 33), (4096, 64, 1), (3136, 96, 384), (512, 4096, 64)),
    ):
        yield Point("MatMul", [(1, rows, depth)], [(depth, columns)], fixed_axes=[-1])
    for batch, rows, depth, columns in (
        *((12, 128, 64, 128), (192, 49, 32, 49), (8, 1, 500, 64), (1, 300, 300, 300)),
        (1000, 4, 4, 4),
    ):
        operands = [(batch, rows, depth), (batch, depth, columns)]
        yield Point("MatMul", operands, fixed_axes=[1, 2])


def resizes() -> Iterator[Point]:
    for mode, scale, channels, side in (
        *(("nearest", 2, 64, 40), ("nearest", 8, 24, 20), ("nearest", 0.5, 3, 400)),
        *(("linear", 2, 64, 40), ("linear", 4, 21, 64), ("linear", 0.4, 3, 500)),
        *(("linear", 1.5, 1, 300), ("cubic", 2, 8, 64)),
    ):
        scales = [1, 1, scale, scale]
        yield Point("Resize", [(1, channels, side, side)], [None, scales], {"mode": mode})


def poolings() -> Iterator[Point]:
    for operator, taps, stride, channels, side in (
        *(("MaxPool", 3, 2, 64, 112), ("MaxPool", 2, 2, 24, 200), ("MaxPool", 2, 2, 1, 400)),
        *(("MaxPool", 5, 1, 128, 20), ("MaxPool", 13, 1, 128, 20)),
        *(("AveragePool", 3, 1, 64, 56), ("AveragePool", 2, 2, 128, 56)),
        ("AveragePool", 7, 7, 20, 56),
    ):
        pads = [taps // 2 if taps > stride else 0] * 4
        attributes = {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "pads": pads}
        yield Point(operator, [(1, channels, side, side)], attributes=attributes)
    yield Point("GlobalAveragePool", [(1, 1280, 7, 7)])
    yield Point("GlobalAveragePool", [(1, 24, 160, 200)])
    yield Point("GlobalMaxPool", [(1, 512, 500)])


def transposes() -> Iterator[Point]:
    for shape, perm, fixed in (
        *(((1, 3, 300, 400), (0, 2, 3, 1), 1), ((1, 300, 400, 3), (0, 3, 1, 2), 3)),
        *(((1, 96, 56, 56), (0, 2, 3, 1), 1), ((1, 56, 56, 96), (0, 3, 1, 2), 3)),
        *(((1, 197, 12, 64), (0, 2, 1, 3), 3), ((1, 197, 12, 64), (0, 2, 3, 1), 3)),
        *(((1, 700, 500), (0, 2, 1), 0), ((1, 2, 58, 28, 28), (0, 2, 1, 3, 4), 1)),
    ):
        yield Point("Transpose", [shape], attributes={"perm": perm}, fixed_axes=[fixed])


def concats() -> Iterator[Point]:
    cases: list[tuple[int, list[Shape]]] = [
        (1, [(1, 64, 80, 80), (1, 128, 80, 80)]),
        (1, [(1, 3, 100, 100)] * 4),
        (2, [(1, 12, 500, 64), (1, 12, 1, 64)]),
        (2, [(1, 8400, 4), (1, 8400, 1), (1, 8400, 80)]),
        (3, [(1, 200, 200, 1)] * 2),
    ]
    for axis, shapes in cases:
        yield Point("Concat", shapes, attributes={"axis": axis}, fixed_axes=[axis])


POINTS = [
    *(*convolutions(), *transposed_convolutions(), *matmuls()),
    *(*resizes(), *poolings(), *transposes(), *concats()),
]
