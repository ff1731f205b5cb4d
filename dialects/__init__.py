"""The `dlgraph` and `dltensor` dialects, and the machinery that declares them."""

from dlcomp.dialects import dlgraph, dltensor

__all__ = ["dlgraph", "dltensor"]
