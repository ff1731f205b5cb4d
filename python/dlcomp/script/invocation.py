"""Builds the call of a script in a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Sizes, Tensor, TensorType, walk
from dlcomp.dialects.core.locations import describe as describe_location
from dlcomp.dialects.dlgraph import build, scripts
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.dialects.dltensor.ops import Empty
from dlcomp.dialects.symbolic import Size, SizeWriter, Symbol, sizes
from dlcomp.frontend.tracing.tracer import Array
from dlcomp.frontend.tracing.values import tensor as plain
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import Leaf, describe
from dlcomp.script.definition import Definition
from dlcomp.script.gradient import attach_gradient
from dlcomp.script.translation.indices import LARGEST_SIZE_ARGUMENT
from dlcomp.script.translation.kernel import AsSize, Interface, Port
from dlcomp.script.translation.translator import Translation, map_results, translate


def call_in_model(
    definition: Definition, arguments: dict[str, Any], schedule: Callable[[ir.Operation], None]
) -> Any:
    """Some `arguments` are tensors, and so are the results. `schedule` finishes the function."""
    signature, values = describe(arguments)
    host = next(
        x
        for x in walk.ancestors(ir.InsertionPoint.current.block.owner.operation)
        if x.name == "func.func"
    )
    with ir.InsertionPoint(host):
        translation = translate(definition, signature, values, fixes_numbers=True)
    schedule(translation.function)
    tensors = [plain(x) if isinstance(x, Tensor) else build.constant(x) for x in values]
    call, ports = emit_call(translation, tensors)
    kind = Array if any(isinstance(x, Array) for x in values) else Tensor
    if definition.backward is not None:
        attach_gradient(call, definition, signature, values, translation, kind)
    return map_results(lambda result: kind(ports[result.port].value), translation.results)


def emit_call(
    translation: Translation, leaves: Sequence[Tensor]
) -> tuple[ir.Operation, dict[int, Tensor]]:
    """Also gives what each port that is an array holds afterwards."""
    interface = translation.interface
    given = {n: _given(port, leaves) for n, port in enumerate(interface.ports)}
    values: dict[Symbol, Size] = {
        symbol: leaves[interface.ports[port].number].shape[axis]  # type: ignore[union-attr]
        for symbol, (port, axis) in interface.axes.items()
    }
    for port in interface.ports:
        if isinstance(port, AsSize):
            values[port.symbol] = _checked_size(port.leaf, leaves[port.leaf.number])

    def here(shape: Sizes) -> Sizes:
        return tuple(sizes.substitute(size, values) for size in shape)

    for location, shape in interface.shapes:
        with _inside(location):
            build.check_shape(here(shape))
    operands, written = [], []
    arguments = walk.body(translation.function).arguments
    for number, (port, argument) in enumerate(zip(interface.ports, arguments, strict=True)):
        if isinstance(port, AsSize):
            operands.append(SizeWriter().write(values[port.symbol]))
            continue
        tensor = (
            Empty(here(port.shape), port.dtype).build()
            if isinstance(port, TensorType)
            else given[number]
        )
        assert tensor is not None
        to = ir.RankedTensorType.get(argument.type.shape, tensor.mlir_type.element_type)
        operands.append(retype(tensor, to).value)
        if isinstance(port, TensorType) or number in translation.updated.values():
            written.append(number)
    call = scripts.call(
        *scripts.publish(translation.function, operands, written), operands, written
    )
    ports = {number: x for number, x in given.items() if x is not None}
    ports |= dict(zip(written, map(Tensor, call.results), strict=True))
    _check_faults(interface, ports)
    return call, ports


def _given(port: Port, leaves: Sequence[Tensor]) -> Tensor | None:
    if isinstance(port, Leaf):
        return leaves[port.number]
    return build.constant(port) if isinstance(port, np.ndarray) else None


def _checked_size(leaf: Leaf, tensor: Tensor) -> Size:
    size, most = build.item(tensor), LARGEST_SIZE_ARGUMENT
    is_unsigned = not isinstance(leaf.kind, Placeholder) and leaf.kind.dtype.kind == "u"
    build.check(
        sizes.less_equal(0 if is_unsigned else -most, size) * sizes.less_equal(size, most),
        f"argument '{leaf.name}' is used as a size, so it must be within ±{most}, not {{}}",
        size,
    )
    return size


def _inside(location: ir.Location) -> ir.Location:
    """A place in the script, after that of the node which calls it."""
    node = ir.Location.current
    return ir.Location.fused([node, location]) if describe_location(node) else location


def _check_faults(interface: Interface, ports: dict[int, Tensor]) -> None:
    if interface.faults:
        reported, *values = (build.item(ports[port]) for port in interface.faults)
        for number, site in enumerate(interface.sites, 1):
            with _inside(site.location):
                passes = 1 - sizes.equal(reported, 2 * number + 1)
                build.check(passes, site.message, *values[: site.message.count("{}")])
