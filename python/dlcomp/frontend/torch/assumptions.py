"""Checks, in each run, what an exported program assumes of its dynamic sizes."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.frontend.torch.graph import traced
from dlcomp.frontend.torch.symbols import SYMBOLIC, Symbols, expression, follows_from


def check_ranges(inputs: Mapping[Node, Tensor], program: ExportedProgram) -> None:
    """As in PyTorch's own check, a least size of 2 is only what tracing assumed."""
    for node, tensor in inputs.items():
        if isinstance(value := traced(node), torch.Tensor):
            places = [f"axis {axis} of input '{node.name}' has size" for axis in range(value.ndim)]
            each = [*zip(places, value.shape, tensor.shape)]
        elif isinstance(value, torch.SymInt):
            each = [(f"input '{node.name}' is", value, build.item(tensor))]
        else:
            continue
        for place, stated, size in each:
            if (found := program.range_constraints.get(expression(stated))) is None:
                continue
            least = int(found.lower) if found.lower > 2 else 0
            greatest = int(min(found.upper, sizes.LARGEST_SIZE))
            build.check(
                sizes.less_equal(least, size) * sizes.less_equal(size, greatest),
                f"{place} {{}}, but the program was exported for sizes from {least} to {greatest}",
                size,
            )


def guards_of(program: ExportedProgram) -> list[Any]:
    """The conditions that tracing relied on, such as that a size is even."""
    nodes = program.graph.find_nodes(op="placeholder")
    leaves = tree_leaves([*map(traced, nodes)])
    numbers = (size for x in leaves for size in (x.shape if torch.is_tensor(x) else [x]))
    if not (symbolic := [x for x in numbers if isinstance(x, SYMBOLIC)]):
        return []
    # A program that was loaded has them only as code, which records them again when it runs.
    if check := getattr(program.module(), "_guards_fn", None):
        kinds = (spec.kind.name for spec in program.graph_signature.input_specs)
        check(*(traced(node) for node, kind in zip(nodes, kinds) if kind == "USER_INPUT"))
    guards = (x.expr for x in symbolic[0].node.shape_env.guards)
    example = {expression(x): x.node.hint for x in symbolic}
    return [_checkable(x, example) for x in guards if not _is_about_0_and_1(x)]


def _checkable(guard: Any, example: Mapping[Any, Any]) -> Any:
    """One that compiled code cannot compute is known to hold only for the example's sizes."""
    if follows_from(guard, guard.free_symbols):
        return guard
    involved = (x for x in example if x.free_symbols & guard.free_symbols)
    return sympy.And(*(sympy.Eq(x, example[x]) for x in involved))


def _is_about_0_and_1(guard: Any) -> bool:
    """Tracing takes it for granted that no dynamic size is either, and the program works if so."""
    is_remainder = any(type(part).__name__.endswith("Mod") for part in guard.atoms(sympy.Function))
    if isinstance(guard, sympy.Ne):
        return guard.rhs in (0, 1) and not is_remainder
    if isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt):
        limits = (1, 2) if isinstance(guard, sympy.Ge | sympy.Le) else (0, 1)
        return guard.lts in limits and not is_remainder
    parts = map(_is_about_0_and_1, guard.args)
    return (
        all(parts) if isinstance(guard, sympy.And) else isinstance(guard, sympy.Or) and any(parts)
    )


def check_guards(guards: list[Any], symbols: Symbols) -> None:
    for guard in guards:
        if follows_from(guard, symbols.known):
            names = sorted(guard.free_symbols, key=str)[:2]
            given = " and ".join(f"{name} is {{}}" for name in names)
            message = f"the program was exported for sizes with {guard}, but {given}"
            build.check(symbols.size(guard), message, *map(symbols.size, names))
