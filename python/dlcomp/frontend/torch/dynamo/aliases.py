"""Makes results share memory as they would in PyTorch, where later code may write through them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.multiprocessing.reductions import StorageWeakRef


def _block(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def has_aliases(graph: torch.fx.GraphModule) -> bool:
    """Whether a result is a view of an argument, or of another result."""
    (output,) = graph.graph.find_nodes(op="output")

    def blocks(nodes: Sequence[Any]) -> list[StorageWeakRef]:
        values = (getattr(node, "meta", {}).get("example_value") for node in nodes)
        return [_block(value) for value in values if torch.is_tensor(value)]

    given, made = set(blocks(graph.graph.find_nodes(op="placeholder"))), blocks(output.args[0])
    return len(set(made) - given) < len(made)


def restore(
    graph: torch.fx.GraphModule, arguments: Sequence[Any], results: Sequence[Any]
) -> tuple[Any, ...]:
    """Runs the graph on tensors without data, which shows where each result lies."""
    with FakeTensorMode() as mode:
        fakes = [
            mode.from_tensor(x, static_shapes=True) if torch.is_tensor(x) else x for x in arguments
        ]
        layouts = graph(*fakes)
    given = {_block(fake): x for fake, x in zip(fakes, arguments) if torch.is_tensor(x)}
    made: dict[StorageWeakRef, torch.UntypedStorage] = {}

    def place(result: torch.Tensor, layout: torch.Tensor) -> torch.Tensor:
        if (block := _block(layout)) in given:
            storage = given[block].untyped_storage()
        else:
            storage = made.setdefault(
                block, torch.UntypedStorage(layout.untyped_storage().nbytes())
            )
        view = result.new_empty(0).set_(
            storage, layout.storage_offset(), layout.shape, layout.stride()
        )
        if block not in given:
            once = tuple(slice(None if stride else 1) for stride in layout.stride())
            view[once] = result[once]
        return view

    return tuple(
        place(x, layout) if torch.is_tensor(x) else x for x, layout in zip(results, layouts)
    )
