"""Calls of one function of `dlgraph` from another."""

from mlir import ir

from dlcomp.dialects.core import current_context, functions, walk
from dlcomp.dialects.core.locations import located
from dlcomp.errors import require
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import copy_block

MOST_OPS = 200_000
"""In a function that calls have grown: nested ones can double it at each level."""


@register_pass("inline-calls")
def inline_calls(root: ir.Operation) -> None:
    """Replaces each call of a function by its body, and removes the private ones so called."""
    hosts = {functions.name_of(function): function for function in functions.hosts(root)}
    counts: dict[str, int] = {}
    called = set[str]()

    def flatten(name: str, callers: tuple[str, ...]) -> int:
        if name not in counts:
            count = len(walk.nested(hosts[name]))
            for call in walk.nested(hosts[name], "func.call"):
                if (callee := functions.callee_of(call)) in hosts:
                    with located(call.location):
                        require(callee not in callers, f"@{callee} is recursive; use scf.while")
                        require(
                            len(walk.blocks(hosts[callee])) == 1, f"@{callee} must be one block"
                        )
                        count += flatten(callee, (*callers, callee))
                        require(count <= MOST_OPS, f"the calls come to more than {MOST_OPS} ops")
                    _inline(call, hosts[callee])
                    called.add(callee)
            counts[name] = count
        return counts[name]

    for name in hosts if len(walk.nested(root, "func.call")) else ():
        flatten(name, (name,))
    for name in sorted(called):
        if "sym_visibility" in hosts[name].attributes:
            erase(hosts[name])
    if called:
        current_context().analysis.clear()


def _inline(call: ir.Operation, callee: ir.Operation) -> None:
    with ir.InsertionPoint(call):
        results = copy_block(walk.body(callee), list(call.operands))
    for old, new in zip(call.results, results, strict=True):
        old.replace_all_uses_with(new)
    erase(call)
