"""Splits a joint graph into its two passes, and decides in what form the first saves tensors."""

import operator
from typing import Any

import numpy as np
import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from dlcomp.frontend.torch.aten import name_of
from dlcomp.frontend.torch.dynamo.draws import pin_draws, trace_repeated_draws
from dlcomp.frontend.torch.graph import traced
from dlcomp.frontend.torch.strides import Layout
from dlcomp.target.cpu import find_target
from dlcomp.target.tiles import FEWEST_LANES, channel_block

_LOG_SUM_EXP = 5
"""Which argument that is, of attention's gradient."""
_SMALL = 2**14
_KEEP_BLOCKS = ("_native_batch_norm", "max_pool", "avg_pool", "cat", "constant_pad_nd")


def forward_and_backward(
    joint: GraphModule, *others: Any, num_fwd_outputs: int, **named: Any
) -> tuple[GraphModule, GraphModule]:
    """Attention's gradient computes its softmax anew, so the forward pass need keep no sums."""
    gradient = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    for node in joint.graph.find_nodes(op="call_function", target=gradient):
        node.update_arg(_LOG_SUM_EXP, None)
    pin_draws(joint.graph)
    forward, backward = min_cut_rematerialization_partition(
        joint, *others, num_fwd_outputs=num_fwd_outputs, **named
    )
    trace_repeated_draws(backward.graph)
    _repeat_constants(forward, backward)
    _save_in_blocks(forward, backward, num_fwd_outputs)
    return forward, backward


def _repeat_constants(forward: GraphModule, backward: GraphModule) -> None:
    """The backward pass computes small tensors that follow from no input, and so knows them."""
    constants: set[Node] = set()
    for node in forward.graph.nodes:
        if _is_small_and_pure(node) and constants.issuperset(node.all_input_nodes):
            constants.add(node)
    given = {x.name: x for x in backward.graph.find_nodes(op="placeholder")}
    needed = {x for x in constants if x.name in given}
    for node in reversed(forward.graph.nodes):
        needed.update(node.all_input_nodes if node in needed else ())
    copies: dict[Node, Node] = {}
    start = next(x for x in backward.graph.nodes if x.op != "placeholder")
    with backward.graph.inserting_before(start):
        for node in sorted(needed):
            copies[node] = backward.graph.node_copy(node, copies.__getitem__)
            if node.name in given:
                given[node.name].replace_all_uses_with(copies[node])


def _is_small_and_pure(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload) or node.is_impure():
        return False
    count = value.numel() if torch.is_tensor(value := traced(node)) else None
    return type(count) is int and count <= _SMALL


def _save_in_blocks(forward: GraphModule, backward: GraphModule, result_count: int) -> None:
    """Both passes compute on blocks of channels, and would otherwise each transpose every image."""
    end, images = forward.graph.output_node(), _images(forward)
    results, saved = [*end.args[0][:result_count]], [*end.args[0][result_count:]]
    given = {x.name: x for x in backward.graph.find_nodes(op="placeholder")}
    lanes = find_target("host").lanes(np.dtype(np.float32))
    for number, node in enumerate(saved):
        taken = given.get(node.name)
        if node not in images or node in results or taken is None or not taken.users:
            continue
        image = traced(taken)
        block, order = channel_block(image.shape[1], lanes), [*Layout.of(image).order]
        with image.fake_mode, forward.graph.inserting_before(end):
            packed = forward.graph.call_function(torch.ops.dlcomp.to_blocks.default, (node, block))
            saved[number], packed.meta["val"] = packed, packed.target(image, block)
        with backward.graph.inserting_before(min(taken.users)):
            whole = backward.graph.call_function(torch.ops.dlcomp.from_blocks.default)
        taken.replace_all_uses_with(whole)
        whole.args, whole.meta["val"], taken.meta["val"] = (taken, order), image, traced(packed)
    end.args = ((*results, *saved),)
    forward.recompile()
    backward.recompile()


def _images(forward: GraphModule) -> set[Node]:
    """The results of convolutions, and of what then works on their channels one by one."""
    found: set[Node] = set()
    for node in forward.graph.nodes:
        name, tags = name_of(node.target), getattr(node.target, "tags", ())
        follows = torch.Tag.pointwise in tags or name.startswith(_KEEP_BLOCKS)
        follows |= node.target is operator.getitem
        if name == "convolution" or (follows and not found.isdisjoint(node.all_input_nodes)):
            found.add(node)
    return {node for node in found if _has_channels(traced(node))}


def _has_channels(value: Any) -> bool:
    if not (torch.is_tensor(value) and value.is_cpu and value.ndim > 2 and not value.is_complex()):
        return False
    is_static = type(channels := value.shape[1]) is int
    return is_static and channels >= FEWEST_LANES and Layout.of(value).is_dense
