"""Calls of one function of `dlgraph` from another."""

from mlir import ir

from dlcomp.dialects.core import current_context, functions, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph.scripts import unused_name
from dlcomp.errors import require
from dlcomp.passes.graph.recursion import run_on_stack
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import copy_block

MOST_OPS = 200_000
"""In a function that calls have grown: nested ones can double it at each level."""


@register_pass("inline-calls")
def inline_calls(root: ir.Operation) -> None:
    """Replaces each call by the function's body, or if that is recursive by a loop over a stack."""
    if not walk.nested(root, "func.call"):
        return
    hosts = {functions.name_of(function): function for function in functions.hosts(root)}
    called = {functions.callee_of(x) for host in hosts.values() for x in _calls(host, hosts)}
    recursive = _inline_all_but_cycles(hosts)
    callees = {name: hosts[name] for name in recursive}
    unused = [x for name, x in hosts.items() if name in called and "sym_visibility" in x.attributes]
    for name, host in hosts.items():
        if host in unused:
            continue
        if name in recursive:  # An entry needs its own body, and the stack a copy as it was.
            callees[name] = host.clone(ir.InsertionPoint(host)).operation
            callees[name].attributes["sym_name"] = ir.StringAttr.get(unused_name(name, hosts))
            unused.append(callees[name])
        for call in _calls(host, callees):
            with ir.InsertionPoint(call), located(call.location):
                _replace(call, run_on_stack(call, callees))
    for function in unused:
        erase(function)
    current_context().analysis.clear()


def _calls(caller: ir.Operation, callees: dict[str, ir.Operation]) -> list[ir.Operation]:
    return [x for x in walk.nested(caller, "func.call") if functions.callee_of(x) in callees]


def _inline_all_but_cycles(hosts: dict[str, ir.Operation]) -> set[str]:
    """Gives the functions whose calls stay: one in each cycle."""
    counts: dict[str, int] = {}
    recursive = set[str]()

    def flatten(name: str, callers: tuple[str, ...]) -> int:
        if name in callers:
            recursive.add(name)
            return 0
        if name not in counts:
            count = len(walk.nested(hosts[name]))
            for call in _calls(hosts[name], hosts):
                with located(call.location):
                    callee = functions.callee_of(call)
                    require(len(walk.blocks(hosts[callee])) == 1, f"@{callee} must be one block")
                    count += flatten(callee, (*callers, name))
                    require(count <= MOST_OPS, f"the calls come to more than {MOST_OPS} ops")
                if callee not in recursive:
                    with ir.InsertionPoint(call):
                        _replace(call, copy_block(walk.body(hosts[callee]), list(call.operands)))
            counts[name] = count
        return counts[name]

    for name in hosts:
        flatten(name, ())
    return recursive


def _replace(call: ir.Operation, results: list[ir.Value]) -> None:
    for old, new in zip(call.results, results, strict=True):
        old.replace_all_uses_with(new)
    erase(call)
