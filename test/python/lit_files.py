"""Reads lit tests as models, so that what a pass makes of them can be run."""

import re

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import AXES
from dlcomp.dialects.core import dtypes, functions, walk
from dlcomp.dialects.core.declare import view
from dlcomp.dialects.core.tensor import DYNAMIC
from dlcomp.dialects.dlgraph.host import Constant
from dlcomp.dialects.io.files import read_module
from dlcomp.passes.infra.pipeline import Step
from dlcomp.passes.infra.registry import PASSES, load_builtin_passes
from dlcomp.passes.infra.rewrite import copy_block

SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def passes_of(path):
    """Those of the first RUN line."""
    load_builtin_passes()
    flags = re.findall(r" --([\w-]+)(?:=(\S+))?", path.read_text().partition("|")[0])
    return [Step(name, options) for name, options in flags if name in PASSES]


def seeded_inputs(function, seed, largest_size=4):
    """Odd seeds put one NaN, infinity or zero into each float input. Dynamic sizes vary too."""
    random = np.random.default_rng(seed)
    dynamic, inputs = {}, []
    for number, port in enumerate(functions.type_of(function).inputs):
        shape = list(port.shape)
        for axis, name in enumerate(functions.axis_names(function, number, len(shape))):
            if shape[axis] == DYNAMIC:
                size = random.integers(largest_size) + 1
                shape[axis] = dynamic.setdefault(name or (number, axis), size)
        dtype = dtypes.from_mlir(port.element_type)
        if dtypes.kind(dtype) != "float":
            inputs.append(np.asarray(random.integers(0, 4, shape)).astype(dtype))
            continue
        inputs.append(np.asarray(random.normal(size=shape)).astype(dtype))
        if seed % 2 and inputs[-1].size:
            inputs[-1].flat[random.integers(inputs[-1].size)] = SPECIAL_FLOATS[(seed + number) % 5]
    return inputs


def as_one_model(path):
    """The file's functions side by side in `@main`, so that one compile serves them all."""
    module = read_module(path)
    with module.context, ir.Location.unknown():
        _vary_weights(module.operation)
        parts = functions.definitions(module.operation)
        types = [port for part in parts for port in functions.type_of(part).inputs]
        axes = [
            {AXES: functions.strings([x and f"{x}{number}" for x in names])}
            for number, part in enumerate(parts)
            for port in walk.body(part).arguments
            for names in [functions.axis_names(part, port.arg_number, port.type.rank)]
        ]
        with ir.InsertionPoint(module.body):
            main = functions.create(functions.ENTRY, types)
        functions.set_port_attributes(main, "arg", axes)
        arguments, results = iter(walk.body(main).arguments), []
        with ir.InsertionPoint(walk.body(main)):
            for block in map(walk.body, parts):
                results += copy_block(block, [next(arguments) for _ in block.arguments])
        functions.finish(main, results)
        for part in parts:
            part.erase()
    return module


def _vary_weights(root):
    """A lit test writes one number for a whole tensor, which would hide swapped channels."""
    random = np.random.default_rng(0)
    for operation in walk.nested(root, Constant.name):
        value = view(operation).value
        if value.dtype.kind == "f" and value.size > 1:
            varied = value * random.uniform(-1, 1, value.shape).astype(value.dtype)
            operation.attributes["value"] = Constant(varied).parts().attributes["value"]
