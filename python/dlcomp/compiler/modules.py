"""Modules that this process builds, from a Python function or a script, and their compile."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.compiler import driver
from dlcomp.compiler.arguments import check_choice
from dlcomp.compiler.options import Options
from dlcomp.dialects.attributes import AXES, NAME
from dlcomp.dialects.core import TensorType, functions
from dlcomp.dialects.io.files import write_module
from dlcomp.dialects.symbolic import Symbol
from dlcomp.runtime.arguments import check_threads
from dlcomp.runtime.model import Model
from dlcomp.support.folders import scratch_folder

Input = tuple[str, np.dtype[Any], Sequence[int | str]]
"""A name, a type and a shape, in which a size may be a name."""


def new_entry(inputs: Sequence[Input]) -> ir.Operation:
    types, ports = [], []
    for name, dtype, shape in inputs:
        symbolic = tuple(Symbol(x).expr if isinstance(x, str) else x for x in shape)
        types.append(TensorType(dtype, symbolic).to_mlir())
        ports.append({NAME: ir.StringAttr.get(name)})
        if any(axes := [x if isinstance(x, str) else "" for x in shape]):
            ports[-1][AXES] = functions.strings(axes)
    entry = functions.create(functions.ENTRY, types)
    functions.set_port_attributes(entry, "arg", ports)
    return entry


def compile_module(module: ir.Module, options: Options, threads: int | None, cache: bool) -> Model:
    threads = check_threads(threads)
    check_choice("cache", cache, [True, False])
    with scratch_folder() as folder:
        write_module(module, path := folder / "model.mlir")
        return Model(driver.compile_source(path, options, cache=cache), threads)
