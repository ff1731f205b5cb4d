"""Dropout that is off gives its very argument. PyTorch traces a copy, which a write would miss."""

import torch
from torch.fx import GraphModule

_SPELLINGS = torch.nn.functional.dropout, torch.dropout, torch.ops.aten.dropout.default


def bypass_idle_dropout(root: GraphModule) -> None:
    for module in root.modules():
        if not isinstance(module, GraphModule):
            continue
        for node in [x for x in module.graph.nodes if x.target in _SPELLINGS]:
            given = dict(zip(("input", "p", "train"), node.args)) | node.kwargs
            if given.get("training", given.get("train")) is False or given.get("p") in (0, 0.0):
                node.replace_all_uses_with(given["input"])
                module.graph.erase_node(node)
        module.recompile()
