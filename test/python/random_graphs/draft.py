"""A graph under construction, which knows the shape of each value in each of its runs."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

RUNS = 3
"""Dynamic sizes differ between the runs."""
MOST_ELEMENTS = 100_000
F32, I64, BOOL = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)
F16, BF16 = np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)


def is_float(dtype):
    return dtype.kind == "f" or dtype == BF16


class Unfit(Exception):
    """A step does not apply to the value that it was given."""


def require(condition):
    if not condition:
        raise Unfit


class Extent(tuple):
    """The size of an axis, in each run."""

    @staticmethod
    def of(size):
        return size if isinstance(size, Extent) else Extent([size] * RUNS)

    @property
    def is_fixed(self):
        return len(set(self)) == 1

    @property
    def fixed(self):
        require(self.is_fixed)
        return self[0]


ONE = Extent.of(1)


def per_run(function, *sizes):
    return Extent(function(*each) for each in zip(*map(Extent.of, sizes)))


def volume(shape):
    return per_run(lambda *sizes: math.prod(sizes), 1, *shape)


@dataclass(frozen=True)
class Value:
    name: str
    dtype: np.dtype
    shape: tuple
    exact: bool
    """Whether every runtime computes the same bits, so that it is safe to round or compare."""

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return is_float(self.dtype)

    def resized(self, axis, size):
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def info(self, names=None):
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, names or [None] * self.rank)


class Draft:
    def __init__(self, random):
        self.random = random
        self.numbers = np.random.default_rng(random.getrandbits(16))
        self.nodes, self.initializers, self.inputs, self.values = [], [], [], []
        self.is_dynamic = self.chance(0.3)
        self._count = 0

    def chance(self, probability):
        return self.random.randrange(100) >= 100 * (1 - probability)

    def pick(self, *options):
        return self.random.choice(options)

    def axis(self, x):
        require(x.rank > 0)
        return self.random.randrange(x.rank)

    def extent(self, *sizes):
        """One of `sizes`, or in a dynamic graph maybe another in each run."""
        if self.is_dynamic and self.chance(0.6):
            return Extent(self.pick(*sizes) for _ in range(RUNS))
        return Extent.of(self.pick(*sizes))

    def named(self, dtype, shape, exact):
        shape = tuple(map(Extent.of, shape))
        require(len(shape) <= 6 and max(volume(shape)) <= MOST_ELEMENTS)
        self._count += 1
        return Value(f"v{self._count}", np.dtype(dtype), shape, exact or not is_float(dtype))

    def sample(self, shape, dtype, scale=1.0):
        if is_float(dtype):
            return np.asarray(scale * self.numbers.normal(size=shape)).astype(dtype)
        low, high = (0, 2) if dtype == BOOL else (-100, 100)
        return np.asarray(self.numbers.integers(low, high, shape)).astype(dtype)

    def input(self, shape, dtype, arrays=None):
        value = self.named(dtype, shape, exact=True)
        runs = [[size[run] for size in value.shape] for run in range(RUNS)]
        arrays = arrays or [self.sample(sizes, dtype) for sizes in runs]
        # Without names, the compiler cannot know which sizes are equal.
        has_names = self.chance(0.8)
        labels = [
            size[0] if size.is_fixed else "n" + "_".join(map(str, size)) if has_names else None
            for size in value.shape
        ]
        self.inputs.append((value.info(labels), [np.asarray(x, dtype) for x in arrays]))
        return value

    def constant(self, contents, dtype):
        array = np.asarray(contents).astype(dtype)
        value = self.named(array.dtype, array.shape, exact=True)
        self.initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def ints(self, contents):
        return self.constant(contents, I64)

    def weights(self, shape, dtype, scale=1.0):
        """Mostly a constant, and always an input if a size is dynamic."""
        shape = tuple(map(Extent.of, shape))
        require(max(volume(shape)) <= MOST_ELEMENTS)
        if all(size.is_fixed for size in shape) and self.chance(0.85):
            return self.constant(self.sample([size[0] for size in shape], dtype, scale), dtype)
        runs = ([size[run] for size in shape] for run in range(RUNS))
        return self.input(shape, dtype, [self.sample(sizes, dtype, scale) for sizes in runs])

    def op(self, operator, x, *others, shape=None, dtype=None, rounds=True, **attributes):
        """A node with one result, by default of the type of `x`. Numbers become constants."""
        operands = [y if isinstance(y, Value | None) else self.constant(y, x.dtype) for y in others]
        exact = not rounds and all(y.exact for y in (x, *operands) if y)
        result = self.named(dtype or x.dtype, x.shape if shape is None else shape, exact)
        self.node(operator, [x, *operands], [result], **attributes)
        return result

    def node(self, operator, inputs, outputs, **attributes):
        names = [[x.name if x else "" for x in values] for values in (inputs, outputs)]
        self.nodes.append(helper.make_node(operator, *names, outputs[0].name, **attributes))

    def attempt(self, step, x, accept=lambda _: True):
        """The step's result, or None with the graph left as it was."""
        lists = self.nodes, self.initializers, self.inputs, self.values
        lengths = [len(each) for each in lists]
        try:
            require(accept(result := step(self, x)))
        except Unfit:
            for each, length in zip(lists, lengths):
                del each[length:]
            return None
        self.values.append(result)
        return result

    @contextmanager
    def subgraph(self):
        """Gives a function that makes a graph of the nodes built inside."""
        outer = self.nodes, self.values
        self.nodes, self.values = [], list(self.values)

        def finish(inputs, outputs):
            results = [self.op("Identity", x) for x in outputs]
            infos = ([x.info() for x in values] for values in (inputs, results))
            return helper.make_graph(self.nodes, "body", *infos)

        try:
            yield finish
        finally:
            self.nodes, self.values = outer

    def like(self, x, **changes):
        """A name for a value that is like `x`."""
        changed = replace(x, **changes)
        return self.named(changed.dtype, changed.shape, changed.exact)
