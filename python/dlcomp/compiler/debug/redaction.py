"""Replaces a module's weights by random numbers, so that it can be kept and passed on."""

import re

import numpy as np
from mlir import ir

from dlcomp.dialects.core import current_context, dtypes, walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.io.files import module_text, weight_keys
from dlcomp.dialects.io.weights import KEY_PATTERN


def with_random_weights(module: ir.Module) -> ir.Module:
    """`module` is as imported. Scalars, and integers in the text, stay: they shape the program."""
    random, context = np.random.default_rng(0), Context()

    def like(array: dtypes.Array) -> dtypes.Array:
        if "float" in array.dtype.name:
            return (random.random(array.shape, np.float32) + 0.5).astype(array.dtype)
        return random.integers(0, 2, array.shape, np.uint8).astype(array.dtype)

    with module.context:
        store = current_context().weights
        # A default input's key comes with no type, and zeros are valid in any.
        stand_ins = {key: np.zeros_like(store[key]) for key in weight_keys(module) & {*store}}
        for op in walk.nested(module.operation, "dlgraph.weight"):
            key, dtype = op.attributes["key"].value, dtypes.from_mlir(op.result.type.element_type)
            stand_ins[key] = like(store[key].view(dtype))
        for op in walk.nested(module.operation, "dlgraph.constant"):
            if (array := np.array(op.attributes["value"])).size > 1 and array.dtype.kind == "f":
                op.attributes["value"] = ir.DenseElementsAttr.get(like(array))
    keys = {key: context.weights.add(array) for key, array in stand_ins.items()}
    text = re.sub(KEY_PATTERN, lambda found: keys.get(found[0], found[0]), module_text(module))
    return ir.Module.parse(text, context)
