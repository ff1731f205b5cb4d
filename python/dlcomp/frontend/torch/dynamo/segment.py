"""Runs a region on PyTorch's tensors. It is compiled at its first call, when it has its weights."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from dlcomp.compiler import driver
from dlcomp.compiler.options import Options
from dlcomp.dialects.core import Array
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.dynamo.region import Region
from dlcomp.frontend.torch.dynamo.weights import Counted, Watched, is_weight
from dlcomp.frontend.torch.graph import traced
from dlcomp.frontend.torch.strides import Layout
from dlcomp.frontend.torch.tensors import to_array, to_tensor
from dlcomp.runtime.model import Model
from dlcomp.support.locks import ProcessLock

MOST_VARIANTS = 16
"""With `freeze`, one graph may serve several modules of a kind."""


class CheckFailed(DlcompError, RuntimeError, IndexError):
    """A run met a bad index or a false assertion. PyTorch raises one of the two built-in types."""


@dataclass(frozen=True)
class Settings:
    options: Options
    threads: int
    cache: bool
    fallback: bool
    freeze: bool | None
    is_training: bool = False
    donates: bool = False


@dataclass(frozen=True)
class _Variant:
    model: Model
    passed: list[tuple[int, Callable[[Any], Array]]]
    """For each input of the model, the number of its argument, and how that becomes an array."""
    frozen: dict[int, Watched | Counted]

    def fits(self, arguments: Sequence[Any]) -> bool:
        return all(weight.is_in(arguments[number]) for number, weight in self.frozen.items())


class Segment:
    def __init__(self, region: Region, settings: Settings, written: Collection[Node]) -> None:
        self._region, self._settings, self._written = region, settings, written
        self._freeze = settings.freeze
        self._variants: deque[_Variant] = deque(maxlen=MOST_VARIANTS)
        self._results = [_result_maker(traced(node)) for node in region.outputs]
        self._lock = ProcessLock()

    def as_function(self) -> Callable[[list[Any]], list[torch.Tensor]]:
        def segment(arguments: list[Any]) -> list[torch.Tensor]:
            """Empties the list, so that a saved activation is freed after its last use."""
            with self._lock():
                variant = self._variant(arguments)
            arguments[:] = [read(arguments[number]) for number, read in variant.passed]
            try:
                arrays = variant.model._run_donating(arguments)
            except DlcompError as error:
                raise CheckFailed(error.message, error.hint) from None
            return [make(array) for make, array in zip(self._results, arrays, strict=True)]

        return segment

    def _variant(self, arguments: Sequence[Any]) -> _Variant:
        for variant in self._variants:
            if variant.fits(arguments):
                return variant
        if self._variants and self._freeze is None:
            self._freeze = False  # Weights that have changed once will again.
            self._variants.clear()
        self._variants.appendleft(self._compiled(arguments))
        return self._variants[0]

    def _compiled(self, arguments: Sequence[Any]) -> _Variant:
        inputs, settings = self._region.inputs, self._settings
        candidates = self._constants(arguments) if self._freeze is not False else []
        watched = {n: (Counted if self._freeze else Watched)(arguments[n]) for n in candidates}
        watched = {n: weight for n, weight in watched.items() if weight.is_seen}
        source = self._region.imported({inputs[n]: arguments[n] for n in watched}, settings.donates)
        container = driver.compile_source(source, settings.options, cache=settings.cache)
        model = Model(container, settings.threads)
        model._share_openmp_threads()
        if settings.is_training:
            model._be_frugal()
        readers = [*map(_reader, (*map(traced, inputs), *self._region.symbols))]
        return _Variant(model, [x for x in enumerate(readers) if x[0] not in watched], watched)

    def _constants(self, arguments: Sequence[Any]) -> list[int]:
        """None in an optimizer's step, where gradients and moments pass for weights too."""
        weights = {n: x for n, x in enumerate(self._region.inputs) if is_weight(arguments[n])}
        changing = [arguments[n] for n, node in weights.items() if node in self._written]
        if any(isinstance(weight, torch.nn.Parameter) for weight in changing):
            return []
        return [
            number
            for number, node in weights.items()
            if node not in self._written and all(type(size) is int for size in traced(node).shape)
        ]


def _reader(value: Any) -> Callable[[Any], Array]:
    if not isinstance(value, torch.Tensor):
        return np.array
    layout = Layout.of(value)
    if layout.is_row_major and not layout.repeated:
        return to_array
    once = tuple(slice(1 if axis in layout.repeated else None) for axis in range(value.ndim))
    return lambda tensor: to_array(tensor.detach()[once].permute(layout.order))


def _result_maker(value: torch.Tensor) -> Callable[[Array], torch.Tensor]:
    """Even the stride of an axis of size 1 counts: PyTorch tells a memory format from it."""
    layout, shape, strides = Layout.of(value), value.shape, value.stride()
    make, inverse = _to_complex if value.is_complex() else to_tensor, layout.inverse
    if layout.is_dense and all(type(number) is int for number in (*shape, *strides)):
        return lambda array: make(array).as_strided_(shape, strides)
    order = *inverse, *range(value.ndim, value.ndim + value.is_complex())
    return lambda array: make(array.transpose(order))


def _to_complex(pairs: Array) -> torch.Tensor:
    """No view of another tensor, which autograd would not let be written."""
    return to_tensor(pairs.view(np.promote_types(pairs.dtype, np.complex64))[..., 0])
