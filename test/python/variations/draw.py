"""The random choices from which a recipe makes a node."""

import random

import numpy as np
from onnx import TensorProto, defs, helper, numpy_helper

from dlcomp.frontend.onnx.legacy import OLDEST_IMPORTED
from dlcomp.frontend.onnx.limits import NEWEST_OPSET

RECIPES = {}

_TYPES = "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
DTYPES = {
    f"tensor({name.lower()})": helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
    for name in _TYPES.split()
}
_SIZES = (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 17)
_SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -2.5, 1e-4, 30, -30, 100, -100)


def recipe(operators):
    """Registers `function(draw)`, which gives inputs and attributes by their names in the schema.

    What the drawn opset lacks is left out, and so is None. The key `outputs` is a count.
    """

    def register(function):
        RECIPES.update(dict.fromkeys(operators.split(), function))
        return function

    return register


class Draw(random.Random):
    def __init__(self, operator, seed):
        super().__init__(f"{operator} {seed}")
        self.numbers = np.random.default_rng(self.getrandbits(64))
        opsets = [n for n in range(OLDEST_IMPORTED, NEWEST_OPSET + 1) if defs.has(operator, n)]
        schemas = [defs.get_schema(operator, opset) for opset in opsets]
        versions = {max(s.since_version, OLDEST_IMPORTED) for s in schemas if not s.deprecated}
        self.operator, self.opset = operator, self.choice(sorted(versions))
        self.schema = defs.get_schema(operator, self.opset)
        self.dtype = self.type_of(0)

    def type_of(self, number):
        """One that the input allows, with a leaning to float32."""
        allowed = [x for name, x in DTYPES.items() if name in self.schema.inputs[number].types]
        return np.dtype("f4") if "f4" in allowed and self.chance(0.4) else self.choice(allowed)

    def chance(self, share=0.5):
        return self.random() < share

    def flag(self):
        return self.choice([None, 0, 1])

    def maybe(self, *values):
        return self.choice([None, *values])

    def size(self, least=0):
        return max(self.choice(_SIZES), least)

    def shape(self, lowest_rank=0, highest_rank=4, least=0):
        return [self.size(least) for _ in range(self.randint(lowest_rank, highest_rank))]

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.randint(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.3) else size for size in kept]

    def either_end(self, index, size):
        return index - size if self.opset >= 11 and self.chance(0.4) else index

    def axis(self, rank):
        return self.either_end(self.randrange(rank), rank)

    def axes(self, rank, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [self.either_end(axis, rank) for axis in chosen]

    def indices(self, shape, size, dtype=np.int64):
        return self.numbers.integers(-size if self.opset >= 11 else 0, max(size, 1), shape, dtype)

    def tensor(self, shape, dtype=None):
        """Of moderate numbers, so that sums neither overflow nor cancel much."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return np.asarray(self.numbers.standard_normal(shape)).astype(dtype)
        low, high = {"b": (0, 2), "u": (0, 6), "i": (-5, 6)}[dtype.kind]
        return np.asarray(self.numbers.integers(low, high, shape)).astype(dtype)

    def positive(self, shape, dtype=None):
        return np.asarray(self.numbers.uniform(0.1, 2, shape)).astype(dtype or self.dtype)

    def wild(self, shape, dtype=None):
        """Often with the ends of the type's range, or with NaN and infinities."""
        x = self.tensor(shape, dtype)
        if x.dtype.kind == "b" or self.chance(0.4):
            return x
        special = _SPECIAL_FLOATS
        if x.dtype.kind != "f":
            low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
            special = low, low + 1, high, high - 1, high // 2, high // 3
        others = self.numbers.choice(np.array(special, x.dtype), shape)
        return np.where(self.numbers.random(shape) < 0.4, others, x)

    def node(self):
        """The node, and its inputs by name."""
        values = RECIPES[self.operator](self)
        outputs = min(values.pop("outputs", 1), self.schema.max_output)
        names, arrays = [], {}
        for formal in self.schema.inputs:
            value = values.pop(formal.name, None)
            for item in value if formal.option == formal.option.Variadic else [value]:
                names.append("" if item is None else f"in{len(names)}")
                if item is not None:
                    arrays[names[-1]] = np.asarray(item, np.int64 if type(item) is list else None)
        while not names[-1]:
            names.pop()
        node = helper.make_node(self.operator, names, [f"out{i}" for i in range(outputs)])
        for name, value in values.items():
            if value is not None and (formal := self.schema.attributes.get(name)):
                if isinstance(value, np.ndarray | np.generic):
                    is_tensor = formal.type == formal.type.TENSOR
                    value = numpy_helper.from_array(value) if is_tensor else value.tolist()
                node.attribute.append(helper.make_attribute(name, value, attr_type=formal.type))
        return node, arrays

    def model(self, node, arrays, forms):
        """Each input's form is "constant", "static" or "dynamic"."""
        graph = helper.make_graph([node], "single", [], [])
        graph.output.extend(map(helper.make_empty_tensor_value_info, node.output))
        for (name, x), form in zip(arrays.items(), forms):
            if form == "constant":
                graph.initializer.append(numpy_helper.from_array(x, name))
            else:
                shape = [None if form == "dynamic" and self.chance(0.8) else n for n in x.shape]
                element = helper.np_dtype_to_tensor_dtype(x.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, shape))
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
