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
from dlcomp.dialects.core.tensor import Tensor, is_tensor
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.runtime import _native
from dlcomp.runtime.children import Child

SHARE = 1 / 4
"""Of the model's ops. With more, the fork would have too little time left for their kernels."""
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
            cut_short(functions.entry(module.operation), SHARE)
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


def cut_short(function: ir.Operation, share: float) -> None:
    """Keeps the first `share` of its work, and returns the activations that it ends with."""
    operations = walk.operations(walk.body(function))
    working = [number for number, x in enumerate(operations) if _computes(x)]
    cut = working[int(share * len(working))]
    for operation in reversed(operations[cut:]):
        operation.erase()
    current_context().analysis.clear()
    ends = (x for number in working if number < cut for x in operations[number].results)
    if "res_attrs" in function.attributes:
        del function.attributes["res_attrs"]
    functions.finish(function, [x for x in ends if not walk.is_used(x) and Tensor(x).rank > 1])
    remove_dead_code(function)


def _computes(operation: ir.Operation) -> bool:
    cls, results = DECLARED.get(operation.name), operation.results
    return len(results) > 0 and all(map(is_tensor, results)) and not (cls and cls.has(Trait.HOST))
