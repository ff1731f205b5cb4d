"""Builds graphs from Python functions, and compares their native code with the interpreter."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from mlir import ir

import standins
from dlcomp.compiler.build import generate_code
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import AXES
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.tensor import Tensor, TensorType
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.symbolic.sizes import Symbol
from dlcomp.lowering.toolchain.object_code import machine_code
from dlcomp.target.cpu import TARGETS, find_target
from fences import run_fenced


def floats(*shape, dtype=np.float32):
    """Seeded by the shape and by how many the test has asked for with it."""
    floats.calls[shape] = floats.calls.get(shape, 0) + 1
    return np.random.default_rng([floats.calls[shape], *shape]).normal(size=shape).astype(dtype)


floats.calls = {}


def weights(*shape):
    return build.constant(floats(*shape))


def relu(x):
    return build.maximum(x, 0)


def trace(function, examples, dynamic=False):
    """With `dynamic`, no size of an input is known; a list of axis names per input says more."""
    if isinstance(dynamic, bool):
        dynamic = [["" if dynamic else None] * x.ndim for x in examples]
    context = Context()
    with context, ir.Location.unknown():
        module, types = ir.Module.create(), []
        for x, names in zip(examples, dynamic):
            shape = [n if name is None else Symbol(name).expr for n, name in zip(x.shape, names)]
            types.append(TensorType(x.dtype, tuple(shape)).to_mlir())
        with ir.InsertionPoint(module.body):
            main = functions.create(functions.ENTRY, types)
        ports = [{AXES: functions.strings([n or "" for n in names])} for names in dynamic]
        functions.set_port_attributes(main, "arg", ports)
        with ir.InsertionPoint(walk.body(main)):
            results = function(*map(Tensor, walk.body(main).arguments))
        results = [results] if isinstance(results, Tensor) else results
        functions.finish(main, [result.value for result in results])
        context.analysis.clear()
    return module


def lower(module, end, start=None, target="host", precision="f32"):
    return Pipeline.of(Options(target=target, precision=precision), start or "import", end).run(
        module
    )


def load(module, start=None, target="host", threads=2, precision="f32"):
    lower(module, "llvm", start, target, precision)
    return standins.load(generate_code(module, Options(target=target)).link(), threads)


def caches_of(l2_bytes):
    """A context in which every target but the host has caches of that scale."""
    figures = {"l1_bytes": l2_bytes // 8, "l2_bytes": l2_bytes}
    return patch.dict(TARGETS, {name: replace(x, **figures) for name, x in TARGETS.items()})


def run(model, inputs):
    return run_fenced(model, {spec.name: x for spec, x in zip(model.inputs, inputs)})


def assert_agree(actual, expected, tolerance=2e-6):
    """Floats within `tolerance` of the largest finite value, or two roundings if narrower."""
    assert len(actual) == len(expected)
    for number, (got, wanted) in enumerate(zip(actual, expected)):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"output {number}"
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted, f"output {number}")
            continue
        share = {"float16": 2**-9, "bfloat16": 2**-6}.get(wanted.dtype.name, tolerance)
        got, wanted = got.astype(np.float64), wanted.astype(np.float64)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, 0, share * scale, err_msg=f"output {number}")


def check(function, *input_sets, dynamic=False, target="host", tolerance=2e-6):
    """Compiles once for the first set of inputs, and runs every set."""
    module = trace(function, input_sets[0], dynamic)
    expected = [interpret(module, inputs) for inputs in input_sets]
    model = load(module, target=target)
    for inputs, wanted in zip(input_sets, expected):
        assert_agree(run(model, inputs), wanted, tolerance)
    return model


def kernel_calls(function, examples, dynamic=False, target="x86-64-v4"):
    """The kernels that the model calls, in order, without their keys."""
    module = lower(trace(function, examples, dynamic), "dltensor", target=target)
    calls = walk.nested(module.operation, "func.call")
    return [call.attributes["callee"].value.rpartition("_")[0] for call in calls]


def assembly(function, example, target, precision="f32"):
    module = lower(trace(function, [example]), "llvm", target=target, precision=precision)
    return machine_code(module, find_target(target), "asm").decode()


class Dice:
    """Stands for tuned choices, and answers each decision at random. None leaves the default."""

    def __init__(self, random, answers):
        self.random, self.answers = random, answers

    def get(self, name, default):
        return default if (answer := self.random.choice(self.answers)) is None else answer
