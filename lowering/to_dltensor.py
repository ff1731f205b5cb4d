"""From `dlgraph` to `dltensor`: every computation gets a destination."""

from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.core import DECLARED, Composite, Tensor, Trait, functions, view
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph.paged_cache import AppendToCache
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.lowering.to_linalg import elements
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns, replace_uses

destinations = Patterns()


@register_pass("convert-to-dltensor")
def convert_to_dltensor(root: ir.Operation) -> None:
    """Puts ops in destination-passing style, and decomposes composites that have no kernel."""
    destinations.apply(root)
    # One op for one: the rewrite driver would take twice as long over nearly every op there is.
    for operation in functions.outside_scripts(root, *_with_two_spellings()):
        with located(operation.location), ir.InsertionPoint(operation):
            if op := view(operation):
                replace_uses(operation.result, into_new(op).value)
                erase(operation)
    remove_dead_code(root)


def _with_two_spellings() -> Iterator[str]:
    for cls in DECLARED.values():
        if cls.destination_name() not in (None, cls.name):
            yield cls.name


@destinations.pattern
def decompose(op: Composite) -> Tensor | None:
    # An elementwise one stays whole until its kernel is lowered: it fuses as one op.
    return None if elements.has_rule(op) or op.has(Trait.ELEMENTWISE) else op.decompose()


@destinations.pattern
def update_in_place(op: Scatter | AppendToCache) -> Tensor | None:
    """Bufferization copies the first operand if it is still needed."""
    return Tensor(op.create(out=op.inputs[0]).result) if op.out is None else None
