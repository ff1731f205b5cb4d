"""Turns each fused group into a private function. Equal kernels become one."""

import sys
from collections.abc import Hashable, Iterable

from mlir import ir

from dlcomp.dialects.attributes import KERNEL, TYPICAL
from dlcomp.dialects.core import Tensor, current_context, functions, locations, walk
from dlcomp.dialects.core.declare import Op, Trait
from dlcomp.dialects.core.dtypes import UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Bitcast, Lookup
from dlcomp.dialects.dlgraph.movement import Concat, Gather
from dlcomp.dialects.dltensor.ops import Empty, Insert, into_new
from dlcomp.dialects.symbolic import Size, SizeWriter
from dlcomp.dialects.symbolic.typical import typical_size
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.branch_epilogues import copy_epilogues_into_branches
from dlcomp.passes.tensor.fusion import Group, find_groups
from dlcomp.passes.tensor.kernel_bodies import (
    KernelBody,
    bodies_of,
)
from dlcomp.passes.tensor.kernel_function import KernelFunction

_Built = dict[Hashable, tuple[str, list[Size]]]
"""For the description of a group, the name of its kernel and the sizes to pass to it."""

preparation = Patterns()


@preparation.pattern
def store_table(op: Lookup) -> Tensor:
    """Layers that differ only in their tables can then share a kernel."""
    codes = op.input if op.input.dtype == UINT8 else into_new(Bitcast(op.input, UINT8))
    return into_new(Gather(build.constant(op.table, op.dtype), codes, 0))


@preparation.pattern
def write_pieces_in_place(op: Concat) -> Tensor:
    """Each piece's kernel can then write straight into the result."""
    if len(op.pieces) > build.MOST_PIECES:
        return build.join(op.pieces, op.dim)
    whole = Empty(op.result.shape, op.result.dtype).build()
    for piece, start in zip(op.pieces, build.offsets(x.shape[op.dim] for x in op.pieces)):
        if 0 not in piece.shape:
            starts = tuple(start if axis == op.dim else 0 for axis in range(piece.rank))
            whole = Insert(piece, whole, starts).build()
    return whole


@register_pass("fuse")
def fuse(root: ir.Operation, *, remarks: bool = False) -> None:
    """Fuses elementwise ops and views with their neighbours, and outlines each as a kernel."""
    for host in functions.hosts(root):
        preparation.apply(host)
        copy_epilogues_into_branches(host)
        assert host.parent is not None
        known = {functions.name_of(x): x for x in functions.kernels(host.parent)}
        groups = find_groups(host, _remark) if remarks else find_groups(host)
        built: _Built = {}
        calls = []
        for group, body, place in zip(groups, bodies_of(groups), _places(groups), strict=True):
            with place:
                calls.append((group.root, _outline(body, host, known, built)))
        for op, call in calls:
            op.result.value.replace_all_uses_with(call.result)
        current_context().analysis.clear()
        remove_dead_code(host)


def _remark(op: Op, user: Op, reason: str) -> None:
    first, second = (f"{x.name} ({locations.describe(x.operation.location)})" for x in (op, user))
    print(f"remark: {first} is not fused into {second}: {reason}", file=sys.stderr)


def _places(groups: list[Group]) -> list[ir.Location]:
    """A view may bear the name of a node that it moved past. That goes to where the work is."""

    def nodes(ops: Iterable[Op]) -> dict[ir.Attribute, ir.Location]:
        return locations.distinct_leaves(op.operation.location for op in ops)

    working = [nodes(filter(_works, group.ops)) for group in groups]
    taken = {node for own in working for node in own}
    return [
        locations.fuse(
            [place for node, place in nodes(group.ops).items() if node in own or node not in taken]
            or [group.root.operation.location]
        )
        for group, own in zip(groups, working, strict=True)
    ]


def _works(op: Op) -> bool:
    return not op.has(Trait.VIEW) and not isinstance(op, Insert)


def _outline(
    body: KernelBody, host: ir.Operation, known: dict[str, ir.Operation], built: _Built
) -> ir.Operation:
    """Inserts a call after the last op, and the kernel unless it is `known`."""
    ops, inputs, out = body.ops, body.inputs, body.out
    if (key := body.description) not in built:
        with ir.InsertionPoint(host):
            kernel = KernelFunction(inputs, out, ops)
        built[key] = (name := kernel.name()), kernel.passed_sizes
        if name in known:
            erase(kernel.function)
        else:
            kernel.function.attributes["sym_name"] = ir.StringAttr.get(name)
        _note_typical_sizes(known.setdefault(name, kernel.function), kernel.ports)
    name, passed_sizes = built[key]
    with ir.InsertionPoint.after(ops[-1].operation):
        arguments = [x.value for x in inputs] + SizeWriter().write_all(passed_sizes)
        call = functions.call(name, [*arguments, out.value], [out.value.type])
    call.attributes[KERNEL] = ir.UnitAttr.get()
    return call


def _note_typical_sizes(kernel: ir.Operation, given: dict[int, Tensor]) -> None:
    """Those of the largest call, which takes most of the time. They are no part of the name."""
    count = len(walk.body(kernel).arguments)
    ports = [functions.port_attributes(kernel, "arg", n) for n in range(count)]
    for number, tensor in given.items():
        guesses = [0 if isinstance(n, int) else typical_size(n) or 0 for n in tensor.shape]
        if TYPICAL in ports[number]:
            guesses = [*map(max, guesses, ir.DenseI64ArrayAttr(ports[number][TYPICAL]))]
        if any(guesses):
            ports[number][TYPICAL] = ir.DenseI64ArrayAttr.get(guesses)
    functions.set_port_attributes(kernel, "arg", ports)
