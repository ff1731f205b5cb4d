"""Modules that this process builds, and their way to the compiler as text."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import AXES, DONATED, NAME
from dlcomp.dialects.core import Tensor, TensorType, current_context, functions, walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.io.files import module_text, named_weights, parse_module
from dlcomp.dialects.symbolic import Symbol
from dlcomp.errors import require
from dlcomp.passes.infra.editing import retype_argument
from dlcomp.runtime.inputs import format_names
from dlcomp.runtime.program import TensorSpec
from dlcomp.support.sources import PrintedModule

Input = tuple[str, np.dtype[Any], Sequence[int | str | None]]
"""A name, a type and a shape, in which a dynamic size is a name or None."""


def new_entry(
    inputs: Sequence[Input], donated: Collection[str] = (), name: str = functions.ENTRY
) -> ir.Operation:
    types = [_type_of(dtype, shape).to_mlir() for _, dtype, shape in inputs]
    entry = functions.create(name, types)
    ports = [port_of(name, shape) for name, _, shape in inputs]
    for port, (name, *_) in zip(ports, inputs):
        port |= {DONATED: ir.UnitAttr.get()} if name in donated else {}
    functions.set_port_attributes(entry, "arg", ports)
    return entry


def _type_of(dtype: np.dtype[Any], shape: Sequence[int | str | None]) -> TensorType:
    return TensorType(dtype, tuple(x if isinstance(x, int) else Symbol("?").expr for x in shape))


def port_of(name: str, shape: Sequence[int | str | None]) -> dict[str, ir.Attribute]:
    axes = [x if isinstance(x, str) else "" for x in shape]
    return {NAME: ir.StringAttr.get(name)} | ({AXES: functions.strings(axes)} if any(axes) else {})


def printed(module: ir.Module) -> PrintedModule:
    text, weights = module_text(module), module.context.weights
    return PrintedModule(text, [weights[key] for key in named_weights(text, weights)])


def read_printed(source: PrintedModule, shapes: Mapping[str, tuple[int, ...]]) -> ir.Module:
    """In a new context. `shapes` fixes the shapes of the named inputs."""
    context = Context()
    for weight in source.weights:
        context.weights.add(weight)
    module = parse_module(source.text, context)
    verify(module.operation)
    if shapes:
        with context, ir.Location.unknown():
            _fix_shapes(functions.entry(module.operation), shapes)
    return module


def mark_named_state(module: ir.Module, state: Mapping[str, str]) -> None:
    """`state` has, for the name of an input, that of the output which replaces it."""
    if not state:
        return
    entry = functions.entry(module.operation)
    signature, numbers = functions.type_of(entry), []
    sides = (
        ("arg", "input", signature.inputs, state),
        ("res", "output", signature.results, state.values()),
    )
    for group, word, types, wanted in sides:
        names = [functions.port_name(entry, group, number) for number in range(len(types))]
        for name in wanted:
            require(
                name in names, f"state: no {word} is the tensor {name!r}: {format_names(names)}"
            )
        numbers.append([*map(names.index, wanted)])
    with module.context, ir.Location.unknown():
        functions.mark_state(entry, dict(zip(*numbers)))


def _fix_shapes(entry: ir.Operation, shapes: Mapping[str, tuple[int, ...]]) -> None:
    from dlcomp.frontend.onnx.signature import with_shapes  # Importing onnx takes a while.

    specs, count = [], len(walk.body(entry).arguments)
    ports = [functions.port_attributes(entry, "arg", number) for number in range(count)]
    for number, x in enumerate(map(Tensor, walk.body(entry).arguments)):
        axes = zip(x.shape, functions.axis_names(entry, number, x.rank))
        shape = tuple(size if isinstance(size, int) else name or None for size, name in axes)
        specs.append(TensorSpec(ir.StringAttr(ports[number][NAME]).value, x.dtype, shape))
    for number, spec in enumerate(with_shapes(specs, shapes)):
        old = walk.body(entry).arguments[number].type
        new = _type_of(spec.dtype, spec.shape)
        retype_argument(entry, number, new, partial(retype, to=old))
        ports[number] = port_of(spec.name, spec.shape)
    functions.set_port_attributes(entry, "arg", ports)
    current_context().analysis.clear()
    _restate_results(entry)


def _restate_results(entry: ir.Operation) -> None:
    """Their types, and their axes' names, after sizes have been fixed."""
    end, ports = walk.terminator(walk.body(entry)), []
    for number, result in enumerate(map(Tensor, end.operands)):
        names = functions.axis_names(entry, number, result.rank, "res")
        shape = [size if isinstance(size, int) else x for size, x in zip(result.shape, names)]
        with ir.InsertionPoint(end):
            end.operands[number] = retype(result, result.type.to_mlir()).value
        name = ir.StringAttr(functions.port_attributes(entry, "res", number)[NAME]).value
        ports.append(port_of(name, shape))
    functions.set_type(entry, functions.type_of(entry).inputs, [x.type for x in end.operands])
    functions.set_port_attributes(entry, "res", ports)
