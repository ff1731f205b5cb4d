"""The MLIR context that dlcomp works in."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from mlir import ir

from dlcomp.dialects.core import functions
from dlcomp.dialects.core.bindings import without_dialect_module
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.irdl import register_dialects
from dlcomp.dialects.io.weights import WeightStore
from dlcomp.dialects.symbolic.shape_analysis import ShapeAnalysis
from dlcomp.runtime.program import Metadata
from dlcomp.support.choices import Site

_UPSTREAM = ("arith", "bufferization", "func", "irdl", "linalg", "math", "memref", "scf", "tensor")


class Context(ir.Context):  # type: ignore[misc]
    """Has every op declared so far, and owns the weights, metadata and analysis of its modules."""

    def __init__(self) -> None:
        with without_dialect_module("linalg"):  # It takes as long as a small model's passes.
            super().__init__(load_on_create_dialects=[*_UPSTREAM, "vector", "llvm"])
        # Python passes hold the GIL, and a thread pool would not survive `fork`.
        self.enable_multithreading(False)
        self.weights = WeightStore()
        self.metadata: Metadata = {}
        self.analysis = ShapeAnalysis()
        self.gradient_rules: list[Callable[..., Iterable[Any]]] = []
        """Those of scripts and of `custom_vjp`. They are Python, so printed IR lacks them."""
        self.sites: list[Site] = []
        """Where the passes had a choice, in a module that is tuned."""
        self.draws = itertools.count()
        with self, ir.Location.unknown():
            register_dialects()


@contextmanager
def new_module(shared: Context | None = None) -> Iterator[ir.Module]:
    """With the insertion point in it. By default it has a context of its own."""
    with shared or Context() as context, ir.Location.unknown():
        module = ir.Module.create()
        module.operation.attributes[functions.VERSION] = integer(functions.CURRENT_VERSION)
        try:
            with ir.InsertionPoint(module.body):
                yield module
        finally:
            context.analysis.clear()
