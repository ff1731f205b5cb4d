"""The nodes that draw from PyTorch's generator, alone or so that `checkpoint` can draw again."""

from typing import Any

import torch
from torch._functorch.partitioners import is_rng_op, must_recompute
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Graph, Node, map_arg

from dlcomp.frontend.torch.aten import name_of
from dlcomp.frontend.torch.dynamo.masks import bernoulli
from dlcomp.frontend.torch.graph import traced

_DRAWS = ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like")
_FILLS = ("uniform", "normal_functional", "exponential", "cauchy", "geometric", "log_normal")
_OTHER_DRAWS = ("bernoulli.p", "normal.float_float")
_WRAPPED = {run_and_save_rng_state: 0, run_with_rng_state: 1}
"""Which argument is the operator. Its own arguments follow."""


def operator_of(node: Node) -> Any:
    return node.args[_WRAPPED[node.target]] if node.target in _WRAPPED else node.target


def is_draw(node: Node) -> bool:
    """Of numbers that depend on no tensor's elements."""
    name = name_of(operator_of(node))
    return name.partition(".")[0] in (*_DRAWS, *_FILLS) or name in _OTHER_DRAWS


def pin_draws(joint: Graph) -> None:
    """PyTorch's partitioner would make a draw in whichever pass has its operands, or in both."""
    for node in joint.nodes:
        if is_rng_op(node) and not must_recompute(node):
            side = "forward" if node.meta.get("partitioner_tag") == "is_forward" else "backward"
            node.meta["partitioner_tag"] = f"must_be_in_{side}"


def trace_repeated_draws(backward: Graph) -> None:
    """PyTorch's partitioner leaves them without a traced value."""
    for node in backward.find_nodes(op="call_function", target=run_with_rng_state):
        (_, draw, *positional), named = map_arg((node.args, node.kwargs), traced)
        with torch._guards.TracingContext.get().fake_mode:
            node.meta["val"] = draw(*positional, **named)


def draw_mask_natively(node: Node) -> None:
    if operator_of(node) is not torch.ops.aten.bernoulli.p or node.kwargs:
        return
    if node.target not in _WRAPPED:
        node.target = bernoulli
        return
    with node.graph.inserting_before(node):  # FX cannot write a function as an argument.
        node.update_arg(_WRAPPED[node.target], node.graph.call_function(lambda: bernoulli))
