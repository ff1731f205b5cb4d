"""The function that PyTorch calls with each graph that it has captured."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from dlcomp.compiler.arguments import check_choice
from dlcomp.errors import DlcompError
from dlcomp.frontend.torch.dynamo import aliases, weights
from dlcomp.frontend.torch.dynamo.variant import Variant
from dlcomp.support.locks import ProcessLock

OPTIONS = ("freeze", "threads", "precision", "winograd", "fast_math", "blas", "cache", "plugins")
MOST_VARIANTS = 16


def backend(
    graph: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are keywords of `dlcomp.compile`, and `freeze`. `mode` has no effect."""
    if unknown := [name for name in options or () if name not in OPTIONS]:
        raise DlcompError(f"dlcomp has no option {unknown[0]!r}", f"it has {', '.join(OPTIONS)}")
    check_choice("freeze", (options or {}).get("freeze"), [None, True, False])
    for example in examples:
        if isinstance(example, torch.Tensor) and example.device.type != "cpu":
            raise DlcompError(f"dlcomp runs on the CPU, but a tensor is on {example.device}")
    return _CompiledGraph(graph, {"threads": torch.get_num_threads(), **(options or {})}).call


class _CompiledGraph:
    """Compiles at the first call, since PyTorch cannot export while it is capturing."""

    def __init__(self, graph: torch.fx.GraphModule, options: dict[str, Any]) -> None:
        self.freeze = options.pop("freeze", None)
        self.graph, self.options = graph, options
        self.has_aliases = aliases.has_aliases(graph)
        self.variants: deque[tuple[Hashable, Variant]] = deque(maxlen=MOST_VARIANTS)
        self.lock = ProcessLock()

    def call(self, *arguments: Any) -> Any:
        tracked = [x for x in arguments if getattr(x, "requires_grad", False)]
        if tracked and torch.is_grad_enabled():
            return _Untrainable.apply(lambda: self._run(arguments), *tracked)
        return self._run(arguments)

    def _run(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        with torch.no_grad():
            with self.lock():
                variant = self._variant(arguments)
            results = variant.run(arguments)
            return aliases.restore(self.graph, arguments, results) if self.has_aliases else results

    def _variant(self, arguments: Sequence[Any]) -> Variant:
        state = None
        if self.freeze is not False:
            state = (weights.versions if self.freeze else weights.contents)(arguments)
        if self.freeze is None and any(known != state for known, _ in self.variants):
            self._thaw()  # Weights that have changed once will again, and a compile is slow.
            state = None
        for known, variant in self.variants:
            if known == state and variant.fits(arguments):
                return variant
        variant = Variant(self.graph, arguments, state is not None, **self.options)
        if state is not None and not variant.is_frozen:
            self._thaw()
            state = None
        self.variants.appendleft((state, variant))
        return variant

    def _thaw(self) -> None:
        self.freeze = False
        self.variants.clear()


class _Untrainable(torch.autograd.Function):  # type: ignore[misc]
    """Lets inference go without `no_grad`, and keeps training from silently learning nothing."""

    @staticmethod
    def forward(context: Any, run: Callable[[], Any], *tracked: torch.Tensor) -> Any:
        return run()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise DlcompError('torch.compile(backend="dlcomp") is for inference, and has no gradients')
