"""The module of a language model: two entries, which keep its key-value caches as state."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from mlir import ir

from dlcomp.compiler.modules import Input, new_entry, port_of
from dlcomp.dialects.core import DType, Tensor, current_context, functions, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.paged_cache import FEATURE_STEP, PAGE
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.llm.card import DECODE, KEY, Card, Vocabulary


@dataclass(frozen=True)
class Step:
    """The inputs of a call."""

    tokens: Tensor
    start: Size
    """The position of the first."""
    length: Size
    """That of the sequence, once the chunks that follow this one are in it too."""
    caches: list[Tensor]
    """For each layer. The forward pass replaces them by their next values."""


@dataclass(frozen=True)
class Network:
    forward: Callable[[Step], Tensor]
    """Gives the logits after the last token."""
    caches: Sequence[tuple[int, int]]
    """The key-value heads of each layer, and their features."""
    cache_type: DType
    trained_context: int
    short_context: int | None


def module_of(network: Network, vocabulary: Vocabulary) -> ir.Module:
    with new_module() as module:
        count = _add_entry(network, functions.ENTRY, "tokens")
        _add_entry(network, DECODE, 1)
        card = Card(network.trained_context, PAGE, count, network.short_context, vocabulary)
        current_context().metadata = {KEY: asdict(card)}
    return module


def _add_entry(network: Network, name: str, count: int | str) -> int:
    """Gives the number of logits."""
    inputs: list[Input] = [("tokens", INT64, [count]), ("start_and_length", INT64, [2])]
    for layer, (groups, features) in enumerate(network.caches):
        width = PAGE * -(-features // FEATURE_STEP) * FEATURE_STEP
        inputs.append((f"cache.{layer}", network.cache_type, ["pages", groups, 2, width]))
    entry = new_entry(inputs, name=name)
    with ir.InsertionPoint(walk.body(entry)):
        tokens, place, *caches = map(Tensor, walk.body(entry).arguments)
        build.check(sizes.less_equal(1, tokens.shape[0]), "there must be a token")
        start, length = build.to_sizes(place)
        logits = network.forward(Step(tokens, start, length, caches))
    functions.finish(entry, [x.value for x in (logits, *caches)])
    names = ["logits", *(f"next.{name}" for name, *_ in inputs[2:])]
    functions.set_port_attributes(entry, "res", [port_of(name, ()) for name in names])
    functions.mark_state(entry, {number + 2: number + 1 for number in range(len(caches))})
    return sizes.bounds(logits.shape[0])[0]
