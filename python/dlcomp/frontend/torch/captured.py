"""Edits to the graphs that Dynamo captures, before AOTAutograd traces them."""

from collections.abc import Callable
from typing import Any

from torch.fx import GraphModule, Node


def with_bodies(root: GraphModule) -> list[GraphModule]:
    """Those of `checkpoint`, `cond` and their kin."""
    return [module for module in root.modules() if isinstance(module, GraphModule)]


def redirect(call: Node, function: Callable[..., Any]) -> None:
    """Calls `function` instead, with the same arguments."""
    with call.graph.inserting_before(call):
        new = call.graph.call_function(function, call.args, call.kwargs)
    call.replace_all_uses_with(new, propagate_meta=True)
    call.graph.erase_node(call)
