"""Models written in C in place of generated code, to test the runtime without the compiler."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from dlcomp import Model
from dlcomp.runtime import host
from dlcomp.runtime.container import read_container, write_container
from dlcomp.runtime.program import Program, TensorSpec

HERE = Path(__file__).parent
HEADERS = ["stdatomic.h", "string.h", "time.h", "unistd.h", str(HERE / "../../runtime/abi.h")]


def spec(name, dtype, *shape, default=None):
    return TensorSpec(name, np.dtype(dtype), shape, default)


@functools.cache
def library(body, helpers):
    includes = "".join(f'#include "{header}"\n' for header in HEADERS)
    main = f"void dlcomp_main(dlcomp_context *c, const dlcomp_input *in) {{{body}}}"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.so")
        command = ["cc", "-O1", "-shared", "-fPIC", "-xc", "-", "-o", output]
        subprocess.run(command, input=f"{includes}{helpers}\n{main}", text=True, check=True)
        return output.read_bytes()


def program(body, inputs=(), outputs=(), *, helpers="", weights=(), sites=(), **target):
    """`body` is that of dlcomp_main, with the context `c` and the inputs `in`."""
    target = {"machine": host.machine(), "features": []} | target
    return Program(library(body, helpers), weights, inputs, outputs, sites, **target)


def load(program, threads=None):
    with tempfile.TemporaryDirectory() as folder:
        write_container(Path(folder, "model"), program)
        return Model(read_container(Path(folder, "model")), threads)


def echo(*inputs):
    """A program that returns its inputs."""
    body = "".join(
        f"dlcomp_rt_output(c, {i}, 0, in[{i}].data, {x.dtype.itemsize}, {len(x.shape)},"
        f" in[{i}].shape);"
        for i, x in enumerate(inputs)
    )
    return program(body, inputs, [spec(f"{x.name}_out", x.dtype, *x.shape) for x in inputs])


def constant(value):
    body = f"int v = {value}; dlcomp_rt_output(c, 0, 0, &v, 4, 0, 0);"
    return program(body, [], [spec("v", "int32")])
