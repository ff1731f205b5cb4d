"""Where tracing would make dropout, or a mask like its own, differ from eager mode's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph

from dlcomp.frontend.torch.captured import redirect
from dlcomp.frontend.torch.strides import Layout

_SPELLINGS = torch.nn.functional.dropout, torch.dropout, torch.ops.aten.dropout.default
_FILLING = (
    torch.nn.functional.dropout,
    torch.nn.functional.alpha_dropout,
    torch.dropout_,
    torch.alpha_dropout,
    torch.alpha_dropout_,
)


def bypass_idle_dropout(graph: Graph) -> None:
    """It gives its very argument. PyTorch traces a copy, which a write would miss."""
    for node in [x for x in graph.nodes if x.target in _SPELLINGS]:
        given = dict(zip(("input", "p", "train"), node.args)) | node.kwargs
        if given.get("training", given.get("train")) is False or given.get("p") in (0, 0.0):
            node.replace_all_uses_with(given["input"])
            graph.erase_node(node)


def mask_like(x: Tensor, probability: float) -> Tensor:
    """As `bernoulli_` fills one like `x`: in the order of memory, and not of the indices."""
    layout = Layout.of(torch.empty_like(x))
    like = torch.empty([x.shape[axis] for axis in layout.order], dtype=torch.bool, device=x.device)
    return torch.ops.aten.bernoulli.p(like, probability).permute(layout.inverse)


def draw_in_memory_order(graph: Graph) -> None:
    """These call `bernoulli_`, which PyTorch traces as the function that goes by the indices."""
    for node in [*graph.nodes]:
        is_method = (node.op, node.target) == ("call_method", "bernoulli_")
        reads_one = len(node.all_input_nodes) == 1
        if (is_method and reads_one) or node.target in _FILLING:
            redirect(node, _in_memory_order(Tensor.bernoulli_ if is_method else node.target))


def _in_memory_order(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def ordered(input: Tensor, *others: Any, **named: Any) -> Tensor:
        layout = Layout.of(torch.empty_like(input))
        given = input if layout.is_row_major else input.permute(layout.order)
        if (result := function(given, *others, **named)) is given:
            return input
        return result if layout.is_row_major else result.permute(layout.inverse)

    return ordered
