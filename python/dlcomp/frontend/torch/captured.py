"""Edits to the graphs that Dynamo or `torch.export` captures, before they are decomposed."""

from collections.abc import Callable
from typing import Any

from torch.fx import Graph, GraphModule, Node


def edit(root: GraphModule, *edits: Callable[[Graph], None]) -> None:
    """Also the bodies of `checkpoint`, `cond` and their kin."""
    for module in root.modules():
        if isinstance(module, GraphModule):
            for each in edits:
                each(module.graph)
            module.recompile()


def redirect(call: Node, function: Callable[..., Any]) -> None:
    """Calls `function` instead, with the same arguments."""
    with call.graph.inserting_before(call):
        new = call.graph.call_function(function, call.args, call.kwargs)
    call.replace_all_uses_with(new, propagate_meta=True)
    call.graph.erase_node(call)
