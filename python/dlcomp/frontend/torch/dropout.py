"""Where tracing would make dropout, or a mask like its own, differ from eager mode's."""

import torch
from torch import Tensor
from torch.fx import GraphModule

from dlcomp.frontend.torch.strides import Layout

_SPELLINGS = torch.nn.functional.dropout, torch.dropout, torch.ops.aten.dropout.default


def bypass_idle_dropout(root: GraphModule) -> None:
    """It gives its very argument. PyTorch traces a copy, which a write would miss."""
    for module in root.modules():
        if not isinstance(module, GraphModule):
            continue
        for node in [x for x in module.graph.nodes if x.target in _SPELLINGS]:
            given = dict(zip(("input", "p", "train"), node.args)) | node.kwargs
            if given.get("training", given.get("train")) is False or given.get("p") in (0, 0.0):
                node.replace_all_uses_with(given["input"])
                module.graph.erase_node(node)
        module.recompile()


def mask_like(x: Tensor, probability: float) -> Tensor:
    """As `bernoulli_` fills one like `x`: in the order of memory, and not of the indices."""
    layout = Layout.of(torch.empty_like(x))
    like = torch.empty([x.shape[axis] for axis in layout.order], dtype=torch.bool, device=x.device)
    return torch.ops.aten.bernoulli.p(like, probability).permute(layout.inverse)


def draw_in_memory_order(module: GraphModule) -> None:
    """PyTorch traces `bernoulli_` as the function that goes by the indices."""
    for node in module.graph.find_nodes(op="call_method", sort=False):
        given = *node.args[1:], *node.kwargs.values()
        if node.target == "bernoulli_" and all(isinstance(x, int | float) for x in given):
            with module.graph.inserting_before(node):
                filled = module.graph.call_function(_filled_by_bernoulli, node.args, node.kwargs)
            node.replace_all_uses_with(filled, propagate_meta=True)
            module.graph.erase_node(node)
    module.recompile()


def _filled_by_bernoulli(x: Tensor, p: float = 0.5) -> Tensor:
    return x.copy_(mask_like(x, p))
