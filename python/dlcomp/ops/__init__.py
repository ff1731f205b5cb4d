"""What a traced function computes with, named as in NumPy. See docs/reference/ops.md."""

# fmt: off
# ruff: noqa: I001
from dlcomp.ops import random
from dlcomp.ops.control import cond, fori_loop, scan, while_loop
from dlcomp.ops.indexing import At, indexed, scatter, take, take_along_axis
from dlcomp.ops.layers import (
    attention, avg_pool, batch_norm, conv, conv1d, conv2d, conv_transpose, cross_entropy,
    dropout, elu, embedding, gelu, layer_norm, leaky_relu, linear, log_softmax, max_pool,
    one_hot, relu, rms_norm, sigmoid, silu, softmax, softplus,
)
from dlcomp.ops.pointwise import (
    abs, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh, astype, bitwise_and,
    bitwise_or, bitwise_xor, ceil, clip, cos, cosh, divide, equal, erf, exp, expm1, floor,
    floor_divide, greater, greater_equal, invert, isfinite, isinf, isnan, left_shift, less,
    less_equal, log, log1p, log2, log10, logical_and, logical_not, logical_or, logical_xor,
    maximum, minimum, mod, multiply, negative, not_equal, power, reciprocal, right_shift, round,
    rsqrt, sign, sin, sinh, sqrt, square, stop_gradient, subtract, tan, tanh, where,
)
from dlcomp.ops.contractions import dot, einsum, matmul, outer
from dlcomp.ops.reductions import (
    all, any, argmax, argmin, argsort, cumprod, cumsum, logsumexp, max, mean, min, prod, sort,
    std, sum, var,
)
from dlcomp.ops.shapes import (
    arange, array, broadcast_to, concatenate, expand_dims, eye, flip, full, full_like, moveaxis,
    ones, ones_like, pad, ravel, repeat, reshape, roll, split, squeeze, stack, swapaxes, tile,
    transpose, tril, triu, zeros, zeros_like,
)
from dlcomp.frontend.tracing.tracer import OPS, Array
from dlcomp.frontend.tracing.trees import tree_map

asarray = array

__all__ = [
    "Array", "abs", "add", "all", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort", "array", "asarray", "astype",
    "attention", "avg_pool", "batch_norm", "bitwise_and", "bitwise_or", "bitwise_xor",
    "broadcast_to", "ceil", "clip", "concatenate", "cond", "conv", "conv1d", "conv2d",
    "conv_transpose", "cos", "cosh", "cross_entropy", "cumprod", "cumsum", "divide", "dot",
    "dropout", "einsum", "elu", "embedding", "equal", "erf", "exp", "expand_dims", "expm1",
    "eye", "flip", "floor", "floor_divide", "fori_loop", "full", "full_like", "gelu", "greater",
    "greater_equal", "invert", "isfinite", "isinf", "isnan", "layer_norm", "leaky_relu",
    "left_shift", "less", "less_equal", "linear", "log", "log1p", "log2", "log10",
    "log_softmax", "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp",
    "matmul", "max", "max_pool", "maximum", "mean", "min", "minimum", "mod", "moveaxis",
    "multiply", "negative", "not_equal", "one_hot", "ones", "ones_like", "outer", "pad",
    "power", "prod", "random",
    "ravel", "reciprocal", "relu", "repeat", "reshape", "right_shift",
    "rms_norm", "roll", "round", "rsqrt", "scan", "scatter", "sigmoid", "sign", "silu", "sin",
    "sinh", "softmax", "softplus", "sort", "split", "sqrt", "square", "squeeze", "stack", "std",
    "stop_gradient", "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh",
    "tile", "transpose", "tree_map", "tril", "triu", "var", "where", "while_loop", "zeros",
    "zeros_like",
]

OPS.update({name: globals()[name] for name in __all__}, indexed=indexed, at=At)
