"""Puts steps together into graphs, with control flow around some of them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from onnx import helper

from random_graphs import hostile, movement, pointwise, products, quantized, reductions
from random_graphs.draft import (
    BF16,
    BOOL,
    F16,
    F32,
    I64,
    MOST_ELEMENTS,
    RUNS,
    Draft,
    Extent,
    per_run,
    require,
    volume,
)

_ATTEMPTS = 12
SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33)


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    runs: list
    """The inputs of each run, by name."""
    hostile_runs: tuple = ()
    has_long_axis: bool = False

    def __repr__(self):
        return onnx.printer.to_text(self.model)


def as_model(graph):
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _advance(draft, x, steps, accept=lambda _: True):
    """`x` itself, if no step was found that fits."""
    weighted = [step for step, weight in steps.items() for _ in range(weight)]
    attempts = (draft.attempt(draft.pick(*weighted), x, accept) for _ in range(_ATTEMPTS))
    return next(filter(None, attempts), x)


def _same_type_again(draft, x):
    return _advance(draft, x, PLAIN if draft.chance(0.9) else ALL, _has_type_of(x))


def _has_type_of(x):
    return lambda y: (y.dtype, y.shape) == (x.dtype, x.shape)


def branch(draft, x):
    truths = [draft.chance(0.5) for _ in range(RUNS)]
    if draft.chance(0.2):
        truths, flag = [truths[0]] * RUNS, draft.constant(truths[0], BOOL)
    else:
        flag = draft.input((), BOOL, truths)
    shared, graphs, results = draft.pick("Abs", "Identity"), [], []
    for _ in range(2):
        with draft.subgraph() as finish:
            start = draft.op(shared, x, rounds=False)
            y = _advance(draft, start, PLAIN, lambda y: (y.dtype, y.rank) == (x.dtype, x.rank))
            graphs.append(finish([], [y]))
            results.append(y)
    axes = zip(*(y.shape for y in results))
    shape = [per_run(lambda t, a, b: a if t else b, Extent(truths), *axis) for axis in axes]
    result = draft.like(x, shape=shape, exact=all(y.exact for y in results))
    draft.node("If", [flag], [result], then_branch=graphs[0], else_branch=graphs[1])
    return result


def loop(draft, x):
    """Carries two values that may swap, and either one that grows or a stack of each turn's."""
    extra = draft.pick(None, None, "grown", "stacked")
    require(x.rank > 0 or extra != "grown")
    trips = Extent(draft.random.randint(int(extra == "stacked"), 3) for _ in range(RUNS))
    limit = draft.input((), I64, list(trips))
    initial = [x, draft.input(x.shape, x.dtype), *[x] * (extra == "grown")]
    with draft.subgraph() as finish:
        turn, go_on = draft.named(I64, (), True), draft.named(BOOL, (), True)
        carried = [draft.like(x, exact=False) for _ in initial]
        draft.values += [*carried[:2], _same_type_again(draft, x)]
        updated = _same_type_again(draft, draft.op("Add", carried[0], draft.values[-1]))
        results = draft.pick([updated, carried[1]], [carried[1], updated], [updated, carried[0]])
        if extra == "grown":
            results.append(draft.op("Concat", carried[2], updated, axis=0))
        results += [updated] * (extra == "stacked")
        body = finish([turn, go_on, *carried], [go_on, *results])
    shapes = [x.shape, x.shape]
    if extra == "grown":
        shapes.append(x.resized(0, per_run(lambda n, t: n * (t + 1), x.shape[0], trips)))
    shapes += [(trips, *x.shape)] * (extra == "stacked")
    outputs = [draft.like(x, shape=shape, exact=False) for shape in shapes]
    draft.node("Loop", [limit, draft.constant(True, BOOL), *initial], outputs, body=body)
    draft.values.append(outputs[0])
    return outputs[-1]


PLAIN = pointwise.STEPS | movement.STEPS | reductions.STEPS | products.STEPS | quantized.STEPS
ALL = PLAIN | {branch: 2, loop: 2}


def _any_tensor(draft):
    sizes = SIZES + (0, 0, 0) * draft.chance(0.15)
    shape = [draft.extent(*sizes) for _ in range(draft.pick(0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4))]
    while np.prod([max(size) for size in shape]) > 20_000:
        shape.pop()
    dtype = draft.pick(*[F32] * 16, I64, np.int32, np.float64, F16, BF16, np.uint8, np.int8)
    return draft.input(shape, np.dtype(dtype)), ALL


def _model_type(draft):
    return draft.pick(*[F32] * 6, F16, BF16)


def _image(draft):
    axes, channels = draft.pick(2, 2, 2, 2, 2, 1, 1, 3), draft.pick(*products.FEATURES)
    sides = {1: (1, 7, 20, 50, 130), 2: (1, 3, 4, 6, 7, 8, 9, 14, 15, 21, 37), 3: (2, 3, 5)}[axes]
    shape = [draft.extent(1, 1, 1, 2, 3), channels, *(draft.extent(*sides) for _ in range(axes))]
    while max(volume(shape)) > MOST_ELEMENTS:
        shape[1] //= 2
    steps = {products.conv: 90, reductions.pool: 20, movement.concat: 10, movement.pad: 6}
    steps |= {movement.upsample: 6, quantized.qdq_conv: 400 if draft.chance(0.2) else 1}
    return draft.input(shape, _model_type(draft)), ALL | steps


def _feature_map(draft):
    sides = (draft.extent(7, 8, 11, 12, 14, 16) for _ in range(2))
    shape = [draft.extent(1, 1, 2), draft.pick(48, 64, 64, 72, 96), *sides]
    return draft.input(shape, F32), ALL | {products.wide_conv: 80, products.conv: 15}


def _tokens(draft):
    length = draft.extent(1, 2, 5, 8, 13, 16, 31, 40, 70)
    shape = [draft.extent(1, 1, 2, 3), length, draft.pick(*products.COLUMNS)]
    steps = {products.matmul: 40, products.attention: 35, reductions.layer_norm: 15}
    steps |= {products.gated: 5, quantized.qdq_matmul: 10, quantized.four_bit_matmul: 15}
    return draft.input(shape, _model_type(draft)), ALL | steps


def _viewed_rows(draft):
    draft.is_dynamic |= draft.chance(0.7)
    outer = (draft.extent(1, 2, 3, 7, 16, 25, 100) for _ in range(draft.pick(1, 2, 2, 3)))
    shape = [*outer, draft.pick(*products.COLUMNS)]
    while max(volume(shape)) > MOST_ELEMENTS // 8:
        del shape[0]
    x = draft.input(shape, F32)
    views = movement.STEPS | {movement.expand_by_input: 12}
    for _ in range(draft.pick(1, 2, 3)):
        x = _advance(draft, x, views)
    x = _advance(draft, x, {products.flattened_linear: 1})
    return x, ALL | {products.flattened_linear: 30, movement.transpose: 30, pointwise.binary: 20}


def _long_axis(draft):
    shape = [draft.extent(3000, 5000, 8192, 30000), draft.pick(1, 2, 3)]
    shape = shape[:1] if draft.chance(0.2) else draft.random.sample(shape, 2)
    steps = {reductions.reduce: 40, reductions.layer_norm: 20, reductions.softmax: 15}
    steps |= {reductions.running_sum: 8, products.matmul: 20}
    return draft.input(shape, np.dtype(draft.pick(F32, F32, F32, np.float16))), ALL | steps


_STARTS = {_any_tensor: 18, _image: 5, _tokens: 4, _feature_map: 2, _long_axis: 2, _viewed_rows: 3}


def generate(random):
    """A valid graph with inputs for it. Every choice is drawn from `random`."""
    draft = Draft(random)
    x, steps = (start := draft.pick(*Counter(_STARTS).elements()))(draft)
    draft.values.append(x)
    for _ in range(draft.pick(1, 1, 2, 2, 2, 3, 3, 4, 6)):
        x = _advance(draft, x if draft.chance(0.8) else draft.pick(*draft.values), steps)
    read = {name for node in draft.nodes for name in node.input}
    wanted = [y for y in draft.values[1:-1] if draft.chance(0.1 if y.name in read else 0.8)]
    outputs = [draft.op("Identity", y).info() for y in [*wanted, draft.values[-1]]]
    inputs = [info for info, _ in draft.inputs]
    runs = [{info.name: arrays[run] for info, arrays in draft.inputs} for run in range(RUNS)]
    spoiled = [hostile.spoiled(runs[0], draft.numbers, [hostile.specials])]
    spoiled += [hostile.spoiled(inputs, draft.numbers) for inputs in runs]
    graph = helper.make_graph(draft.nodes, "random", inputs, outputs, draft.initializers)
    return Case(as_model(graph), runs, tuple(spoiled), start is _long_axis)


def cases(*, shrinkable=True):
    """The Hypothesis strategy. Shrinkable cases lean to small sizes and the first choices."""
    return st.builds(generate, st.randoms(use_true_random=not shrinkable))


def draw_cases(count, seed_number):
    """Up to `count` different cases, the same ones for the same seed."""
    drawn = {}

    @seed(seed_number)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases(shrinkable=False))
    def collect(case):
        drawn[case.model.SerializeToString()] = case

    collect()
    return list(drawn.values())
