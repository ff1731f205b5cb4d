"""An importer for each ATen operator that is not decomposed. Importing a module registers them."""

from dlcomp.frontend.torch.aten import (
    attention,
    blocks,
    control_flow,
    convolution,
    creation,
    indexing,
    matmul,
    normalization,
    ordering,
    pointwise,
    pooling,
    quantization,
    reductions,
    scattering,
    special,
    views,
)
from dlcomp.frontend.torch.aten.registry import IMPORTERS, Call, name_of, traced_arguments

__all__ = [
    "IMPORTERS",
    "Call",
    "attention",
    "blocks",
    "control_flow",
    "convolution",
    "creation",
    "indexing",
    "matmul",
    "name_of",
    "normalization",
    "ordering",
    "pointwise",
    "pooling",
    "quantization",
    "reductions",
    "scattering",
    "special",
    "traced_arguments",
    "views",
]
