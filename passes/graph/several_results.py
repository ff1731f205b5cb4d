"""Composites with several results, which only a plugin declares. Other passes expect one."""

from mlir import ir

from dlcomp.dialects.core import DECLARED, Composite, view, walk
from dlcomp.dialects.core.locations import located
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import replace_uses


@register_pass("decompose-several-results")
def decompose_several_results(root: ir.Operation) -> None:
    """Replaces each composite that has more than one result by its parts."""
    names = [name for name, cls in DECLARED.items() if issubclass(cls, Composite)]
    while found := [x for x in walk.nested(root, *names) if len(x.results) > 1]:
        for operation in found:
            with ir.InsertionPoint(operation), located(operation.location):
                parts = view(operation).decompose()  # type: ignore[union-attr]
                for old, new in zip(operation.results, parts, strict=True):
                    replace_uses(old, new.value)
            erase(operation)
