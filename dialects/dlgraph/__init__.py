"""`dlgraph`: whole tensors with value semantics and symbolic sizes, and no layout.

Ops do not check dynamic sizes: whoever builds one puts a `Check` before it, as the builders of
`dlcomp.dialects.dlgraph.build` do.
"""

from dlcomp.dialects.dlgraph import (
    attention,
    blocks,
    composites,
    elementwise,
    gemm,
    host,
    marks,
    movement,
    narrow_operands,
    offload,
    paged_cache,
    reductions,
    sequential,
)

__all__ = [
    "attention",
    "blocks",
    "composites",
    "elementwise",
    "gemm",
    "host",
    "marks",
    "movement",
    "narrow_operands",
    "offload",
    "paged_cache",
    "reductions",
    "sequential",
]
