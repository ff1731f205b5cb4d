"""The `dlgraph` and `dltensor` dialects, and the machinery that declares them."""

from dlcomp.dialects import dlgraph
from dlcomp.dialects.dltensor import memory, ops, winograd, winograd_guard

__all__ = ["dlgraph", "memory", "ops", "winograd", "winograd_guard"]
