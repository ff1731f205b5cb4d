"""From `dlgraph` to `dltensor`: every computation gets a destination."""

from mlir import ir

from dlcomp.dialects.core import Composite, Op, Tensor, Trait
from dlcomp.dialects.dlgraph.paged_cache import AppendToCache
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.lowering.to_linalg import elements
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

destinations = Patterns()


@register_pass("convert-to-dltensor")
def convert_to_dltensor(root: ir.Operation) -> None:
    """Puts ops in destination-passing style, and decomposes composites that have no kernel."""
    destinations.apply(root)


@destinations.pattern
def decompose(op: Composite) -> Tensor | None:
    # An elementwise one stays whole until its kernel is lowered: it fuses as one op.
    return None if elements.has_rule(op) or op.has(Trait.ELEMENTWISE) else op.decompose()


@destinations.pattern
def update_in_place(op: Scatter | AppendToCache) -> Tensor | None:
    """Bufferization copies the first operand if it is still needed."""
    return Tensor(op.create(out=op.inputs[0]).result) if op.out is None else None


@destinations.pattern
def add_destination(op: Op) -> Tensor | None:
    return into_new(op) if op.out is None and op.destination_name() else None
