"""The `dlgraph` and `dltensor` dialects, and the machinery that declares them."""

from dlcomp.dialects import dlgraph, dltensor, memory, winograd, winograd_guard
from dlcomp.dialects.bindings import hash_operations_by_address

__all__ = ["dlgraph", "dltensor", "memory", "winograd", "winograd_guard"]

hash_operations_by_address()
