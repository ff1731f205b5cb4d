"""Intrinsics for `tensorize`, which users declare by their behaviour and their lowering."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DYNAMIC, Array, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.verify import verify
from dlcomp.dialects.io.files import module_text
from dlcomp.errors import DlcompError, ScheduleError
from dlcomp.runtime.program import Placeholder
from dlcomp.script.arguments import describe
from dlcomp.script.function import Script, script
from dlcomp.script.translation.translator import translate

Lowering = Callable[..., None]
TRIALS = 4


def intrinsic(behaviour: Callable[..., Any], *examples: Any) -> Callable[[Lowering], "Intrinsic"]:
    """Decorates a lowering: a function that builds MLIR, given a `memref` for each argument.

    `behaviour` is a script of one perfect nest that updates its arguments, and `examples` give
    their shapes and types.
    """
    return lambda lowering: Intrinsic(script(behaviour), examples, lowering)


class Intrinsic:
    def __init__(self, behaviour: Script, examples: tuple[Any, ...], lowering: Lowering) -> None:
        self.name, self._behaviour, self._is_tried = lowering.__name__, behaviour, False
        signature, values = describe(behaviour.bind(examples, {}))
        self._shapes = [x.kind for x in signature.leaves if isinstance(x.kind, Placeholder)]
        if len(self._shapes) != len(examples) or any(
            isinstance(n, str) for x in self._shapes for n in x.shape
        ):
            raise DlcompError("the arguments of an intrinsic must be arrays of fixed shapes")
        with new_module() as module:
            from dlcomp.lowering.script.polyhedral.intrinsics import BEHAVIOUR, LOWERING

            meaning = translate(behaviour, signature, values)
            if len(meaning.interface.ports) != len(examples) or meaning.results is not None:
                raise DlcompError(
                    "the behaviour of an intrinsic may only update its arguments, within bounds"
                )
            meaning.function.attributes["sym_name"] = ir.StringAttr.get(BEHAVIOUR)
            types = [_strided(x.type) for x in walk.body(meaning.function).arguments]
            function = functions.create(LOWERING, types, private=True)
            with ir.InsertionPoint(walk.body(function)):
                lowering(*walk.body(function).arguments)
            functions.finish(function, [])
            verify(module.operation)
            self._text = module_text(module)

    def printed(self, *, tries: bool) -> str:
        """With `tries`, tests the lowering against the behaviour, once. Nothing else checks it."""
        if tries and not self._is_tried:
            self._is_tried = True
            try:
                self._try()
            except BaseException:
                self._is_tried = False
                raise
        return self._text

    def _try(self) -> None:
        schedule = self._behaviour.schedule(*self._shapes)
        native = schedule.tensorize(schedule.loops[0], self).compile()
        random = np.random.default_rng(0)
        for _ in range(TRIALS):
            wanted = [_random(random, x) for x in self._shapes]
            actual = [x.copy() for x in wanted]
            self._behaviour(*wanted)
            native(*actual)
            for name, a, b in zip(self._behaviour.signature.parameters, actual, wanted):
                tolerance = 64 * float(np.finfo(a.dtype).eps) if a.dtype.kind == "f" else 0
                is_close = a.dtype.kind == "f" and np.allclose(
                    a, b, tolerance, tolerance, equal_nan=True
                )
                if not (is_close or np.array_equal(a, b)):
                    raise ScheduleError(
                        f"the lowering of '{self.name}' does not do what its behaviour does: "
                        f"on random inputs it leaves '{name}' as\n{a}\nand not as\n{b}"
                    )


def _strided(to: ir.MemRefType) -> ir.MemRefType:
    """A part of a larger buffer, whose last axis has no gaps."""
    layout = ir.StridedLayoutAttr.get(DYNAMIC, [DYNAMIC] * (to.rank - 1) + [1] * (to.rank > 0))
    return ir.MemRefType.get(to.shape, to.element_type, layout)


def _random(random: np.random.Generator, like: Placeholder) -> Array:
    shape = [int(size) for size in like.shape]
    if like.dtype.kind in "iu":
        limits = np.iinfo(like.dtype)
        return np.array(random.integers(limits.min, limits.max, shape, like.dtype, endpoint=True))
    values = np.array(random.uniform(-1, 1, shape))
    return np.array(values > 0 if like.dtype.kind == "b" else values, like.dtype)
