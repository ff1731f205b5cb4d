"""Compiles a drawn layer in a drawn way, and compares it with the interpreter."""

from dataclasses import replace
from random import Random
from unittest.mock import patch

import numpy as np

from dlcomp.dialects.dlgraph import build
from dlcomp.passes.autodiff.backward import gradients
from dlcomp.target.cpu import TARGETS
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats
from random_layers.layers import KINDS, extent

TOLERANCE = 1e-4
"""The interpreter's long sums are in float32 too."""
_FIGURES = "vector_bytes", "registers", "fma_units", "loads_per_cycle", "l2_bytes", "streams"


class Trial:
    def __init__(self, seed):
        random = Random(seed)
        self.kind = KINDS[seed % len(KINDS)]
        self.layer = layer = self.kind(random)
        share = random.choice([0, 0, 0.6])
        self.dynamic = [x for x in layer.variable if random.random() < share]
        fixed = [n for n, x in enumerate(layer.operands) if n and set(x).isdisjoint(self.dynamic)]
        self.is_gradient = random.random() < 0.5 and layer.is_smooth
        self.constants = fixed if not self.is_gradient and random.random() < 0.6 else []
        self.other_extents = {x: extent(random, layer.extents[x]) for x in self.dynamic}
        self.target = random.choice([*runnable_targets(), *runnable_targets()[-1:] * 3, "host"])
        self.like = random.choice([*TARGETS, *[self.target] * 4])
        """The target whose figures the schedules go by. LLVM splits vectors that are too wide."""

    def __str__(self):
        layer = self.layer
        shown = {x: y for x, y in vars(self).items() if x not in ("kind", "layer")}
        return f"{self.kind.__name__} {layer.operands} {layer.extents} {layer.words} {shown}"

    def check(self):
        layer, extents = self.layer, self.layer.extents
        passed = [x for n, x in enumerate(layer.operands) if n not in self.constants]
        each = [extents, extents | self.other_extents][: 1 + bool(self.dynamic)]
        runs = [[floats(*map(sizes.get, x)) for x in passed] for sizes in each]
        names = [[x if x in self.dynamic else None for x in own] for own in passed]
        with patch.dict(TARGETS, self._disguise()):
            check(self._function, *runs, dynamic=names, target=self.target, tolerance=TOLERANCE)

    def _disguise(self):
        if "host" in (self.target, self.like):
            return {}
        figures = {name: getattr(TARGETS[self.like], name) for name in _FIGURES}
        return {self.target: replace(TARGETS[self.target], **figures)}

    def _function(self, *inputs):
        operands = [*inputs]
        for number in self.constants:
            shape = map(self.layer.extents.get, self.layer.operands[number])
            operands.insert(number, build.constant(np.asarray(floats(*shape))))
        result = self.layer.function(*operands)
        return [result, *gradients(result * result, inputs)] if self.is_gradient else result
