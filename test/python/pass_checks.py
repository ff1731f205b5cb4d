"""Builds small graphs, runs passes on them, and compares what they compute."""

import numpy as np
from mlir import ir

from dlcomp.dialects import dtypes, functions, walk
from dlcomp.dialects.context import Context
from dlcomp.dialects.interpreter import interpret
from dlcomp.dialects.tensor import DYNAMIC, Tensor
from dlcomp.dialects.verify import verify
from dlcomp.errors import DlcompError
from dlcomp.passes.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.registry import load_builtin_passes

SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def trace(body, *shapes, dtype=np.float32, name="main"):
    """A module whose function is `body`. A string in a shape names a dynamic size."""
    with Context(), ir.Location.unknown():
        module = ir.Module.create()
        element = dtypes.to_mlir(np.dtype(dtype))
        static = [[DYNAMIC if isinstance(n, str) else n for n in shape] for shape in shapes]
        with ir.InsertionPoint(module.body):
            function = functions.create(name, [ir.RankedTensorType.get(s, element) for s in static])
        names = [[n if isinstance(n, str) else "" for n in shape] for shape in shapes]
        ports = [{functions.AXES: functions.strings(axes)} if any(axes) else {} for axes in names]
        functions.set_port_attributes(function, "arg", ports)
        with ir.InsertionPoint(walk.body(function)):
            results = body(*map(Tensor, walk.body(function).arguments))
        results = [results] if isinstance(results, Tensor) else results
        functions.finish(function, [result.value for result in results])
    verify(module.operation)
    return module


def run_passes(module, pipeline):
    load_builtin_passes()
    for step in parse_pipeline(pipeline):
        run_pipeline(module.operation, [step])
        verify(module.operation)


def op_names(module):
    return [operation.name for operation in walk.nested(module.operation)]


def seeded_inputs(function, seed):
    """Odd seeds put one NaN, infinity or zero into each float input. Dynamic sizes vary too."""
    random = np.random.default_rng(seed)
    dynamic, inputs = {}, []
    for number, port in enumerate(functions.type_of(function).inputs):
        names = functions.axis_names(function, number)
        shape = [
            dynamic.setdefault(name or (number, axis), random.integers(1, 5)) if n == DYNAMIC else n
            for axis, (n, name) in enumerate(zip(port.shape, names))
        ]
        dtype = dtypes.from_mlir(port.element_type)
        if dtypes.kind(dtype) != "float":
            inputs.append(np.asarray(random.integers(0, 4, shape)).astype(dtype))
            continue
        inputs.append(np.asarray(random.normal(size=shape)).astype(dtype))
        if seed % 2 and inputs[-1].size:
            inputs[-1].flat[random.integers(inputs[-1].size)] = SPECIAL_FLOATS[(seed + number) % 5]
    return inputs


def outcomes(module, seeds=range(10)):
    """For each function and seed: the results, or the message of the check that failed."""
    found = {}
    for function in functions.definitions(module.operation):
        name = functions.name_of(function)
        for seed in seeds:
            try:
                found[name, seed] = interpret(module, seeded_inputs(function, seed), function=name)
            except DlcompError as error:
                found[name, seed] = error.cause
    return found


def assert_same_outcomes(actual, expected):
    assert actual.keys() == expected.keys()
    for case, wanted in expected.items():
        if isinstance(wanted, str) or isinstance(actual[case], str):
            assert actual[case] == wanted, case
            continue
        for got, want in zip(actual[case], wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), case
            if dtypes.kind(want.dtype) != "float":
                np.testing.assert_array_equal(got, want, err_msg=str(case))
                continue
            slack = 16 * float(np.finfo(want.dtype).eps)
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, 0, slack * largest, err_msg=str(case))
