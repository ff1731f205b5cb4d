"""Two operators of dlcomp's own, which take an image into blocks of channels and out again."""

import torch

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dltensor.ops import pack, unpack
from dlcomp.frontend.torch.aten.registry import Call, aten
from dlcomp.passes.tensor.channel_blocks import in_blocks


def _to_blocks(image: torch.Tensor, block: int) -> torch.Tensor:
    blocks = image.unflatten(1, (image.shape[1] // block, block)).movedim(2, -1)
    return blocks.clone(memory_format=torch.contiguous_format)


def _from_blocks(blocks: torch.Tensor, order: list[int]) -> torch.Tensor:
    image = blocks.movedim(-1, 2).flatten(1, 2)
    return torch.empty_permuted(image.shape, order, dtype=image.dtype).copy_(image)


for _name, _function in {"to_blocks": _to_blocks, "from_blocks": _from_blocks}.items():
    torch.library.custom_op(f"dlcomp::{_name}", _function, mutates_args=()).register_fake(_function)


@aten("dlcomp.to_blocks")
def to_blocks(call: Call, image: Tensor, block: int) -> Tensor:
    return pack(image, in_blocks(image.rank, block))


@aten("dlcomp.from_blocks")
def from_blocks(call: Call, blocks: Tensor, _: list[int]) -> Tensor:
    return unpack(blocks, in_blocks(blocks.rank - 1, *static(blocks.shape[-1:])), call.shape)
