"""Steps that work on each element. A step takes a draft and a value, and gives a new value."""

import math

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from random_graphs.draft import BOOL, F32, I64, ONE, per_run, require

ACTIVATIONS = (
    *["Relu"] * 4,
    *("Sigmoid", "Tanh", "Erf", "Gelu", "LeakyRelu", "HardSigmoid", "HardSwish", "Softplus"),
    *("Elu", "Sin", "Softsign"),
)


def common_shape(*values):
    rank = max(x.rank for x in values)
    axes = zip(*((ONE,) * (rank - x.rank) + x.shape for x in values))
    return tuple(per_run(_common_size, *axis) for axis in axes)


def _common_size(*sizes):
    require(len(others := set(sizes) - {1}) <= 1)
    return min(others, default=1)


def partner(draft, x):
    """Another operand for `x`: an earlier value, a telling scalar, or new data to broadcast."""
    if draft.chance(0.35):
        return draft.pick(x, *(y for y in draft.values if y.dtype == x.dtype))
    if draft.chance(0.3):
        numbers = (0, -0.0, 1, -1, 2, 0.5, 3.7) if x.is_float else (0, 1, 2, 100)
        return draft.constant(draft.pick(*numbers), x.dtype)
    shape = x.shape[draft.random.randint(0, x.rank) if draft.chance(0.5) else 0 :]
    shape = [size if draft.chance(0.6) else ONE for size in shape]
    if draft.is_dynamic:  # An axis may be broadcast in some runs only.
        shape = [per_run(lambda n: draft.pick(n, 1), n) if draft.chance(0.2) else n for n in shape]
    return draft.weights(shape, x.dtype) if draft.chance(0.5) else draft.input(shape, x.dtype)


def combine(draft, operator, x, y, **keywords):
    return draft.op(operator, x, y, shape=common_shape(x, y), **keywords)


def activation(draft, x):
    require(x.is_float)
    if draft.chance(0.1):
        return draft.op("Clip", x, *draft.pick((0, 6), (-1, 1), (None, 0.5)), rounds=False)
    operator = draft.pick(*ACTIVATIONS)
    return draft.op(operator, x, rounds=operator != "Relu")


def unary(draft, x):
    require(x.is_float or x.dtype.kind == "i")
    operators = ["Neg", "Abs", "Identity"] + ["Floor", "Ceil", "Round"] * (x.is_float and x.exact)
    return draft.op(draft.pick(*operators), x, rounds=False)


def _positive(draft, x):
    return draft.op("Add", draft.op("Abs", x), 0.5)


def within_a_domain(draft, x):
    require(x.is_float)
    match draft.pick("Exp", "Pow", "Sqrt", "Log", "Reciprocal"):
        case "Exp":
            return draft.op("Exp", draft.op("Min", x, 3))
        case "Pow":
            power = draft.pick(1, 2, 3, 0, -1, 0.5, -0.5)
            return draft.op("Pow", x if power in (0, 1, 2, 3) else _positive(draft, x), power)
        case operator:
            return draft.op(operator, _positive(draft, x))


def binary(draft, x):
    operator = draft.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min")
    operands = [x, partner(draft, x)]
    draft.random.shuffle(operands)
    return combine(draft, operator, *operands, rounds=operator not in ("Max", "Min"))


def divide(draft, x):
    if x.is_float and draft.chance(0.5):
        return combine(draft, "Div", x, _positive(draft, partner(draft, x)))
    return draft.op("Div" if x.is_float else draft.pick("Div", "Mod"), x, draft.pick(1, 2, 3, 8))


def select(draft, x):
    if x.exact and draft.chance(0.7):
        require((other := partner(draft, x)).exact)
        test = draft.pick("Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual")
        mask = combine(draft, test, x, other, dtype=BOOL)
        mask = draft.op("Not", mask) if draft.chance(0.3) else mask
    else:
        mask = draft.weights([size if draft.chance(0.7) else ONE for size in x.shape], BOOL)
    sides = [x, partner(draft, x)]
    draft.random.shuffle(sides)
    shape = common_shape(mask, *sides)
    return draft.op("Where", mask, *sides, shape=shape, dtype=x.dtype, rounds=False)


def cast_to(draft, x, dtype):
    return draft.op("Cast", x, dtype=dtype, rounds=False, to=np_dtype_to_tensor_dtype(dtype))


def cast(draft, x):
    dtype = np.dtype(draft.pick(F32, F32, I64, np.float64, np.float16, np.int32, np.int8, bool))
    if dtype.kind != "f" and x.is_float:
        require(x.exact)
        x = draft.op("Clip", x, -100, 100, rounds=False)
    # A product of integers may be anywhere in its type, and overflow what is done to it next.
    x = draft.op("Mod", x, 7) if dtype.kind == "f" and not x.is_float else x
    result = cast_to(draft, x, dtype)
    return cast_to(draft, result, x.dtype) if dtype == BOOL or draft.chance(0.4) else result


def spelt_out_gelu(draft, x):
    """As exporters write it, or nearly so."""
    require(x.is_float)
    half, root = draft.pick(*[(0.5, math.sqrt(2))] * 4, (0.6, math.sqrt(2)), (0.5, 1.4))
    if draft.chance(0.5):
        curve = draft.op("Erf", draft.op("Div", x, root))
    else:
        cubic = draft.op("Add", x, draft.op("Mul", draft.op("Pow", x, 3), 0.044715))
        curve = draft.op("Tanh", draft.op("Mul", cubic, root / math.sqrt(math.pi)))
    factors = [x, draft.op("Add", curve, 1)]
    if draft.chance(0.3):
        return draft.op("Mul", draft.op("Mul", *factors), half)
    draft.random.shuffle(factors)
    return draft.op("Mul", draft.op("Mul", factors[0], half), factors[1])


STEPS = {
    activation: 6,
    unary: 2,
    within_a_domain: 2,
    binary: 10,
    divide: 2,
    select: 2,
    cast: 2,
    spelt_out_gelu: 1,
}
