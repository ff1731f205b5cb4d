"""Compiles a model's first kernels on a core that would idle while the passes go over the whole.

Those passes take about as long as all kernels do, and run on one core. So a fork cuts its copy of
the model short, is through them sooner, and puts what kernels it finds into the cache. Most are
also the whole model's. The cache goes by a kernel's text, so the result is the same without this.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mlir import ir

from dlcomp.dialects.core import DECLARED, Trait, current_context, functions, walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.tensor import Tensor, is_tensor
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.runtime import _native
from dlcomp.runtime.children import Child

OPS_PER_KIND = 8
"""Compiling the kernels for a new kind of op takes as long as the passes do for so many ops."""
LEAST_SHARE, ENOUGH_KINDS = 1 / 6, 0.75
"""A part that is too short has kernels of its own; past most kinds, layers only repeat."""
FEWEST_OPS = 200
"""With fewer, the passes end before the fork has any kernels."""
MOST_WEIGHT_BYTES = 1 << 30
"""The fork packs its share of them too, which takes memory."""
_NICENESS = 5
"""On a busy machine, real work goes first. With more, the fork would be slow even to end."""


@contextmanager
def head_start(module: ir.Module, compile_kernels: Callable[[], object]) -> Iterator[None]:
    """While inside, a fork may cut `module` short and call `compile_kernels`. It may also fail."""

    def run(*_: object) -> None:
        os.nice(_NICENESS)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The whole model's compile says what matters.
        with module.context, ir.Location.unknown():
            cut_short(functions.entry(module.operation))
        compile_kernels()

    with ExitStack() as stack:
        if _is_worthwhile(module):
            with suppress(OSError):
                stack.callback((fork := Child(run)).stop)
                fork.begin(None)
        yield


def _is_worthwhile(module: ir.Module) -> bool:
    weights = module.context.weights
    return (
        _native.available_cpus() > 1
        and len(hosts := functions.hosts(module.operation)) == 1
        and len(walk.body(hosts[0]).operations) >= FEWEST_OPS
        and sum(weights[key].size for key in weights) <= MOST_WEIGHT_BYTES
    )


def cut_short(function: ir.Operation) -> None:
    """Keeps the first part of its work, and returns the activations that it ends with."""
    operations = walk.operations(walk.body(function))
    working = [number for number, x in enumerate(operations) if _computes(x)]
    cut = working[_count_to_keep([operations[number] for number in working])]
    for operation in reversed(operations[cut:]):
        operation.erase()
    current_context().analysis.clear()
    ends = (x for number in working if number < cut for x in operations[number].results)
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]
    activations = (x for x in ends if Tensor(x).dtype != INT64)  # The others are shapes.
    functions.finish(function, [x for x in activations if not walk.is_used(x)])
    remove_dead_code(function)


def _count_to_keep(operations: list[ir.Operation]) -> int:
    """So few that their kernels just fill the time that the passes take for the others."""
    kinds = [(x.name, *(value.type for value in (*x.operands, *x.results))) for x in operations]
    enough, seen = ENOUGH_KINDS * len(set(kinds)), set[object]()
    for count, kind in enumerate(kinds):
        wanted = min(enough, (len(kinds) - count) / OPS_PER_KIND)
        if count >= LEAST_SHARE * len(kinds) and len(seen) >= wanted:
            break
        seen.add(kind)
    return count


def _computes(operation: ir.Operation) -> bool:
    cls, results = DECLARED.get(operation.name), operation.results
    return len(results) > 0 and all(map(is_tensor, results)) and not (cls and cls.has(Trait.HOST))
