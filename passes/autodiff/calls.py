"""The VJP of a call is a call of the function's VJP, which is recursive if the function is."""

from collections.abc import Callable, Sequence

from mlir import ir

from dlcomp.dialects.core import Tensor, functions, walk
from dlcomp.dialects.dlgraph.host import Draw
from dlcomp.dialects.dlgraph.movement import retype
from dlcomp.errors import require
from dlcomp.passes.autodiff.flow import is_float
from dlcomp.passes.autodiff.movement import reshaped
from dlcomp.passes.autodiff.rules import Contribution, zeros_like
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.rewrite import copy_block

PullBack = Callable[[list[tuple[Tensor, Tensor]], list[Tensor]], list[Tensor]]
"""From outputs with their cotangents, and sources, through the ops so far in the current block."""


def cotangents(
    call: ir.Operation, given: Sequence[Tensor | None], pull_back: PullBack
) -> list[Contribution]:
    *_, module = walk.ancestors(call)
    defined = {functions.name_of(x): x for x in functions.definitions(module)}
    name = functions.callee_of(call)
    is_whole = name in defined and functions.is_finished(defined[name])
    require(is_whole, f"cannot differentiate a call of @{name}, whose body is not known yet")
    if (vjp := f"{name}.vjp") not in defined:
        _define(vjp, defined[name], pull_back)
    seeds = [
        retype(reshaped(g, Tensor(x).shape) if g else zeros_like(Tensor(x)), x.type).value
        for x, g in zip(call.results, given)
        if is_float(x)
    ]
    sources = [*filter(is_float, call.operands)]
    found = functions.call(vjp, [*call.operands, *seeds], [x.type for x in sources]).results
    return [(Tensor(x), Tensor(g)) for x, g in zip(sources, found)]


def _define(name: str, function: ir.Operation, pull_back: PullBack) -> None:
    """It takes the arguments and the results' cotangents, and runs the function again."""
    require(
        not walk.nested(function, Draw.name),
        "a gradient would draw other random numbers in a recursive function; use ops.random",
    )
    body, inputs = walk.body(function), functions.type_of(function).inputs
    outputs = [x.type for x in walk.terminator(body).operands if is_float(x)]
    with ir.InsertionPoint(function):
        vjp = functions.create(name, [*inputs, *outputs], private=True)
    arguments = list(walk.body(vjp).arguments)
    sources = [Tensor(x) for x in arguments[: len(inputs)] if is_float(x)]
    with ir.InsertionPoint(walk.body(vjp)):
        results = map(Tensor, filter(is_float, copy_block(body, arguments[: len(inputs)])))
        found = pull_back([*zip(results, map(Tensor, arguments[len(inputs) :]))], sources)
        functions.finish(vjp, [retype(g, x.value.type).value for g, x in zip(found, sources)])
    # The forward pass has made the checks, so what no VJP reads need not run.
    for operation in reversed(walk.nested(vjp)):
        if len(operation.results) > 0 and not any(map(walk.is_used, operation.results)):
            erase(operation)
