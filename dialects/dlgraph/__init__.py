"""`dlgraph`: whole tensors with value semantics and symbolic sizes, and no layout.

Ops do not check dynamic sizes: whoever builds one puts a `Check` before it, as the builders of
`dlcomp.dialects.build` do.
"""

from dlcomp.dialects.dlgraph import (
    composites,
    elementwise,
    factors,
    gemm,
    host,
    marks,
    movement,
    reductions,
    sequential,
)

__all__ = [
    "composites",
    "elementwise",
    "factors",
    "gemm",
    "host",
    "marks",
    "movement",
    "reductions",
    "sequential",
]
